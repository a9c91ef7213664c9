"""A table of text cells, whose columns are found by their headings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.formats.headings import BOX_HEADINGS, HeadingTable, Meaning, fold_heading

NUMBER_START = re.compile(r"\s*[-+]?\.?\d")
MAPPED_RANK = -1  # of a heading that the option `columns` names


@dataclass(frozen=True)
class Table:
    """The rows of a file, as text."""

    path: Path
    header: list[str] | None
    rows: list[list[str]]
    locations: Sequence[object]  # of the rows, for messages
    decimal_mark: str = "."
    location_unit: str = "line"
    columns: Mapping[str, str] = field(default_factory=dict)  # the user's headings, by field
    headings: HeadingTable = field(default_factory=lambda: BOX_HEADINGS, repr=False)

    @cached_property
    def meanings(self) -> list[Meaning | None]:
        """Of each heading; None for an unknown one."""
        meanings = [self.headings.get(fold_heading(heading)) for heading in self.header or []]
        unused = Meaning("unused", 0)
        meanings = [unused if each and each.field in self.columns else each for each in meanings]
        for name, heading in self.columns.items():
            if heading:
                meanings[self._find_heading(heading)] = Meaning(name, MAPPED_RANK)
        return meanings

    def make_header_error(self, problem: str) -> InputError:
        """Build an error that quotes the header, followed by `problem`."""
        header = ", ".join(map(repr, self.header or []))
        return InputError(f"{self.path} is headed {header}, and {problem}")

    def require(self, is_valid: np.ndarray, rule: str) -> None:
        """Raise `InputError` with `rule` for the first row where the (n,) `is_valid` is False."""
        if not is_valid.all():
            raise self.make_row_error(int(is_valid.argmin()), rule)

    def find_columns(self, name: str) -> list[int]:
        """Return the indices of the columns that mean the field `name`, in order of rank."""
        ranks = {
            i: each.rank for i, each in enumerate(self.meanings) if each and each.field == name
        }
        return sorted(ranks, key=ranks.__getitem__)

    def find_column(self, name: str) -> int | None:
        """Return the index of the field's column of the best rank, if it has any.

        Raises:
            InputError: if two columns of that rank differ.
        """
        if not (indices := self.find_columns(name)):
            return None
        best = indices[0]
        for index in indices[1:]:
            if self.meanings[index] == self.meanings[best] and (
                self.get_cells(index) != self.get_cells(best)
            ):
                raise self.make_header_error(
                    f"both {self.get_heading(best)!r} and {self.get_heading(index)!r} mean {name}; "
                    f"rename one, or for detections choose with --columns {name}=HEADING"
                )
        return best

    def get_heading(self, index: int) -> str:
        return (self.header or [])[index]

    def get_cells(self, index: int) -> list[str]:
        """Return a column's cells, with "" for a row that is too short."""
        return [row[index].strip() if index < len(row) else "" for row in self.rows]

    def parse_numbers(self, index: int, name: str) -> np.ndarray:
        """Return a column as (n,) floats, or raise `InputError` with the row and `name`."""
        values = np.empty(len(self.rows))
        for row_index, row in enumerate(self.rows):
            if index >= len(row):
                raise self.make_row_error(row_index, f"it has too few columns, so no {name}")
            try:
                values[row_index] = float(row[index].replace(self.decimal_mark, "."))
            except ValueError:
                problem = f"{name} should be a number, not {row[index]!r}"
                if "," in row[index] and NUMBER_START.match(row[index]):
                    problem = f"{row[index]!r} is ambiguous; save numbers with no commas in them"
                raise self.make_row_error(row_index, problem) from None
        return values

    def try_parse_numbers(self, index: int, blank: float = np.nan) -> np.ndarray | None:
        """Return a column as (n,) floats, with `blank` for empty cells; None if it has text."""
        cells = self.get_cells(index)
        try:
            return np.array(
                [float(cell.replace(self.decimal_mark, ".")) if cell else blank for cell in cells]
            )
        except ValueError:
            return None

    def parse_by_position(self, names: Sequence[str], defaults: Sequence[float] = ()) -> np.ndarray:
        """Read a table that has no header.

        Args:
            names: of the first columns.
            defaults: for the last of those, which the file may lack.

        Returns:
            (n, len(names)) floats.
        """
        required_count = len(names) - len(defaults)
        width = max(len(self.rows[0]) if self.rows else 0, required_count)
        min_length = min(width, len(names) + 1)  # a shorter row was cut off, maybe in a number
        self.require(
            np.array([len(row) >= min_length for row in self.rows], bool),
            f"it has too few columns, and should be {','.join(names)}",
        )
        values = np.tile([0.0] * required_count + [*defaults], (len(self.rows), 1))
        for index, name in enumerate(names[:width]):
            values[:, index] = self.parse_numbers(index, name)
        return values

    def _find_heading(self, heading: str) -> int:
        if self.header is None:
            raise InputError(f"{self.path} has no header with the heading {heading!r} of columns")
        for normalize in (str.strip, fold_heading):
            key = normalize(heading)
            indices = [index for index, cell in enumerate(self.header) if normalize(cell) == key]
            if len(indices) == 1:
                return indices[0]
        raise self.make_header_error(f"no single heading is {heading!r}, which columns names")

    def make_row_error(self, row_index: int, problem: str) -> InputError:
        location = f"{self.location_unit} {self.locations[row_index]}".strip()
        return InputError(f"{self.path}, {location}: {problem}")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
