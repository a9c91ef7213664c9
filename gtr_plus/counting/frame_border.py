"""Detects the crossings that a line misses because it is too close to the frame's border."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, field

from gtr_plus.counting.geometry import FrameSize, Line
from gtr_plus.counting.state import Observation, TrackState

MAX_BORDER_GAP = 0.5  # of the box's extent, for a track that enters or leaves the frame
MIN_TRAVEL = 0.5  # of the box's extent, away from that border
MIN_MISSED_FRACTION = 0.2  # of the tracks that pass a line, for a warning


@dataclass
class BorderMonitor:
    """Warns once for each line that tracks pass before their first or after their last box."""

    passed_counts: Counter[str] = field(default_factory=Counter)
    missed_counts: Counter[str] = field(default_factory=Counter)
    warned_names: list[str] = field(default_factory=list)

    def check_track(
        self, name: str, line: Line, track: TrackState, frame_size: FrameSize | None
    ) -> None:
        """Take a track that has ended, and the line of this `name`."""
        totals = track.regions[name].totals
        if totals["in"] or totals["out"]:
            self.passed_counts[name] += 1
            return
        size = frame_size or (math.inf, math.inf)
        ends = (track.first, track.last), (track.last, track.first)
        if name in self.warned_names or not any(
            _is_line_behind(line, *pair, track.detection_count, size) for pair in ends
        ):
            return
        self.passed_counts[name] += 1
        self.missed_counts[name] += 1
        if self.missed_counts[name] >= MIN_MISSED_FRACTION * self.passed_counts[name]:
            self.warned_names.append(name)
            logging.getLogger(__name__).warning(
                f"{line.label} misses objects: their tracks start or end before their anchor is "
                "between the line and the frame's border. Move it further from the border"
            )


def _is_line_behind(
    line: Line, end: Observation, other_end: Observation, detection_count: int, size: FrameSize
) -> bool:
    """Test whether a track's `end` is at a border, with the line between its anchor and that."""
    for axis in (0, 1):
        extent = max(each.box[axis + 2] - each.box[axis] for each in (end, other_end))
        travel = other_end.anchor[axis] - end.anchor[axis]
        gap = end.box[axis] if travel > 0 else size[axis] - end.box[axis + 2]
        max_gap = max(MAX_BORDER_GAP * extent, abs(travel) / detection_count)
        if abs(travel) > MIN_TRAVEL * extent and gap <= max_gap:
            border_point = list(end.anchor)
            border_point[axis] = -1 if travel > 0 else size[axis] + 1
            if line.normal[axis] and len(line.find_intersections(end.anchor, border_point)):
                return True
    return False
