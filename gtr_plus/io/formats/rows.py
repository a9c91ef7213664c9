"""Writes text files a whole row at a time."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from io import StringIO
from pathlib import Path

BLOCK_BYTES = 8192
UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
# After a semicolon too, since that is where spreadsheets split cells in many countries.
FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")


def single_line(text: str) -> str:
    """With a space for each character that would end a row, or that UTF-8 or XML cannot hold."""
    return UNWRITABLE.sub(" ", text)


def csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """Text stays text in a spreadsheet: what would start a formula gets an apostrophe first."""
    csv.writer(text := StringIO(), lineterminator="\n").writerows(
        [FORMULA_START.sub(r"\1'", single_line(c)) if isinstance(c, str) else c for c in row]
        for row in rows
    )
    return text.getvalue()


class RowWriter:
    """Writes whole rows only, so the file is readable after a kill or a full disk."""

    def __init__(self, path: Path, at_once: bool) -> None:
        self._file, self._waiting, self._size = path.open("wb", buffering=0), bytearray(), 0
        self._block = 1 if at_once else BLOCK_BYTES

    def write(self, rows: str) -> None:
        self._waiting += rows.encode()
        if len(self._waiting) >= self._block:
            self._flush()

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self._flush()

    def _flush(self) -> None:
        block, self._waiting, written = self._waiting, bytearray(), 0
        try:
            while written < len(block):
                written += self._file.write(block[written:])
        except OSError as error:
            with suppress(OSError):  # the first error is the one to tell
                self._file.truncate(self._size)
            raise OSError(error.errno, error.strerror, str(self._file.name)) from None
        self._size += written
