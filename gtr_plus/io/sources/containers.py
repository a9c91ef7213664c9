"""Opens video files and URLs with FFmpeg."""

import errno
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import av
import certifi
from av.container import InputContainer

from gtr_plus.errors import InputError
from gtr_plus.io.sources.addresses import Address
from gtr_plus.io.sources.avi import AviClock
from gtr_plus.io.sources.fetching import FileFetcher, HttpFetcher
from gtr_plus.io.sources.playlists import PLAYLIST_URL, PlaylistReader
from gtr_plus.settings import DEFAULT_FPS
from gtr_plus.tracking.inputs import MAX_PIXELS, check_picture_size

# A playlist posing as a video must not make FFmpeg reach the network, nor a stream the files.
FILE_OPTIONS = {"protocol_whitelist": "file"}
URL_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,udp,crypto",
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, and smears the picture
    "analyzeduration": "500000",  # microseconds; it delays every connection
    "tls_verify": "1",
}
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
# FFmpeg rejects a playlist before it downloads a segment, and `PlaylistReader` then serves it.
NO_PLAYLIST_OPTIONS = {"format_whitelist": ",".join(sorted(av.formats_available - {"hls"}))}
PLAYLIST_OPTIONS = {"protocol_whitelist": "none", "http_persistent": "0", "http_multiple": "0"}
CONNECT_SECONDS, STALL_SECONDS = 10.0, 5.0
PLAYLIST_TIMEOUT_SECONDS = 60.0  # to open a live playlist, which downloads whole segments
TLS_HINT = ". If it has a certificate of its own, name that file in SSL_CERT_FILE"
SEGMENTED_FORMATS = "hls", "dash"
ENDLESS_FORMATS = *SEGMENTED_FORMATS, "rtsp", "sdp", "mpjpeg", "jpeg_pipe", "image2"
PROBE_SECONDS = 0.5  # for which a URL of unknown length is read, to see how fast it comes
LONGEST_BURST = 30.0  # seconds of video that a live source may send at once

Place = Path | Address


class SourceUnavailableError(InputError):
    """A connection has failed or ended, and a later one may succeed."""


class VideoInput:
    """An open container, with the state that its format needs."""

    def __init__(self, container: InputContainer, playlist: PlaylistReader | None) -> None:
        self.container = container
        self.playlist = playlist
        self.stream = container.streams.video[0]
        self.format_name = container.format.name
        self.avi_clock = AviClock(self.stream) if self.format_name == "avi" else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def get_frame_rate(self) -> float:
        """Return the frames per second, or `DEFAULT_FPS` if the container does not tell."""
        measured = self.avi_clock.measure_frame_rate() if self.avi_clock else None
        return float(
            measured or self.stream.average_rate or self.stream.guessed_rate or DEFAULT_FPS
        )

    def get_frame_count(self) -> int | None:
        """Return the frames that a player shows, if the header tells. An edit list hides some."""
        if not self.stream.frames:
            return None
        if self.avi_clock:
            return self.avi_clock.count_frames(self.get_frame_rate())
        if self.format_name.startswith("mov"):
            return sum(not entry.is_discard for entry in self.stream.index_entries)
        return self.stream.frames

    def get_stated_duration(self) -> float:
        """Return the seconds that the header states, or 0."""
        if self.avi_clock:  # FFmpeg shortens the duration of a truncated AVI
            return float(self.stream.frames * (self.stream.time_base or 0))
        return (self.container.duration or 0) / av.time_base


def label_of(location: Place) -> str:
    return location.label if isinstance(location, Address) else str(location)


def open_container(location: Place, stall_seconds: float | None = None) -> VideoInput:
    """Open a video whose first video stream can be decoded.

    Args:
        location: a file or a URL.
        stall_seconds: the timeout of each read from a URL. By default, `STALL_SECONDS`.

    Raises:
        SourceUnavailableError: if it cannot be opened, unless a server has rejected the login.
        InputError: for any other cause.
    """
    label = label_of(location)
    try:
        if isinstance(location, Address):
            container, playlist = _open_url(location.expand_url(), stall_seconds)
        else:
            container, playlist = _open_file(str(location.absolute()))
    except av.FFmpegError as error:
        hint = TLS_HINT if label.startswith(("https:", "rtsps:")) else ""
        # Retrying a wrong password can lock the account.
        is_final = isinstance(error, av.HTTPUnauthorizedError)
        error_type = InputError if is_final else SourceUnavailableError
        raise error_type(f"{label} is not a readable video: {explain(error)}{hint}") from None
    try:
        # FFmpeg would play a text file as a terminal screen.
        if not container.streams.video or container.format.name == "tty":
            raise InputError(f"{label} holds no video")
        if (decoder := container.streams.video[0].codec_context) is None:
            raise InputError(f"{label} has a codec that FFmpeg cannot decode")
        check_picture_size(decoder.width, decoder.height, label)
    except InputError:
        container.close()
        raise
    decoder.options, decoder.thread_type = dict(DECODER_OPTIONS), "AUTO"
    return VideoInput(container, playlist)


def _open_file(path: str) -> tuple[InputContainer, PlaylistReader | None]:
    options = FILE_OPTIONS | DECODER_OPTIONS
    try:
        return av.open(path, options=options | NO_PLAYLIST_OPTIONS), None
    except av.FFmpegError as error:
        if _may_be_playlist(error) and (
            playlist := PlaylistReader.open_playlist(FileFetcher(), path)
        ):
            return _open_playlist(playlist, options, None), playlist
        raise


def _open_url(
    url: str, stall_seconds: float | None
) -> tuple[InputContainer, PlaylistReader | None]:
    av.logging.set_level(None)  # FFmpeg's log repeats URLs, and torchvision turns it on
    # PyAV's FFmpeg looks for certificates only where Red Hat keeps them.
    certificates = ssl.get_default_verify_paths().cafile or certifi.where()
    options = URL_OPTIONS | DECODER_OPTIONS | {"ca_file": certificates}
    try:
        timeout = CONNECT_SECONDS, stall_seconds or STALL_SECONDS
        return av.open(url, options=options | NO_PLAYLIST_OPTIONS, timeout=timeout), None
    except av.FFmpegError as error:
        if not (_may_be_playlist(error) and url.startswith("http")):
            raise
        playlist = PlaylistReader.open_playlist(HttpFetcher(certificates, CONNECT_SECONDS), url)
        if playlist is None:
            raise
    # A recording's segment may take long to download, and the fetcher has its own timeout.
    timeouts = PLAYLIST_TIMEOUT_SECONDS, stall_seconds or PLAYLIST_TIMEOUT_SECONDS
    return _open_playlist(playlist, options, None if playlist.is_complete else timeouts), playlist


def _may_be_playlist(error: av.FFmpegError) -> bool:
    """Return whether FFmpeg has read the data, but rejected or not recognised its format."""
    return error.errno == errno.EINVAL or isinstance(error, av.InvalidDataError)


def _open_playlist(
    playlist: PlaylistReader, options: dict[str, str], timeout: tuple[float, float] | None
) -> InputContainer:
    options = options | PLAYLIST_OPTIONS
    return av.open(PLAYLIST_URL, format="hls", options=options, timeout=timeout, io_open=playlist)


def explain(error: av.FFmpegError) -> str:
    """Without the name that PyAV adds, which may be a URL with its password."""
    return "it timed out" if isinstance(error, av.ExitError) else str(error.strerror)


def is_recording(video: VideoInput) -> bool:
    """Return whether a URL has an end: it states one, or it arrives much faster than it plays."""
    container = video.container
    duration = video.get_stated_duration()
    if video.format_name in ENDLESS_FORMATS:
        return duration > 0
    # FFmpeg gives a fragmented MP4 the duration of the fragments that it has read so far.
    is_mp4 = video.format_name.startswith("mov")
    if (container.size or 0) > 0 or duration > (LONGEST_BURST if is_mp4 else 0):
        return True
    indexed_count = video.stream.frames if is_mp4 else 0  # only fragments lie beyond these
    start_time = time.monotonic()
    times = []
    with suppress(av.FFmpegError):  # with no stated size, the end itself may be an error
        for packet in container.demux(video=0):
            if packet.pts is not None and packet.time_base:
                times.append(float(packet.pts * packet.time_base))
            is_within_index = 0 < len(times) <= indexed_count
            if not is_within_index and time.monotonic() - start_time > PROBE_SECONDS:
                return bool(times) and times[-1] - times[0] > LONGEST_BURST
    if not times:
        return False
    elapsed_seconds = time.monotonic() - start_time
    return len(times) <= indexed_count or max(times) - min(times) > 2 * elapsed_seconds
