"""HLS playlists and fragmented MP4, served on loopback."""

import base64
import threading
from contextlib import closing
from itertools import islice

import pytest
import trustme
from indexed_video import FPS, assert_consecutive_frames, get_indices, write_indexed_video
from servers import serve_http

from gtr_plus import InputError
from gtr_plus.io.sources import containers, live
from gtr_plus.io.sources.opening import open_source
from gtr_plus.io.sources.repeats import PlaylistPosition, RepeatFilter

HLS_OPTIONS = {"hls_time": "0.25", "hls_list_size": "0"}  # 5 frames a segment


@pytest.fixture(autouse=True)
def loopback_settings(monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setattr(live, "BACKLOG_SECONDS", 60)  # so that load drops no frame


def read_file(path):
    return path.read_bytes() if path.is_file() else None


def format_playlist(names, is_complete, first_sequence=0):
    """Put a discontinuity before each segment whose name starts with "restart"."""
    lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{first_sequence}"]
    for name in names:
        lines += ["#EXT-X-DISCONTINUITY"] * name.startswith("restart") + ["#EXTINF:0.25,", name]
    return "\n".join(lines + ["#EXT-X-ENDLIST"] * is_complete).encode()


@pytest.fixture(scope="module")
def segments(tmp_path_factory):
    """Six segments of frames 0 to 29 by name. The timestamps jump back once, and forward once."""
    directory = tmp_path_factory.mktemp("segments")
    first_pts = {"a.ts": 40, "b.ts": 45, "restart1.ts": 10, "c.ts": 15}
    first_pts |= {"restart2.ts": 900, "d.ts": 905}
    contents = {}
    for index, (name, pts) in enumerate(first_pts.items()):
        indices = range(5 * index, 5 * index + 5)
        contents[name] = write_indexed_video(directory / name, indices, first_pts=pts).read_bytes()
    return contents


@pytest.mark.parametrize("has_outage", [False, True])
def test_live_discontinuities_lose_and_repeat_no_frame(segments, has_outage):
    names = list(segments)
    playlists = [format_playlist(names[:3], False)]
    frames = []

    def get_content(name):
        if name != "live.m3u8":
            return segments[name]
        return playlists.pop(0) if len(playlists) > 1 else playlists[0]

    with serve_http(get_content) as origin:
        source = open_source(f"{origin}/live.m3u8")
        for frame in source.frames():
            frames.append(frame)
            if len(frames) == 1:
                playlists[:] = [None] * has_outage + [format_playlist(names, True)]
    assert source.feed
    assert_consecutive_frames(frames, range(30))


@pytest.mark.parametrize(
    ("position", "is_repeat"),
    [
        (PlaylistPosition(8, 0.5, 1, 12, False), True),
        (PlaylistPosition(9, 0.5, 77, 12, False), True),
        (PlaylistPosition(9, 0.55, 77, 12, False), False),
        (PlaylistPosition(9, 0.0, 78, 12, False), False),  # a restart has reused the sequence
        (PlaylistPosition(0, 0.0, 1, 2, False), False),  # a restart has reset it
    ],
)
def test_repeats_are_dropped_only_after_a_reconnection(position, is_repeat):
    for has_reconnected in (False, True):
        repeats = RepeatFilter()
        assert not repeats.is_repeat(PlaylistPosition(9, 0.5, 77, 9, False))
        if has_reconnected:
            repeats.start_connection()
        assert repeats.is_repeat(position) == (is_repeat and has_reconnected)


@pytest.mark.parametrize("missing_index", [None, 0, 1, 2, 5])
def test_missing_segment_among_discontinuities_keeps_numbers(segments, tmp_path, missing_index):
    for index, (name, content) in enumerate(segments.items()):
        if index != missing_index:
            (tmp_path / name).write_bytes(content)
    (tmp_path / "a.m3u8").write_bytes(format_playlist(segments, True))
    source = open_source(tmp_path / "a.m3u8")
    if missing_index is None:
        return assert_consecutive_frames(list(source.frames()), range(30))
    frames = []
    with pytest.raises(InputError, match="damaged"):
        frames.extend(source.frames())
    expected = [index for index in range(30) if index // 5 != missing_index]
    assert [frame.number - 1 for frame in frames] == get_indices(frames) == expected


@pytest.mark.parametrize(("segment_type", "suffix"), [("mpegts", "ts"), ("fmp4", "m4s")])
@pytest.mark.parametrize(
    ("missing_index", "message"),
    [(0, "5 frames are lost, from frame 1 "), (2, "from frame 11 "), (5, "last 1 of its segments")],
)
def test_missing_segment_is_reported(tmp_path, segment_type, suffix, missing_index, message):
    options = HLS_OPTIONS | {"hls_segment_type": segment_type}
    write_indexed_video(tmp_path / "a.m3u8", range(30), options=options)
    (tmp_path / f"a{missing_index}.{suffix}").unlink()
    frames = []
    with serve_http(lambda name: read_file(tmp_path / name)) as origin:
        with pytest.raises(InputError, match=message):
            frames.extend(open_source(f"{origin}/a.m3u8").frames())
        late_frame = next(open_source(f"{origin}/a.m3u8", span=(1.1, 9)).frames())
    expected = [index for index in range(30) if index // 5 != missing_index]
    assert [frame.number - 1 for frame in frames] == get_indices(frames) == expected
    assert [late_frame.number - 1] == get_indices([late_frame]) == [22]


@pytest.mark.parametrize("is_https", [False, True])
def test_redirected_master_playlist_reads_only_largest_variant(tmp_path, monkeypatch, is_https):
    (directory := tmp_path / "cdn").mkdir()
    master = "#EXTM3U\r\n"
    for name, width, bandwidth in (("small", 64, 900), ("large", 128, 800), ("medium", 96, 700)):
        write_indexed_video(directory / f"{name}.m3u8", range(10), options=HLS_OPTIONS, width=width)
        master += f'#EXT-X-STREAM-INF:BANDWIDTH={bandwidth},CODECS="a,b",RESOLUTION={width}x48\r\n'
        master += f"{name}.m3u8\r\n"
    (directory / "master.m3u8").write_text(master)
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("PASSWORD", "a@b/c#%41")
    requests = set()

    def get_content(name):
        requests.add(name)
        return "/cdn/master.m3u8" if name == "watch" else read_file(tmp_path / name)

    certificate = authority.issue_cert("localhost") if is_https else None
    authorization = f"Basic {base64.b64encode(b'me:a@b/c#%41').decode()}"
    with serve_http(get_content, certificate, authorization=authorization) as origin:
        source = open_source(origin.replace("//", "//me:${PASSWORD}@") + "/watch")
        assert_consecutive_frames(list(source.frames()), range(10))
    assert source.size == open_source(directory / "master.m3u8").size == (128, 48)
    assert not [name for name in requests if "small" in name or "medium" in name]


@pytest.mark.parametrize("layout", ["encrypted", "byte_ranges"])
def test_encrypted_segments_and_byte_ranges_are_read(tmp_path, layout):
    (tmp_path / "a.key").write_bytes(bytes(range(16)))
    (tmp_path / "key_info").write_text(f"a.key\n{tmp_path / 'a.key'}\n")
    options = {"hls_flags": "single_file"}
    if layout == "encrypted":
        options = {"hls_key_info_file": str(tmp_path / "key_info")}
    write_indexed_video(tmp_path / "a.m3u8", range(15), options=HLS_OPTIONS | options)
    with serve_http(lambda name: read_file(tmp_path / name)) as origin:
        assert_consecutive_frames(list(open_source(f"{origin}/a.m3u8").frames()), range(15))


def test_playlists_do_not_cross_between_network_and_files(segments, tmp_path):
    (tmp_path / "a.ts").write_bytes(segments["a.ts"])
    requests = []

    def get_content(name):
        requests.append(name)
        return format_playlist([(tmp_path / "a.ts").as_uri()], True)

    with serve_http(get_content) as origin:
        (tmp_path / "a.m3u8").write_bytes(format_playlist([f"{origin}/a.ts"], True))
        for playlist in (tmp_path / "a.m3u8", f"{origin}/a.m3u8"):
            with pytest.raises(InputError, match="not a readable video"):
                open_source(playlist)
    assert set(requests) == {"a.m3u8"}


@pytest.mark.parametrize("flags", ["frag_keyframe+empty_moov", "frag_keyframe"])
def test_fragmented_mp4_is_live_unless_its_size_is_known(tmp_path, monkeypatch, flags):
    monkeypatch.setattr(containers, "PROBE_SECONDS", 0)
    options = {"movflags": f"{flags}+skip_trailer"}
    content = write_indexed_video(tmp_path / "a.mp4", range(3 * FPS), options=options).read_bytes()
    is_finished = threading.Event()

    def stream_without_end():
        yield content
        is_finished.wait()

    with serve_http(lambda name: stream_without_end() if name == "live" else content) as origin:
        try:
            assert open_source(f"{origin}/recording").feed is None
            source = open_source(f"{origin}/live")
            assert source.feed.segmented  # or all but the last frames of a fragment are dropped
            with closing(source.frames()) as frames:
                assert_consecutive_frames(list(islice(frames, FPS)), range(FPS))
                is_finished.set()
        finally:
            is_finished.set()


def test_slow_unfragmented_mp4_with_no_size_is_a_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "PROBE_SECONDS", 0)
    video = write_indexed_video(tmp_path / "a.mp4", range(10), options={"movflags": "faststart"})
    with serve_http(lambda _: video.read_bytes(), states_length=False) as origin:
        assert open_source(f"{origin}/a.mp4").feed is None
