"""Reads the columns of a header that give frames, ids, scores and classes."""

import logging
import re
import unicodedata
from collections import Counter

import numpy as np

from gtr_plus.io.formats.box_columns import (
    find_unknown_columns,
    make_missing_field_error,
    split_heading,
)
from gtr_plus.io.formats.headings import fold_heading
from gtr_plus.io.formats.tables import Table

MAX_CLASS = 1_000_000
MAX_ID = 2**53
NO_ID = -1
INDEX_HEADINGS = "frameindex", "frameidx"  # which often count from 0
SCORE_WORDS = frozenset(("certainty", "conf", "confidence", "prob", "probability", "score"))
ESCAPED = re.compile(r"(^|;)'(?=[\s\"]*[=+\-@])")  # as our CSV keeps a name from being a formula


def find_required_column(table: Table, name: str) -> int:
    """Return the index of the field's column, or raise `InputError`."""
    if (index := table.find_column(name)) is None:
        raise make_missing_field_error(table, name)
    return index


def read_frames(table: Table) -> np.ndarray:
    """Return the (n,) frame numbers, from 1."""
    index = find_required_column(table, "frame")
    frames = table.parse_numbers(index, "frame")
    heading = table.get_heading(index)
    if fold_heading(heading) in INDEX_HEADINGS and (frames == 0).any():
        logging.getLogger(__name__).warning(
            f"{table.path}: {heading!r} counts from 0, so 0 is taken to be the first frame"
        )
        frames += 1
    return frames


def read_optional_ids(table: Table) -> np.ndarray:
    """Return the (n,) ids, or NO_ID where they are not numbers. Tracking does not use them."""
    for index in table.find_columns("id")[:1]:
        if (ids := table.try_parse_numbers(index)) is not None:
            return np.where(np.abs(ids) < MAX_ID, ids, NO_ID)
    return np.full(len(table.rows), NO_ID)


def read_optional_numbers(table: Table, name: str) -> np.ndarray | None:
    """Return a field's (n,) values, or None if it has no column or that is empty."""
    index = table.find_column(name)
    if index is None or not any(table.get_cells(index)):
        return None
    return table.parse_numbers(index, name)


def read_scores(table: Table) -> np.ndarray:
    """Return the (n,) scores, which are 1 without such a column."""
    if (scores := read_optional_numbers(table, "score")) is not None:
        return scores
    for index in find_unknown_columns(table) if "score" not in table.columns else ():
        if (values := table.try_parse_numbers(index)) is None:
            continue
        heading = table.get_heading(index)
        hint = f"use it with --columns 'score={heading}', or give --columns score= for no scores"
        if SCORE_WORDS.intersection(split_heading(heading)):
            raise table.make_header_error(f"{heading!r} may be the score; {hint}")
        if np.all((values >= 0) & (values <= 1)) and (values % 1).any():
            logging.getLogger(__name__).warning(
                f"{table.path}: all scores are 1. If {heading!r} is the score, {hint}"
            )
    return np.ones(len(table.rows))


def find_class_columns(table: Table) -> list[int]:
    """Return the indices of the non-empty columns of class numbers or names."""
    indices = table.find_columns("class") + table.find_columns("class_name")
    return [index for index in indices if any(table.get_cells(index))]


def fold_class_name(name: str) -> str:
    """Return the form in which class names are compared: in any letter case and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def read_classes(table: Table) -> tuple[np.ndarray, dict[int, str]]:
    """Return the (n,) class numbers and their names, from columns of numbers, names or both."""
    numbers = None
    texts: list[str] = []
    for index in find_class_columns(table):
        values = table.try_parse_numbers(index, blank=-1)
        if values is None:
            texts = texts or table.get_cells(index)
        elif numbers is None:
            numbers = np.nan_to_num(values, nan=-1)  # as NumPy and pandas write a missing class
    if numbers is None:
        keys = {text: fold_class_name(text) for text in set(texts)}
        key_numbers = {key: number for number, key in enumerate(sorted(set(keys.values())))}
        classes = np.array(
            [key_numbers[keys[text]] for text in texts] or [0] * len(table.rows), int
        )
    else:
        table.require(
            (numbers >= -1) & (numbers <= MAX_CLASS) & (numbers == numbers.round()),
            f"the class must be a name, or a whole number from 0 to {MAX_CLASS}",
        )
        classes = numbers.clip(0).astype(np.int64)
    pair_counts = Counter(pair for pair in zip(classes.tolist(), texts, strict=False) if pair[1])
    names: dict[int, str] = {}
    for (number, text), _ in pair_counts.most_common():
        names.setdefault(number, text)
    if (
        numbers is not None
        and 2 * sum(pair_counts[pair] for pair in names.items()) < pair_counts.total()
    ):
        return classes, {}  # the column names objects or files, not classes
    return classes, {number: ESCAPED.sub(r"\1", names[number]) for number in sorted(names)}
