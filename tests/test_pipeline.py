import threading
from fractions import Fraction

import cv2
import numpy as np
import pytest
from helpers import (
    SIZE,
    WhiteBoxDetector,
    assert_same_tracks,
    render,
    walkers,
    write_sequence,
    write_video,
)

from gtr_plus import InputError, Tracker, Tracks, track
from gtr_plus.io.formats import mot
from gtr_plus.settings import TrackerSettings
from gtr_plus.tracking.postprocess.lookahead import ProvisionalTracks, look_ahead
from gtr_plus.utils.threads import map_ahead, read_ahead


def assert_follows(results, scene):
    assert [result.frame_number for result in results] == list(range(1, len(scene) + 1))
    for result, boxes in zip(results, scene, strict=True):
        assert result.ids.tolist() == [1, 2, 3, 4]
        np.testing.assert_allclose(result.boxes[result.boxes[:, 0].argsort()], boxes, atol=6)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mp4", "libx264", None),
        ("é b:c.MOV", "libx264", None),
        ("a.mkv", "libx264", None),
        ("a.avi", "mpeg4", None),
        ("a.webm", "libvpx", None),
        ("hevc.mov", "libx265", None),
        ("ten-bit.mp4", "libx265", "yuv420p10le"),
        ("grey.mkv", "ffv1", "gray"),
        ("no-frame-count.ts", "libx264", None),
    ],
)
def test_videos(tmp_path, name, codec, pixels):
    scene = walkers(10)
    video = write_video(tmp_path / name, render(scene), codec=codec, pixels=pixels)
    results = list(track(video, WhiteBoxDetector()))
    assert_follows(results, scene)
    assert results[3].timestamp == pytest.approx(3 / 20)
    assert results[3].image.shape == (SIZE[1], SIZE[0], 3)


def test_a_4k_video_of_one_frame(tmp_path):
    scene = 6 * walkers(1)
    video = write_video(tmp_path / "a.mp4", render(scene, (3840, 2160)), codec="mpeg4")
    assert_follows(list(track(video, WhiteBoxDetector())), scene)


def test_the_same_video_gives_the_same_tracks_twice(tmp_path):
    video = write_video(tmp_path / "a.mp4", render(walkers(20, noise=3)))
    assert_same_tracks(track(video, WhiteBoxDetector()), track(video, WhiteBoxDetector()))


def test_images_come_in_natural_order_among_other_files(tmp_path):
    scene = walkers(12) + np.arange(12)[:, None, None] * (4, 0, 4, 0)
    for number, image in enumerate(render(scene), 1):
        cv2.imwrite(str(tmp_path / f"{number}.{'PNG' if number % 2 else 'png'}"), image)
    for stray in (".DS_Store", "._3.png", "notes.txt"):
        (tmp_path / stray).write_text("not an image")
    results = list(track(tmp_path, WhiteBoxDetector(), fps=10))
    assert_follows(results, scene)
    assert results[1].timestamp == 0.1


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotated_video_is_tracked_as_it_is_displayed(tmp_path, turns):
    scene = walkers(6)
    stored = [np.ascontiguousarray(np.rot90(image, -turns)) for image in render(scene)]
    video = write_video(tmp_path / "phone.mp4", stored, rotation=90 * turns)
    assert_follows(list(track(video, WhiteBoxDetector())), scene)


def test_uneven_timestamps_are_kept(tmp_path):
    times = [0, 0.04, 0.05, 0.2, 0.24, 0.5]
    video = write_video(tmp_path / "a.mkv", render(walkers(6)), Fraction(24000, 1001), times)
    assert [r.timestamp for r in track(video, WhiteBoxDetector())] == pytest.approx(times)


@pytest.mark.parametrize("frames", [1, 2, 20])
@pytest.mark.parametrize("stride", [1, 3])
def test_every_frame_gets_its_tracks_whatever_the_stride_and_length(tmp_path, frames, stride):
    scene = walkers(frames)
    results = list(track(write_sequence(tmp_path / "a", scene), detections="det", stride=stride))
    assert_follows(results, scene)
    detected = [r.frame_number for r in results if (r.detection_index >= 0).all()]
    assert detected == list(range(1, frames + 1, stride))


def test_look_ahead_drops_blips_and_fills_gaps(tmp_path):
    full = walkers(30)
    scene = [boxes[1:] if 15 <= frame < 17 else boxes for frame, boxes in enumerate(full)]
    scene[0] = np.vstack([scene[0], [560, 20, 600, 120]])
    sequence = write_sequence(tmp_path / "a", scene)
    assert_follows(list(track(sequence, detections="det", injection=False)), full)
    assert len(next(track(sequence, detections="det", look_ahead=0))) == 5


def test_look_ahead_keeps_an_id_however_long_its_track_is_doubted():
    box, one, zero = np.array([[0.0, 0, 9, 9]]), np.ones(1), np.zeros(1, int)
    seen = Tracks(np.array([7]), box, one, zero, zero, one)
    tracks = [seen] * 5 + [seen.select(np.zeros(1, bool))] * 500 + [seen] * 5
    frames = ((n, n / 10, ProvisionalTracks(t, t.ids > 0, {7})) for n, t in enumerate(tracks))
    results = look_ahead(frames, TrackerSettings())
    assert [result.ids.tolist() for _, result in results] == [[1]] * 5 + [[]] * 500 + [[1]] * 5


def test_no_look_ahead_gives_what_update_gives(tmp_path):
    random = np.random.default_rng(0)
    scene = [boxes[random.random(4) < 0.8] for boxes in walkers(60, noise=3)]
    sequence, tracker = write_sequence(tmp_path / "a", scene), Tracker(20, SIZE)
    rows = mot.read_boxes(sequence / "det/det.txt")
    online = [tracker.update(rows.at(f).boxes, rows.at(f).scores) for f in range(1, 61)]
    assert_same_tracks(track(sequence, detections="det", look_ahead=0), online, atol=1e-3)


def test_recorded_camera_motion_is_used(tmp_path):
    jumps = 120 * (np.arange(20) >= 10)
    sequence = write_sequence(tmp_path / "a", walkers(20) + jumps[:, None, None] * (1, 0, 1, 0))
    rows = (f"{frame},1,0,{120 * (frame == 11)},0,1,0\n" for frame in range(1, 21))
    (sequence / "camera.txt").write_text("".join(rows))
    for stride in (1, 3):
        *_, last = track(sequence, detections="det", stride=stride)
        assert last.ids.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_off_video_yields_its_frames_and_then_an_error(tmp_path, name):
    images = (np.roll(image, 37 * i, 0) for i, image in enumerate(render(walkers(60))))
    options = {"movflags": "+faststart"} if name == "a.mp4" else {}
    video = write_video(tmp_path / name, images, codec="mpeg4", options=options)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    results = []
    with pytest.raises(InputError, match="damaged") as caught:
        results.extend(track(video, WhiteBoxDetector()))
    assert 5 < len(results) < 60
    assert f"{len(results)} frames" in str(caught.value)


def test_frames_stream_and_an_abandoned_run_leaves_no_thread(tmp_path):
    seen = []

    class Counting(WhiteBoxDetector):
        def __call__(self, frame):
            seen.append(frame.number)
            return super().__call__(frame)

    video, threads = write_video(tmp_path / "a.mp4", render(walkers(60))), threading.active_count()
    results = track(video, Counting())
    next(results)
    results.close()
    assert len(seen) < 20
    assert threading.active_count() == threads


@pytest.mark.parametrize("count", range(6))
@pytest.mark.parametrize(
    "ahead", [lambda items: read_ahead(items, 4, 2), lambda items: map_ahead(int, items, 2, 3)]
)
def test_threads_hand_over_every_item_before_an_error(ahead, count):
    def items():
        yield from range(count)
        raise RuntimeError("broken")

    taken = []
    with pytest.raises(RuntimeError, match="broken"):
        taken.extend(ahead(items()))
    assert taken == list(range(count))


def test_an_error_in_the_detector_ends_the_run(tmp_path):
    class Failing(WhiteBoxDetector):
        def __call__(self, frame):
            raise RuntimeError("out of memory")

    with pytest.raises(RuntimeError, match="out of memory"):
        list(track(write_video(tmp_path / "a.mp4", render(walkers(5))), Failing()))
