"""Measures the time that a source's frames cover, without its outages."""

from dataclasses import dataclass, field
from statistics import median_low

MIN_OUTAGE_SECONDS = 1.0
MIN_OUTAGE_PERIODS = 5  # so that a time-lapse is not a series of outages
HISTORY_LENGTH = 9
MAX_FIRST_STEP_SECONDS = 3.0  # while the frame period is unknown


@dataclass
class FrameClock:
    """A clock that an outage advances by one frame period only."""

    timestamp: float | None = None  # of the latest frame
    elapsed: float = 0.0  # observed seconds from the first frame to the latest
    period: float = 0.0  # observed seconds from the previous frame to the latest
    recent_steps: list[float] = field(default_factory=list)

    def advance_to(self, timestamp: float) -> None:
        """Register the next frame, whose `timestamp` is in seconds."""
        if self.timestamp is not None:
            step = timestamp - self.timestamp
            if self.recent_steps:
                median_step = median_low(self.recent_steps)
                max_step = max(MIN_OUTAGE_SECONDS, MIN_OUTAGE_PERIODS * median_step)
                self.period = step if step <= max_step else median_step
            else:
                self.period = step if step <= MAX_FIRST_STEP_SECONDS else 0.0
            if step > 0:
                self.recent_steps = [*self.recent_steps, step][-HISTORY_LENGTH:]
            self.elapsed += self.period
        self.timestamp = timestamp
