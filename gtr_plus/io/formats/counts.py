"""Writes the events of lines and zones, and their totals."""

import glob
import json
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from gtr_plus.counting.counter import FORMAT, Event, TrackCounter, sort_events
from gtr_plus.io.formats.rows import RowWriter, csv_rows
from gtr_plus.tracking.results import TimedTracks

EVENTS_SUFFIX = ".events.csv"
COUNTS_SUFFIX = ".counts.json"
EVENTS_HEADER = ",".join(Event._fields) + "\n"
COUNTS_OPENING = rf'\{{\s*"format": "{FORMAT}"'


class CountWriter:
    """Counts a recording. Its events end up sorted, each with its track's final class."""

    def __init__(self, events_path: Path, totals_path: Path, counter: TrackCounter) -> None:
        self._events_path = events_path
        self._totals_path = totals_path
        self._counter = counter
        self._events: list[Event] = []
        self._class_names: dict[int, str] = {}
        self._file = RowWriter(events_path, at_once=False)
        self._file.write(EVENTS_HEADER)

    def write(self, result: TimedTracks) -> None:
        """Count a frame."""
        events = self._counter.update(result)
        self._file.write(_format_events(events))
        self._events += events
        class_names = map(result.class_name, result.classes.tolist())
        self._class_names.update(zip(result.ids.tolist(), class_names, strict=True))

    def finish(self) -> None:
        """End all tracks, and write both files in their final form."""
        events = [
            event._replace(class_name=self._class_names[event.id])
            for event in sort_events(self._events + self._counter.finish())
        ]
        self._file.close()
        with closing(RowWriter(self._events_path, at_once=False)) as file:
            file.write(EVENTS_HEADER + _format_events(events))
        _write_totals(self._totals_path, self._counter)

    def close(self) -> None:
        self._file.close()


class LiveCountWriter:
    """Counts a live source. Both files are current at all times, and agree after a failure.

    The totals are staged under a name that holds the size which the events file will have. Then
    the events are appended, and the staged file is renamed. `recover_totals` completes that.
    """

    def __init__(self, events_path: Path, totals_path: Path, counter: TrackCounter) -> None:
        self._totals_path = totals_path
        self._counter = counter
        self._events_size = 0
        self._file = RowWriter(events_path, at_once=True)
        self._commit_rows(EVENTS_HEADER)

    def write(self, result: TimedTracks) -> None:
        """Count a frame."""
        if events := self._counter.update(result):
            self._commit_rows(_format_events(events))

    def finish(self) -> None:
        """End all tracks, and write the final totals."""
        self._commit_rows(_format_events(self._counter.finish()))

    def flush(self) -> None:
        """Write the totals of a part that another one follows."""
        self._commit_rows("")

    def close(self) -> None:
        self._file.close()

    def _commit_rows(self, rows: str) -> None:
        events_size = self._events_size + len(rows.encode())
        staged_path = self._totals_path.with_name(f".{self._totals_path.name}.{events_size}.staged")
        try:
            _write_totals(staged_path, self._counter)
            self._file.write(rows)
        except OSError:
            staged_path.unlink(missing_ok=True)
            raise
        staged_path.replace(self._totals_path)
        self._events_size = events_size


def recover_totals(totals_path: Path) -> None:
    """Complete or undo the update of a `LiveCountWriter` that was killed."""
    name = totals_path.name
    events_path = totals_path.with_name(name.removesuffix(COUNTS_SUFFIX) + EVENTS_SUFFIX)
    for staged_path in totals_path.parent.glob(f".{glob.escape(name)}.*.staged"):
        with suppress(FileNotFoundError, ValueError):
            json.loads(staged_path.read_text())  # raises if it is incomplete
            if staged_path.suffixes[-2] == f".{events_path.stat().st_size}":
                staged_path.replace(totals_path)
        staged_path.unlink(missing_ok=True)


def _format_events(events: Sequence[Event]) -> str:
    return csv_rows(event._replace(seconds=round(event.seconds, 3)) for event in events)


def _write_totals(path: Path, counter: TrackCounter) -> None:
    with closing(RowWriter(path, at_once=True)) as file:
        file.write(json.dumps(counter.totals(), indent=2) + "\n")
