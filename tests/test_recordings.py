"""Frame numbers of joined, truncated and remuxed recordings; HDR; and sequence headers."""

import math
from fractions import Fraction

import av
import numpy as np
import pytest
from indexed_video import FPS, assert_consecutive_frames, get_indices, write_indexed_video

from gtr_plus import InputError
from gtr_plus.detectors.yolo.pixels import planar_encoding
from gtr_plus.io.frames import Frame
from gtr_plus.io.hdr import HLG, PQ
from gtr_plus.io.sources.filenames import find_entry
from gtr_plus.io.sources.opening import open_source

TS_PACKET_BYTES = 188


def join_parts(directory, first_pts_by_index):
    """Concatenate MPEG-TS files of 20 frames, given each one's first index and timestamp."""
    path = directory / "joined.ts"
    with path.open("wb") as file:
        for index, pts in first_pts_by_index.items():
            part = write_indexed_video(directory / "a.ts", range(index, index + 20), first_pts=pts)
            file.write(part.read_bytes())
    return path


def assert_late_starts_match(path, frames, starts):
    for start in starts:
        expected = [frame for frame in frames if frame.timestamp >= start - 1e-3]
        actual = list(open_source(path, span=(start, math.inf)).frames())
        assert [frame.number for frame in actual] == [frame.number for frame in expected]
        assert get_indices(actual) == get_indices(expected)


@pytest.mark.parametrize("first_pts", [(10, 30, 50), (10, 10, 10), (9000, 10, 30)])
def test_joined_intact_parts_are_not_damaged(tmp_path, first_pts):
    path = join_parts(tmp_path, dict(zip((0, 20, 40), first_pts, strict=True)))
    frames = list(open_source(path).frames())
    assert_consecutive_frames(frames, range(60))
    assert_late_starts_match(path, frames, [1.3, 2.6])


def test_joined_parts_report_missing_one_only_after_start(tmp_path):
    path = join_parts(tmp_path, {0: 10, 40: 50})
    frames = []
    with pytest.raises(InputError, match="20 frames are lost, from frame 21 on"):
        frames.extend(open_source(path).frames())
    assert [frame.number - 1 for frame in frames] == get_indices(frames)
    assert_late_starts_match(path, frames, [2.6])


@pytest.mark.parametrize(
    ("name", "x264", "removed_packets"),
    [
        ("a.ts", "keyint=20", 20),
        ("a.ts", "keyint=20:open-gop=1", 20),
        ("a.ts", "keyint=20:bframes=0:intra-refresh=1", 20),
        ("a.mkv", "keyint=20:bframes=0:intra-refresh=1", 0),
        ("a.mp4", "keyint=20:bframes=0:intra-refresh=1", 0),
        ("a.avi", "keyint=20", 0),
    ],
)
def test_late_start_has_numbers_of_whole_read(tmp_path, name, x264, removed_packets):
    path = write_indexed_video(tmp_path / name, range(110), x264, width=256)
    path.write_bytes(path.read_bytes()[removed_packets * TS_PACKET_BYTES :])
    frames = list(open_source(path).frames())
    assert_consecutive_frames(frames, range(110 - len(frames), 110))
    assert_late_starts_match(path, frames, [0.3, 1.1, 2.05, 3.15])


@pytest.fixture
def remuxed_avi(tmp_path):
    """As from `ffmpeg -c copy`: 600 chunks a second, most of them empty."""
    original = write_indexed_video(tmp_path / "a.ts", range(100))
    path = tmp_path / "a.avi"
    with av.open(str(original)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.time_base = Fraction(1, 600)
        for index, packet in enumerate(p for p in source.demux() if p.size):
            packet.time_base = Fraction(1, FPS)
            packet.pts = packet.dts = index
            packet.duration = 1
            packet.stream = stream
            target.mux(packet)
    with av.open(str(path)) as container:
        assert container.streams.video[0].average_rate == 600
    return path


def test_avi_rate_and_length_come_from_index(remuxed_avi):
    source = open_source(remuxed_avi)
    assert (source.fps, source.length) == (FPS, 100)
    assert_consecutive_frames(list(source.frames()), range(100))


def test_avi_numbers_survive_damage(remuxed_avi):
    with av.open(str(remuxed_avi)) as container:
        positions = [entry.pos for entry in container.streams.video[0].index_entries]
    content = bytearray(remuxed_avi.read_bytes())
    content[positions[40] : positions[55]] = b"\xff" * (positions[55] - positions[40])
    remuxed_avi.write_bytes(content)
    frames = []
    with pytest.raises(InputError, match=r"\(15 frames are lost, from frame 41 on\)"):
        frames.extend(open_source(remuxed_avi).frames())
    assert [f.number - 1 for f in frames] == get_indices(frames) == [*range(40), *range(55, 100)]


def encode_hdr_signal(colour, transfer):
    """Return the BT.2100 signal of an SDR colour in RGB, with white at 203 nits (BT.2408)."""
    to_bt_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (to_bt_2020 @ (np.array(colour) / 255) ** 2.4)
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    light = nits / 1000 * (nits / 1000 @ [0.2627, 0.6780, 0.0593]) ** (-0.2 / 1.2)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * light, 1) - 0.28466892) + 0.55991073
    return np.where(light <= 1 / 12, np.sqrt(3 * light), logarithmic)


def make_hdr_frame(signal, transfer, layout="yuv420p10le", matrix="bt2020"):
    pixels = np.full((16, 16, 3), np.multiply(signal, 65535)).astype(np.uint16)
    image = av.VideoFrame.from_ndarray(pixels, "rgb48le")
    image = image.reformat(format=layout, dst_colorspace=matrix, dst_color_range="MPEG")
    image.color_trc = transfer
    image.color_primaries = 9  # BT.2020
    return Frame(1, 0.0, (16, 16), image)


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize("colour", [(20, 20, 20), (128, 128, 128), (200, 60, 50), (60, 160, 210)])
def test_hdr_is_converted_to_sdr(transfer, colour):
    frame = make_hdr_frame(encode_hdr_signal(colour, transfer), transfer)
    for size in (None, (8, 8)):
        np.testing.assert_allclose(frame.image(size)[4, 4, ::-1], colour, atol=5)


def test_hdr_highlights_are_not_clipped_and_bypass_gpu_conversion():
    levels = [make_hdr_frame(signal, HLG).image()[0, 0, 0] for signal in (0.75, 0.85, 1.0)]
    assert 230 < levels[0] < levels[1] < levels[2]
    assert planar_encoding(make_hdr_frame(0.5, HLG, "yuv420p", "itu709")) is None


def test_oversized_sequence_is_refused(tmp_path):
    (tmp_path / "seqinfo.ini").write_text(
        "[Sequence]\nframeRate=30\nseqLength=5\nimWidth=20000\nimHeight=20000\n"
    )
    with pytest.raises(InputError, match=r"seqinfo\.ini is 20000 x 20000; the limit"):
        open_source(tmp_path)


def test_sequence_file_names_ignore_case(tmp_path):
    write_indexed_video(tmp_path / "VIDEO.MP4", range(3))
    assert open_source(tmp_path).length == 3
    (tmp_path / "SEQINFO.INI").touch()
    assert find_entry(tmp_path, "seqinfo.ini").samefile(tmp_path / "SEQINFO.INI")
