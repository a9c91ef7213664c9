"""Reads any file of boxes as a table: delimited text, JSON Lines or CVAT's XML."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gtr_plus.errors import InputError
from gtr_plus.io.formats.cvat_reader import is_cvat_file, read_cvat_records
from gtr_plus.io.formats.delimited import parse_table
from gtr_plus.io.formats.headings import fold_heading
from gtr_plus.io.formats.tables import Table, read_text

type Record = dict[str, Any]
# The keys of a record that are not columns, by the field of `DetectorOutput` that each fills.
SHAPE_FIELDS = {
    "mask": "masks",
    "segmentation": "masks",
    "keypoints": "keypoints",
    "orientedbox": "oriented_boxes",
}


def read_records(
    path: Path, columns: Mapping[str, str] | None = None
) -> tuple[Table, list[Record]]:
    """Read a file of the kind that its suffix or its start tells.

    Args:
        path: of the file.
        columns: the user's headings, by field.

    Returns:
        The table, and the record of each of its rows. Delimited text has no records.
    """
    suffix = path.suffix.lower()
    if suffix == ".xml" or is_cvat_file(path):
        reject_columns(path, columns)
        records = read_cvat_records(path)
        locations = [f"{record['id']}, frame {record['frame'] - 1}" for record in records]
        return build_table(path, records, "track", locations), records
    text = read_text(path)
    if suffix not in (".jsonl", ".ndjson"):
        return parse_table(path, text, columns), []
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    records = [parse_json(line, f"{path}, line {number}") for number, line in lines.items()]
    return build_table(path, records, "line", list(lines), columns), records


def read_table(path: Path) -> Table:
    """Read a file as `read_records` does, without its masks and keypoints."""
    return read_records(path)[0]


def reject_columns(path: Path, columns: Mapping[str, str] | None) -> None:
    """Raise `InputError` if `columns` is set for a format with fixed fields."""
    if columns:
        raise InputError(f"{path} has no headings to map; columns is for tables and JSON Lines")


def parse_json(text: str, location: object) -> Any:
    """Parse JSON, or raise `InputError` that starts with `location`."""
    try:
        return json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{location} is not JSON: {error}") from None


def build_table(
    path: Path,
    records: Sequence[Any],
    location_unit: str,
    locations: Sequence[object],
    columns: Mapping[str, str] | None = None,
) -> Table:
    """Make a table whose headings are the records' keys. The arguments are fields of `Table`."""
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} must hold one object for each detection")
    keys = dict.fromkeys(key for record in records for key in record)
    header = [key for key in keys if fold_heading(key) not in SHAPE_FIELDS]
    rows = [
        ["" if record.get(key) is None else str(record[key]) for key in header]
        for record in records
    ]
    return Table(
        path,
        header if records else None,
        rows,
        locations,
        location_unit=location_unit,
        columns=(columns or {}) if records else {},
    )
