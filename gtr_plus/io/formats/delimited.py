"""Reads delimited text as a table, however programs and spreadsheets save it."""

import csv
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gtr_plus.errors import InputError
from gtr_plus.io.formats.headings import BOX_HEADINGS, HeadingTable, fold_heading
from gtr_plus.io.formats.tables import NUMBER_START, Table

SEPARATORS = ";", "\t", ",", " "  # in order of precedence
SAMPLE_LINES = 20  # from each end of a file, to find its separator
MIN_UNKNOWN_HEADINGS = 5  # a row above the data that has fewer is a title, unless it is as wide
MIN_KNOWN_FRACTION = 0.7  # of the words of a comment that is a header of another width
NUMBER = re.compile(r'"?[-+]?(\d+([.,]\d+)*|\d*\.\d*)(e[-+]?\d+)?"?', re.IGNORECASE)
COMMENT_START = re.compile(r'[ "]*#')
# NumPy's "# ", and any label such as "columns: " before the headings.
COMMENT_PREFIX = re.compile(r"\s*#+\s*([\w ]+:\s*)?")


class _Row(NamedTuple):
    number: int  # of its line
    cells: list[str]


def parse_table(
    path: Path,
    text: str,
    columns: Mapping[str, str] | None = None,
    headings: HeadingTable = BOX_HEADINGS,
) -> Table:
    """Split text into a header and rows. Empty rows, # comments, titles and units are skipped.

    Args:
        path: of the file, for messages.
        text: its content.
        columns: the user's headings, by field.
        headings: the known ones.
    """
    columns = columns or {}
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip(',; \t"')}
    comments = {n: lines.pop(n) for n, line in list(lines.items()) if COMMENT_START.match(line)}
    separator = _find_separator(list((lines or comments).values()))
    if separator == ";":
        _check_thousands_separators(text, path)
    rows = _split_lines(path, lines, separator)
    data_index = next((i for i, row in enumerate(rows) if _is_data(row.cells)), len(rows))
    first_data = rows[data_index] if data_index < len(rows) else None
    known = headings.keys() | {fold_heading(heading) for heading in columns.values() if heading}
    header = (
        _find_known_header(rows[:data_index], known, separator)
        or _find_commented_header(comments, first_data, known)
        or _find_unknown_header(rows[:data_index], first_data)
    )
    if header is None:
        if rows and first_data is None:
            raise InputError(f"{path} has no rows of numbers")
        rows = rows[data_index:]
    else:
        leading_rows = [r for r in rows[:data_index] if r > header and _count_numbers(r.cells)]
        rows = leading_rows + rows[data_index:]
        if _can_start_with_hash(header.cells[0], columns, headings):
            rows = sorted(rows + _find_data_in_comments(comments, header, separator))
    table = Table(
        path,
        header and header.cells,
        [row.cells for row in rows],
        [row.number for row in rows],
        decimal_mark="," if separator in ";\t" else ".",
        columns=columns,
        headings=headings,
    )
    # A heading with a space in it, or an index column with no heading, shifts the others.
    if header and rows and separator == " ":
        extra_cell_count = max(len(row.cells) for row in rows) - len(header.cells)
        if extra_cell_count < 0 or extra_cell_count == 1:
            raise table.make_header_error("its rows have another number of cells; use commas")
    return table


def _find_separator(lines: Sequence[str]) -> str:
    """Choose the separator that gives the most numbers, since text cells may hold any other."""
    sample = [*lines[:SAMPLE_LINES], *lines[-SAMPLE_LINES:]]

    def score_separator(separator: str) -> tuple[int, bool]:
        cells = [cell for line in sample if separator in line for cell in line.split(separator)]
        return sum(NUMBER.fullmatch(cell.strip(" ")) is not None for cell in cells), bool(cells)

    return max(SEPARATORS, key=score_separator)


def _split_lines(path: Path, lines: Mapping[int, str], separator: str) -> list[_Row]:
    numbers = list(lines)
    stripped = (line.strip(" ").rstrip(f"{separator} \t") + "\n" for line in lines.values())
    reader = csv.reader(stripped, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [_Row(numbers[reader.line_num - 1], cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {numbers[reader.line_num - 1]}: {error}") from None


def _split_comment(line: str, separator: str) -> list[str]:
    """Split one line leniently, since a comment may hold any quotes."""
    line = line.strip(" ").rstrip(f"{separator} \t")[: csv.field_size_limit()]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(NUMBER_START.match(cell) is not None for cell in cells)


def _count_known(cells: Iterable[str], known: Collection[str]) -> int:
    return sum(fold_heading(cell) in known for cell in cells)


def _is_data(cells: Sequence[str]) -> bool:
    number_count = _count_numbers(cells)
    return number_count >= 3 or (number_count == 2 and len(cells) <= 4)


def _find_known_header(rows: Sequence[_Row], known: Collection[str], separator: str) -> _Row | None:
    header = max(rows, key=lambda row: _count_known(row.cells, known), default=None)
    return header if header and _has_known_headings(header.cells, known, separator) else None


def _has_known_headings(cells: Sequence[str], known: Collection[str], separator: str) -> bool:
    min_count = max(2, len(cells) / 2) if separator == " " else 2  # a title may hold known words
    return _count_known(cells, known) >= min_count


def _find_commented_header(
    comments: Mapping[int, str], first_data: _Row | None, known: Collection[str]
) -> _Row | None:
    """Find a header such as NumPy writes, whose separator may differ from that of the rows."""
    candidates = []
    for number, line in comments.items():
        if first_data and number > first_data.number:
            break
        line = COMMENT_PREFIX.sub("", line, count=1) if line.lstrip().startswith("#") else line
        separator = next((mark for mark in SEPARATORS if mark in line), " ")
        cells = _split_comment(line, separator)
        known_count = _count_known(cells, known)
        is_as_wide = first_data is not None and len(cells) == len(first_data.cells)
        if is_as_wide:
            is_header = _has_known_headings(cells, known, separator)
        else:  # it may name only the first columns, but it may also be prose
            has_frame = any(map(_is_frame_heading, cells))
            is_header = has_frame and known_count >= max(3, MIN_KNOWN_FRACTION * len(cells))
        if is_header:
            candidates.append((known_count, _Row(number, cells)))
    return max(candidates)[1] if candidates else None


def _is_frame_heading(heading: str) -> bool:
    meaning = BOX_HEADINGS.get(fold_heading(heading))
    return meaning is not None and meaning.field == "frame"


def _find_unknown_header(rows: Sequence[_Row], first_data: _Row | None) -> _Row | None:
    """Find a header that is not understood, so that its rows are not read by position."""

    def count_headings(row: _Row) -> int:
        return len({fold_heading(cell) for cell in row.cells} - {""})

    header = max(rows, key=count_headings, default=None)
    width = len(first_data.cells) if first_data else MIN_UNKNOWN_HEADINGS + 1
    min_count = min(MIN_UNKNOWN_HEADINGS, max(width - 1, 2))  # an index column has no heading
    return header if header and count_headings(header) >= min_count else None


def _can_start_with_hash(heading: str, columns: Mapping[str, str], headings: HeadingTable) -> bool:
    """Test whether the first column holds ids or names, such as #7, and not measurements."""
    key = fold_heading(heading)
    fields = [name for name, mapped in columns.items() if mapped and fold_heading(mapped) == key]
    fields += [headings[key].field] if key in headings else []
    return not fields or fields[0] in ("id", "class", "class_name")


def _find_data_in_comments(comments: Mapping[int, str], header: _Row, separator: str) -> list[_Row]:
    rows = [
        _Row(number, _split_comment(line, separator))
        for number, line in comments.items()
        if number > header.number and re.match(r'[ "]*#\S', line)
    ]
    return [row for row in rows if _is_data(row.cells)]


def _check_thousands_separators(text: str, path: Path) -> None:
    """Between semicolons, 1.055 may be a thousand and fifty-five."""
    numbers = re.findall(r"\d+\.\d+", text)
    if numbers and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number) for number in numbers):
        raise InputError(f"{path}: {numbers[0]} is ambiguous; save it with commas between columns")
