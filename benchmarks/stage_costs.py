"""Times `track`, or each of its stages alone, on the people in one video."""

import argparse
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
from measure import show

from gtr_plus import Tracker, track
from gtr_plus.checkpoint import load_checkpoint
from gtr_plus.detectors import Detector, load_detector
from gtr_plus.inference.stages import CameraFollower, FramePacket, associate
from gtr_plus.inference.stride import Stride
from gtr_plus.inference.writing import warm_up_tracker
from gtr_plus.io.formats.writers import format_rows
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import Source, open_source
from gtr_plus.io.video import VideoWriter
from gtr_plus.io.visualization import Annotator
from gtr_plus.tracking.postprocess.lookahead import look_ahead

FRAMES = 96


@contextmanager
def stage(label: str) -> Iterator[None]:
    wall, processor = time.perf_counter(), time.process_time()
    yield
    spent = time.perf_counter() - wall, time.process_time() - processor
    show(label, "".join(f"{1e3 * seconds / FRAMES:9.2f}" for seconds in spent))


def full_image(frame: Frame) -> np.ndarray:
    """The frame does not keep it, since filling new memory would be timed too."""
    return Frame(frame.number, frame.timestamp, frame.size, frame.picture).image()


def time_stages(source: Source, detector: Detector) -> None:
    tracker, size = Tracker(source.fps, source.size), detector.batch_size
    show("ms a frame, each stage alone", f"{'clock':>9}{'CPU':>9}")
    with stage("decoding"):
        deque(islice(source.frames(), FRAMES), maxlen=0)
    frames = list(islice(source.frames(), FRAMES))
    with stage("scaling, colour and detection"):
        batches = (frames[start : start + size] for start in range(0, FRAMES, size))
        found = [boxes for batch in batches for boxes in detector.detect_batch(batch)]
        seen = [
            FramePacket(f, False, d, f.image(f.preview_size))
            for f, d in zip(frames, found, strict=True)
        ]
    with stage("camera motion"):
        CameraFollower({}, tracker.settings)(seen)
    with stage("association"):
        online = list(associate(seen, tracker, Stride(1)))
    with stage("look-ahead and rows"):
        results = list(look_ahead(online, tracker.settings))
        for item, tracks in results:
            format_rows(item.frame.number, tracks)
    with stage("full-size colour and drawing"):
        annotator = Annotator(source.size, detector.names)
        for item, tracks in results:
            annotator.draw(full_image(item.frame), tracks, item.frame.timestamp, item.camera.motion)
    with (
        tempfile.TemporaryDirectory() as folder,
        stage("full-size colour and encoding"),
        closing(VideoWriter(Path(folder) / "video.mp4", source.size, source.fps)) as writer,
    ):
        for frame in frames:
            writer.write(full_image(frame), frame.timestamp)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("stages", "track"))
    parser.add_argument("weights")
    parser.add_argument("video")
    parser.add_argument("--device")
    parser.add_argument("--image-size", type=int)
    args = parser.parse_args()
    source = open_source(args.video)
    detector = load_detector(args.weights, ["person"], args.image_size, args.device)
    detector.warm_up(source.size)
    warm_up_tracker(load_checkpoint())
    if args.what == "stages":
        time_stages(source, detector)
    else:
        start = time.perf_counter()
        print(
            f"{sum(1 for _ in track(args.video, detector)) / (time.perf_counter() - start):.1f} fps"
        )


if __name__ == "__main__":
    main()
