"""Serves an HLS playlist to FFmpeg, and records which segments it has received.

FFmpeg alone downloads every variant, skips a missing segment silently, and does not report
discontinuities. It sees only virtual URLs, which `PlaylistReader` maps to the real locations.
"""

import re
import tempfile
import zlib
from collections import deque
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, Self

import av

from gtr_plus.io.sources.fetching import Fetcher, Resource
from gtr_plus.utils.hashing import fingerprint

SIGNATURE = b"#EXTM3U"
VIRTUAL_HOST = "http://playlist.invalid"
PLAYLIST_URL = f"{VIRTUAL_HOST}/index.m3u8"
ENCRYPTED_PREFIX = "crypto+"  # FFmpeg's, for a segment that needs AES-128
VARIANT = re.compile(r"^#EXT-X-STREAM-INF:(.*)\n(?:#.*\n)*([^#\n].*)", re.MULTILINE)


class Segment(NamedTuple):
    sequence: int  # its media sequence number
    duration: float  # in seconds
    is_discontinuous: bool  # its timestamps need not continue those of the previous segment
    start_byte: int = 0  # in the concatenation that FFmpeg demuxes
    checksum: int | None = None  # None if it cannot be read


class _Target(NamedTuple):
    """What a virtual URL stands for."""

    location: str
    segment: Segment | None = None
    is_key: bool = False


class PlaylistReader:
    """PyAV's `io_open` for one media playlist. FFmpeg takes an empty file as a failure."""

    def __init__(self, fetcher: Fetcher, location: str, playlist: Resource) -> None:
        self.is_complete = b"#EXT-X-ENDLIST" in playlist.content
        self.newest_sequence = 0
        self._fetcher = fetcher
        self._location = location
        self._unserved_playlist: Resource | None = playlist
        self._targets: dict[str, _Target] = {}
        self._segments: deque[Segment] = deque()
        self._byte_count = 0

    @classmethod
    def open_playlist(cls, fetcher: Fetcher, location: str) -> Self | None:
        """Read the playlist at `location`, or the largest variant of a master playlist.

        Returns:
            None if `location` is not a playlist.
        """
        if fetcher.fetch_resource(location, 0, len(SIGNATURE)).content != SIGNATURE:
            return None
        playlist = fetcher.fetch_resource(location)
        if variants := VARIANT.findall("\n".join(_split_lines(playlist))):
            _, reference = max(variants, key=lambda variant: _rank_variant(variant[0]))
            location = fetcher.resolve_location(playlist.location, reference)
            playlist = fetcher.fetch_resource(location)
        return cls(fetcher, location, playlist)

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> BytesIO:
        if url == PLAYLIST_URL:
            playlist = self._unserved_playlist or self._fetcher.fetch_resource(self._location)
            self._unserved_playlist = None
            return BytesIO(self._rewrite_playlist(playlist))
        target = self._targets.get(url.removeprefix(ENCRYPTED_PREFIX))
        if target is None:
            return BytesIO()
        end = int(options.get("end_offset", 0)) or None
        start = int(options.get("offset", 0)) if end else 0
        content = self._fetcher.fetch_resource(target.location, start, end).content
        if content and url.startswith(ENCRYPTED_PREFIX):
            content = _decrypt_segment(content, options["key"], options["iv"])
        if target.segment:
            checksum = zlib.crc32(content) if content else None
            self._segments.append(
                target.segment._replace(start_byte=self._byte_count, checksum=checksum)
            )
        if not target.is_key:
            self._byte_count += len(content)
        return BytesIO(content)

    def pop_segments(self, position: float) -> list[Segment]:
        """Remove and return the requested segments that start at or before byte `position`."""
        segments = []
        while self._segments and self._segments[0].start_byte <= position:
            segments.append(self._segments.popleft())
        return segments

    def _rewrite_playlist(self, playlist: Resource) -> bytes:
        """Replace each URI in a media playlist by a virtual URL."""
        targets: dict[str, _Target] = {}

        def register_target(reference: str, segment: Segment | None, is_key: bool = False) -> str:
            location = self._fetcher.resolve_location(playlist.location, reference)
            # FFmpeg checks the extension, which may end either the path or the query.
            suffixes = (_get_suffix(reference.partition("?")[0]), _get_suffix(reference))
            url = f"{VIRTUAL_HOST}/{fingerprint(location, segment)}{'?'.join(suffixes)}"
            targets[url] = _Target(location, segment, is_key)
            return url

        lines = []
        segment = Segment(0, 0.0, False)
        for line in _split_lines(playlist):
            tag, _, value = line.partition(":")
            if tag == "#EXT-X-MEDIA-SEQUENCE":
                segment = segment._replace(sequence=int(_parse_number(value)))
            elif tag == "#EXTINF":
                segment = segment._replace(duration=_parse_number(value))
            elif tag == "#EXT-X-DISCONTINUITY":
                segment = segment._replace(is_discontinuous=True)
            elif tag in ("#EXT-X-KEY", "#EXT-X-MAP") and (uri := re.search('URI="(.*?)"', line)):
                url = register_target(uri[1], None, tag == "#EXT-X-KEY")
                line = line.replace(uri[0], f'URI="{url}"')
            elif not line.startswith("#"):
                line = register_target(line, segment)
                self.newest_sequence = segment.sequence
                segment = Segment(segment.sequence + 1, 0.0, False)
            lines.append(line)
        self._targets = targets or self._targets
        return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def _split_lines(playlist: Resource) -> list[str]:
    lines = (line.strip() for line in playlist.content.splitlines())
    return [line.decode(errors="surrogateescape") for line in lines if line]


def _get_suffix(text: str) -> str:
    match = re.search(r"\.\w{1,8}$", text, re.ASCII)
    return match[0] if match else ""


def _parse_number(text: str) -> float:
    """Return the number that `text` starts with, or 0."""
    match = re.match(r"\s*(\d{1,19})(\.\d*)?", text, re.ASCII)
    if match is None:
        return 0
    return float(match[0]) if match[2] else int(match[1])


def _rank_variant(attributes: str) -> tuple[float, float]:
    """Return the pixel count and the bandwidth that an EXT-X-STREAM-INF tag states, or zeros."""
    values = dict(re.findall(r'([A-Z-]+)=("[^"]*"|[^,]*)', attributes))
    width, _, height = values.get("RESOLUTION", "").partition("x")
    return _parse_number(width) * _parse_number(height), _parse_number(values.get("BANDWIDTH", ""))


def _decrypt_segment(content: bytes, key: str, initialization_vector: str) -> bytes:
    """Decrypt AES-128 with FFmpeg, from hexadecimal parameters. Return no bytes on failure."""
    options = {"key": key, "iv": initialization_vector, "protocol_whitelist": "crypto,file"}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "segment"
        path.write_bytes(content)
        try:
            with av.open(f"crypto:{path}", format="data", options=options) as container:
                return b"".join(bytes(packet) for packet in container.demux() if packet.size)
        except av.FFmpegError:
            return b""
