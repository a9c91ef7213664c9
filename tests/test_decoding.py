"""Videos come out as a player shows them, and damage costs only the frames that it hit."""

from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import WhiteBoxDetector, command, render, texture, walkers, write_sequence, write_video

from gtr_plus import InputError, track
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import open_source

WIDE = texture((400, 96))


def encode(path, images, prepare=lambda stream: None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 25, {"g": "25", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        prepare(stream)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image.copy(), "bgr24")))
        container.mux(stream.encode())
    return path


def pan(number):
    return WIDE[:, number : number + 128]


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirror", [{}, {"hflip": True}, {"vflip": True}])
def test_a_display_matrix_turns_and_mirrors(tmp_path, turns, mirror):
    video = encode(
        tmp_path / "a.mp4", [pan(0)], lambda s: s.set_display_rotation(90 * turns, **mirror)
    )
    shown = np.rot90(pan(0), turns)
    shown = shown[:: -1 if "vflip" in mirror else 1, :: -1 if "hflip" in mirror else 1]
    assert difference(next(open_source(video).frames()).image(), shown) < 6


@pytest.mark.parametrize(("aspect", "turn", "size"), [(2, 0, (640, 360)), (2, 90, (360, 640))])
def test_wide_pixels_are_stretched(tmp_path, aspect, turn, size):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(turn)

    scene = walkers(4, noise=0)
    video = encode(tmp_path / "a.mp4", [image[:, ::2] for image in render(scene)], prepare)
    *_, last = track(video, WhiteBoxDetector())
    assert last.frame_size == last.image.shape[1::-1] == size
    sides = np.sort(last.boxes[:, 2:] - last.boxes[:, :2])
    np.testing.assert_allclose(sides, [(40, 100)] * 4, atol=4)


def test_a_sequence_s_boxes_stay_in_the_pixels_that_it_states(tmp_path):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    folder = write_sequence(tmp_path / "a", scene := walkers(4))
    encode(folder / "video.mp4", list(render(scene)), prepare)
    assert next(track(folder, detections="det")).image.shape == (360, 640, 3)


@pytest.mark.parametrize("matrix", range(1, 18))
def test_every_colour_matrix_plays(matrix):
    picture = av.VideoFrame.from_ndarray(pan(0).copy(), "bgr24").reformat(format="yuv420p")
    picture.colorspace = matrix
    assert difference(Frame(1, 0.0, (128, 96), picture).image(), pan(0)) < 8


def test_an_edit_list_sets_the_length(tmp_path):
    whole = encode(tmp_path / "a.mp4", [pan(n) for n in range(50)])
    with av.open(str(whole)) as source, av.open(str(tmp_path / "b.mp4"), "w") as trimmed:
        stream = trimmed.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                shift = int(0.4 / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                trimmed.mux(packet)
    opened = open_source(tmp_path / "b.mp4")
    assert opened.length == len(list(opened.frames())) == 40


def read_damaged(video):
    frames = []
    with pytest.raises(InputError, match="damaged") as caught:
        frames.extend(open_source(video).frames())
    assert "ends at" not in str(caught.value)
    return frames


@pytest.mark.parametrize("packet", [0, 15, 16, 50, 99])
def test_a_bad_packet_is_skipped_and_told(tmp_path, packet):
    video = encode(tmp_path / "a.mp4", [pan(n) for n in range(100)])
    with av.open(str(video)) as container:
        position = list(container.demux())[packet].pos
    with video.open("r+b") as file:
        file.seek(position)
        file.write(b"\xff" * 4)
    frames = read_damaged(video)
    assert len(frames) >= (75 if packet % 25 == 0 else 97)
    assert frames[-1].number >= (100 if packet < 90 else 97)
    assert difference(frames[-12].image(), pan(frames[-12].number - 1)) < 6


@pytest.mark.parametrize("suffix", ["mkv", "flv", "mp4", "ts"])
def test_after_damage_in_the_middle_numbers_follow_the_timestamps(tmp_path, suffix):
    options = {"cluster_time_limit": "1000"} if suffix == "mkv" else {}
    video = encode(tmp_path / f"a.{suffix}", [pan(n) for n in range(200)], **options)
    data = bytearray(video.read_bytes())
    start, length = len(data) // 3, len(data) // 8
    data[start : start + length] = np.random.default_rng(0).bytes(length)
    video.write_bytes(data)
    frames = read_damaged(video)
    assert 130 < len(frames) < frames[-1].number == 200
    assert difference(frames[-30].image(), pan(170)) < 6

    (boxes := tmp_path / "d.txt").write_text("".join(f"{n},-1,9,9,40,70\n" for n in range(1, 201)))
    options = "--detections", boxes, "--output", tmp_path / "out", "--stride", 3
    assert command("--input", video, *options) == 1
    assert (tmp_path / "out/a.txt").read_text().splitlines()[-1].startswith("200,")


@pytest.mark.parametrize("name", ["a.mkv", "a.flv", "a.mp4", "a.ts"])
def test_a_pause_in_a_sound_video_is_no_damage(tmp_path, name):
    times = [n / 20 + 3 * (n >= 10) for n in range(20)]
    video = write_video(tmp_path / name, map(pan, range(20)), times=times)
    assert [frame.number for frame in open_source(video).frames()] == list(range(1, 21))


def test_a_broadcast_may_begin_in_the_middle_of_a_picture(tmp_path):
    video = encode(tmp_path / "a.ts", [pan(n) for n in range(100)])
    video.write_bytes(video.read_bytes()[188 * 30 :])
    assert [frame.number for frame in open_source(video).frames()] == list(range(1, 76))
