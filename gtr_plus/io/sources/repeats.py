"""Drops the frames that a playlist replays after a reconnection."""

from typing import NamedTuple

MAX_REPLAY_SECONDS = 60.0  # without sequence numbers, a larger step back means a restart
MAX_CHECKSUMS = 64
TOLERANCE = 1e-3  # seconds


class PlaylistPosition(NamedTuple):
    """Where a frame lies in a playlist. DASH has no sequence numbers here, so they are 0."""

    sequence: int  # of its segment
    seconds: float  # from the start of its segment; in DASH, by the sender's clock
    checksum: int | None  # of its segment
    newest_sequence: int  # in the playlist
    is_complete: bool  # the playlist has ended, so it is read from its start


class RepeatFilter:
    """A playlist is joined a few segments back, so a new connection starts with old frames."""

    def __init__(self) -> None:
        self._last: PlaylistPosition | None = None
        self._checksums: dict[int, int | None] = {}
        self._is_replaying = False

    def start_connection(self) -> None:
        """Expect repeats, up to the first new frame."""
        self._is_replaying = True

    def is_repeat(self, position: PlaylistPosition | None) -> bool:
        """Test each frame in order. `position` is None for a source that is not a playlist."""
        if position is None:
            return False
        if self._is_replaying and self._last and self._was_received(position, self._last):
            return True
        self._is_replaying = False
        self._last = position
        self._checksums[position.sequence] = position.checksum
        if len(self._checksums) > MAX_CHECKSUMS:
            del self._checksums[next(iter(self._checksums))]
        return False

    def _was_received(self, position: PlaylistPosition, last: PlaylistPosition) -> bool:
        has_restarted = (
            position.newest_sequence < last.sequence
            or self._checksums.get(position.sequence, position.checksum) != position.checksum
            or (not position.is_complete and last.seconds - position.seconds > MAX_REPLAY_SECONDS)
        )
        if has_restarted:
            self._checksums.clear()
            return False
        return position[:2] <= (last.sequence, last.seconds + TOLERANCE)
