"""Counts the tracks that cross lines and visit zones."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gtr_plus.checkpoint.archives import read_archive, write_archive
from gtr_plus.counting import crossings
from gtr_plus.counting.clock import FrameClock
from gtr_plus.counting.frame_border import BorderMonitor
from gtr_plus.counting.geometry import FrameSize, Line, Polygon, get_anchor_limits
from gtr_plus.counting.regions import Coordinates, Regions
from gtr_plus.counting.state import Crossing, Observation, TrackState
from gtr_plus.errors import InputError, first_line
from gtr_plus.tracking.inputs import read_frame_size, read_number
from gtr_plus.tracking.results import TimedTracks, Tracks

FORMAT = "gtr-plus counts 1"
STATE_FORMAT = "gtr-plus counter state 1"
LOST_TIMEOUT_SECONDS = 2.5  # without a detection, after which a visit ends
MAX_PREDICTIONS = 300  # stored for a track since its latest detection

type ClassTotals = dict[str, Counter[str]]  # by class name: "in", "out" and "seconds"


class Event(NamedTuple):
    """A track has crossed a line, or has entered or left a zone."""

    seconds: float
    frame: int
    id: int
    class_name: str
    """The track's class when the event was confirmed."""
    name: str
    """Of the line or the zone."""
    event: str
    """It is "in" or "out"."""


class TrackCounter:
    """Follows the anchor of each detected box. It keeps only the totals of tracks that have ended.

    >>> counter = TrackCounter(lines={"door": (100, 0, 100, 200)})
    >>> counter.totals()["lines"]["door"]["in"]
    0

    Args:
        lines: each x1, y1, x2, y2 in pixels, by name. `in` is to the right of the image for a
            line from top to bottom, and upwards for one from left to right.
        zones: each a polygon, x1, y1, x2, y2, x3, y3 and so on, by name.
        anchor: the point of a box that is tested: "bottom" for the middle of its bottom edge, or
            "center" for overhead cameras.
        frame_size: (width, height) to clamp anchors to. `track`'s results bring their own.
    """

    def __init__(
        self,
        lines: Mapping[str, Coordinates] | None = None,
        zones: Mapping[str, Coordinates] | None = None,
        *,
        anchor: str = "bottom",
        frame_size: FrameSize | None = None,
    ) -> None:
        self._regions = Regions.from_coordinates(lines, zones, anchor=anchor)
        self._counted_regions = self._regions.counted
        self._frame_size: FrameSize | None = None
        self._frame_number = 0
        self._clock = FrameClock()
        self._border_monitor = BorderMonitor()
        self._tracks: dict[int, TrackState] = {}
        self._ended_totals: dict[str, ClassTotals] = {name: {} for name in self._counted_regions}
        if frame_size is not None:
            self._set_frame_size(read_frame_size(frame_size))

    @classmethod
    def from_regions(cls, regions: Regions) -> Self:
        """@private"""
        return cls(**_serialize_regions(regions))

    def update(self, tracks: Tracks, timestamp: float | None = None) -> list[Event]:
        """Take a frame's tracks. Call it for every frame, in order.

        Args:
            tracks: one of `track`'s results, or of `Tracker.update`'s.
            timestamp: in seconds, for the second kind.

        Returns:
            The events that are now confirmed. Each has the time at which the boundary was crossed.

        Raises:
            InputError: if the timestamp is missing, is not finite or goes backwards. The counter
                is then unchanged.
        """
        if isinstance(tracks, TimedTracks):
            now = self._validate_timestamp(tracks.timestamp)
            if tracks.frame_size != self._frame_size:
                self._set_frame_size(tracks.frame_size)
            self._frame_number = int(tracks.frame_number)
        else:
            now = self._validate_timestamp(timestamp)
            self._frame_number += 1
        self._clock.advance_to(now)
        events = self._observe_tracks(tracks, now)
        for track_id in sorted(self._tracks.keys() & tracks.ended.tolist()):
            events += self._end_track(track_id, has_left=True)
        # A frame that a stride skips has no detections, so it cannot show that a track is lost.
        if getattr(tracks, "detections", ()) is not None:
            for track_id, track in self._tracks.items():
                if self._clock.elapsed - track.last.elapsed >= LOST_TIMEOUT_SECONDS:
                    events += self._close_regions(track_id, has_left=True)
        return sort_events(events)

    def finish(self) -> list[Event]:
        """End all tracks. Call it after the last frame.

        Returns:
            The remaining events. A track that is then in view in a zone gets no `out`.
        """
        events = []
        for track_id, track in list(self._tracks.items()):
            latest = track.predictions[-1] if track.predictions else track.last
            events += self._end_track(track_id, has_left=latest.frame < self._frame_number)
        return sort_events(events)

    def totals(self) -> dict[str, Any]:
        """Sum the events so far, each under its track's latest class.

        Returns:
            The content of NAME.counts.json: each line's `in` and `out`, and each zone's `visits`
            and `seconds`, in all and under `classes`.
        """
        result: dict[str, Any] = {"format": FORMAT, "lines": {}, "zones": {}}
        for name, ended_totals in self._ended_totals.items():
            class_totals = {key: totals.copy() for key, totals in ended_totals.items()}
            for track in self._tracks.values():
                _add_track_totals(class_totals, track, name)
            if name in self._regions.lines:
                result["lines"][name] = _format_totals(class_totals, {"in": "in", "out": "out"})
            else:
                fields = {"visits": "in", "seconds": "seconds"}
                result["zones"][name] = _format_totals(class_totals, fields)
        return result

    def save(self, path: str | PathLike[str]) -> None:
        """Write the regions, the totals and the open tracks, for `load`.

        Args:
            path: of the file, which is replaced in one step.
        """
        state = {
            "format": STATE_FORMAT,
            "arguments": _serialize_regions(self._regions) | {"frame_size": self._frame_size},
            "frame_number": self._frame_number,
            "clock": vars(self._clock),
            "border_monitor": vars(self._border_monitor),
            "tracks": [(track_id, asdict(track)) for track_id, track in self._tracks.items()],
            "ended_totals": self._ended_totals,
        }
        write_archive(Path(path), state)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. The file can run no code.

        Args:
            path: of the file.

        Returns:
            A counter that continues where the saved one was.

        Raises:
            InputError: if the file is missing or damaged, or holds no saved counter.
        """
        try:
            state = read_archive(path)
            if state["format"] != STATE_FORMAT:
                raise ValueError(f"its format is {state['format']!r}; expected {STATE_FORMAT!r}")
            counter = cls(**state["arguments"])
            counter._frame_number = state["frame_number"]
            counter._clock = FrameClock(**state["clock"])
            monitor = state["border_monitor"]
            counter._border_monitor = BorderMonitor(
                Counter(monitor["passed_counts"]),
                Counter(monitor["missed_counts"]),
                monitor["warned_names"],
            )
            counter._tracks = {key: TrackState.from_dict(track) for key, track in state["tracks"]}
            for name, class_totals in state["ended_totals"].items():
                counter._ended_totals[name] = {k: Counter(v) for k, v in class_totals.items()}
        except Exception as error:  # a damaged archive raises errors of many types
            raise InputError(f"{path} holds no saved counter: {first_line(error)}") from error
        return counter

    def __copy__(self) -> Self:
        """Copy deeply, since a shallow copy would share its tracks with the original."""
        return copy.deepcopy(self)

    def _validate_timestamp(self, timestamp: float | None) -> float:
        if timestamp is None:
            raise InputError("a counter needs each frame's timestamp, in seconds")
        now = read_number(timestamp, "timestamp")
        if not math.isfinite(now):
            raise InputError(f"timestamp must be finite, not {now}")
        if self._clock.timestamp is not None and now < self._clock.timestamp:
            raise InputError(f"timestamp went backwards, from {self._clock.timestamp} to {now}")
        return now

    def _set_frame_size(self, frame_size: FrameSize) -> None:
        self._regions.require_inside(frame_size)
        self._frame_size = frame_size
        for name, zone in self._regions.zones.items():
            self._counted_regions[name] = zone.clip_to_frame(frame_size)

    def _observe_tracks(self, tracks: Tracks, now: float) -> list[Event]:
        get_class_name = tracks.class_name if isinstance(tracks, TimedTracks) else str
        boxes = np.asarray(tracks.boxes, float).reshape(-1, 4)
        rows = np.flatnonzero(np.isfinite(boxes).all(1))
        anchors = self._regions.compute_anchors(boxes[rows], self._frame_size)
        depths = {
            name: region.compute_depths(anchors).tolist()
            for name, region in self._counted_regions.items()
        }
        events = []
        for index, (row, anchor) in enumerate(zip(rows.tolist(), anchors.tolist(), strict=True)):
            track_id = tracks.ids[row].item()
            class_name = get_class_name(tracks.classes[row].item())
            observation = Observation(
                now, self._frame_number, self._clock.elapsed, anchor, boxes[row].tolist()
            )
            if track := self._tracks.get(track_id):
                track.class_name = class_name
            if tracks.detection_index[row] >= 0:
                row_depths = {name: values[index] for name, values in depths.items()}
                if track:
                    events += self._move_track(track_id, observation, row_depths)
                else:
                    events += self._start_track(track_id, class_name, observation, row_depths)
            elif track:
                track.predictions.append(observation)
                del track.predictions[:-MAX_PREDICTIONS]
        return events

    def _start_track(
        self, track_id: int, class_name: str, detection: Observation, depths: dict[str, float]
    ) -> list[Event]:
        track = self._tracks[track_id] = TrackState(class_name, first=detection, last=detection)
        events = []
        for name, region in self._counted_regions.items():
            track.regions[name] = crossings.start_region_state(region, detection, depths[name])
            confirmed = crossings.confirm_crossing(track.regions[name])
            events += self._make_events(track_id, name, confirmed)
        return events

    def _move_track(
        self, track_id: int, detection: Observation, depths: dict[str, float]
    ) -> list[Event]:
        track = self._tracks[track_id]
        is_at_frame_border = [False, False]
        if self._frame_size is not None:
            limits = get_anchor_limits(self._frame_size)
            is_at_frame_border = [detection.anchor[axis] in (0, limits[axis]) for axis in (0, 1)]
        step = crossings.Step(track, detection, self._clock.period, is_at_frame_border)
        events = []
        for name, region in self._counted_regions.items():
            state = track.regions[name]
            if isinstance(region, Line):
                confirmed = crossings.update_line_state(region, state, step, depths[name])
            else:
                confirmed = crossings.update_zone_state(region, state, step, depths[name])
            events += self._make_events(track_id, name, confirmed)
        track.add_detection(detection)
        return events

    def _close_regions(self, track_id: int, has_left: bool) -> list[Event]:
        """Confirm a lost or ended track's pending crossings, and end its visits."""
        track = self._tracks[track_id]
        if track.is_lost:
            return []
        track.is_lost = True
        events = []
        for name, state in track.regions.items():
            confirmed = crossings.confirm_crossing(state)
            if state.is_inside and isinstance(self._counted_regions[name], Polygon):
                state.totals["seconds"] += self._clock.period
                if has_left:
                    confirmed += crossings.end_visit(state, track.last)
            events += self._make_events(track_id, name, confirmed)
        return events

    def _end_track(self, track_id: int, has_left: bool) -> list[Event]:
        events = self._close_regions(track_id, has_left)
        track = self._tracks.pop(track_id)
        for name, class_totals in self._ended_totals.items():
            _add_track_totals(class_totals, track, name)
        for name, line in self._regions.lines.items():
            self._border_monitor.check_track(name, line, track, self._frame_size)
        return events

    def _make_events(self, track_id: int, name: str, confirmed: list[Crossing]) -> list[Event]:
        class_name = self._tracks[track_id].class_name
        return [
            Event(seconds, frame, track_id, class_name, name, direction)
            for seconds, frame, direction in confirmed
        ]


def sort_events(events: Iterable[Event]) -> list[Event]:
    """Sort by frame and id. A track's events in one frame keep their order."""
    return sorted(events, key=lambda event: (event.frame, event.id))


def _serialize_regions(regions: Regions) -> dict[str, Any]:
    return {
        "lines": {name: line.vertices.tolist() for name, line in regions.lines.items()},
        "zones": {name: zone.vertices.tolist() for name, zone in regions.zones.items()},
        "anchor": regions.anchor,
    }


def _add_track_totals(class_totals: ClassTotals, track: TrackState, region_name: str) -> None:
    totals = track.regions[region_name].totals
    if any(totals.values()):
        class_totals.setdefault(track.class_name, Counter()).update(totals)


def _format_totals(class_totals: ClassTotals, fields: dict[str, str]) -> dict[str, Any]:
    def sum_fields(*parts: Counter[str]) -> dict[str, Any]:
        return {name: round(sum(part[key] for part in parts), 3) for name, key in fields.items()}

    classes = {name: sum_fields(class_totals[name]) for name in sorted(class_totals)}
    return sum_fields(*class_totals.values()) | {"classes": classes}
