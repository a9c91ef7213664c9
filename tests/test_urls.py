"""Recordings and playlists behind URLs, served on loopback."""

import time

import av
import numpy as np
import pytest
import trustme
from servers import serve_http

from gtr_plus import InputError
from gtr_plus.io.sources import connections, containers
from gtr_plus.io.sources.opening import open_source

FPS, SEGMENT_FRAMES, SEGMENTS = 20, 20, 6
ALL = list(range(SEGMENTS * SEGMENT_FRAMES))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """whole.ts, and the same as a playlist. A frame's grey level tells its number."""
    folder = tmp_path_factory.mktemp("served")
    for name, options in (("whole.ts", {}), ("a.m3u8", {"hls_time": "1", "hls_list_size": "0"})):
        with av.open(str(folder / name), "w", options=options) as container:
            tuning = {"g": str(SEGMENT_FRAMES), "sc_threshold": "0", "qp": "0"}
            stream = container.add_stream("libx264", FPS, tuning, width=64, height=48)
            for number in ALL:
                planes = np.full((72, 64), 128, np.uint8)
                planes[:48] = 16 + number
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
            container.mux(stream.encode())
    return folder


def numbers(frames):
    return [int(frame.picture.to_ndarray()[0, 0]) - 16 for frame in frames]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")


@pytest.mark.parametrize("states_length", [True, False])
def test_a_finite_stream_plays_once(folder, states_length):
    with serve_http(lambda name: (folder / name).read_bytes(), None, states_length) as host:
        source = open_source(f"{host}/whole.ts")
        assert source.feed is None
        assert numbers(source.frames()) == ALL


@pytest.mark.parametrize("name", ["whole.ts", "a.m3u8"])
def test_https_is_verified(folder, tmp_path, monkeypatch, name):
    def content(name):
        return (folder / name).read_bytes()

    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "own.pem")
    with serve_http(content, authority.issue_cert("localhost")) as host:
        with pytest.raises(InputError, match="SSL_CERT_FILE"):
            open_source(f"{host}/{name}")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
        assert numbers(open_source(f"{host}/{name}").frames()) == ALL
    with serve_http(content, authority.issue_cert("other.test")) as host, pytest.raises(InputError):
        open_source(f"{host}/{name}")


@pytest.mark.parametrize("outage", [False, True])
def test_a_live_playlist_gives_every_frame_once(folder, monkeypatch, outage):
    """Its segments come more slowly than another stream may stall."""
    began, segments = [], [f"#EXTINF:1.0,\na{n}.ts\n" for n in range(SEGMENTS)]

    def content(name):
        if name != "live.m3u8":
            return (folder / name).read_bytes()
        age = time.monotonic() - began[0] if began else 0
        if outage and 0.5 < age < 2:
            return None
        count = 3 + int(age)
        text = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n"
        return (
            text + "".join(segments[:count]) + "#EXT-X-ENDLIST\n" * (count >= SEGMENTS)
        ).encode()

    monkeypatch.setattr(containers, "STALL_SECONDS", 0.3)
    monkeypatch.setattr(connections, "SEGMENT_STALL_SECONDS", 0.8 if outage else 30)
    with serve_http(content) as host:
        source, frames = open_source(f"{host}/live.m3u8"), []
        for frame in source.frames():
            began.append(time.monotonic())
            frames.append(frame)
    assert source.feed is not None
    assert numbers(frames) == ALL
    assert np.diff([frame.timestamp for frame in frames]) == pytest.approx(1 / FPS)
