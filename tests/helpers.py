"""Made-up scenes, sequences and videos."""

import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from gtr_plus.checkpoint import Checkpoint, load_checkpoint
from gtr_plus.cli import main
from gtr_plus.detectors import Detector, DetectorOutput
from gtr_plus.tracking.boxes import pairwise_iou

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
SIZE = (640, 360)


def walkers(frames=40, count=4, seed=0, noise=0.5):
    """(frames, count, 4): boxes that walk side by side."""
    random = np.random.default_rng(seed)
    start = np.stack([60 + 120.0 * np.arange(count), random.uniform(80, 160, count)], 1)
    corners = start + np.arange(frames)[:, None, None] * random.uniform(0.5, 1.5, (count, 2)) * (
        1,
        0.2,
    )
    boxes = np.concatenate([corners, corners + np.array([40, 100])], 2)
    return boxes + random.normal(0, noise, boxes.shape)


def run(tracker, scene, score=0.9):
    return [tracker.update(boxes, np.full(len(boxes), score)) for boxes in scene]


def assert_same_tracks(first, second, atol=0.0):
    for a, b in zip(first, second, strict=True):
        assert a.ids.tolist() == b.ids.tolist()
        np.testing.assert_allclose(a.boxes, b.boxes, atol=atol, rtol=0)


def assert_close_detections(found, expected, min_iou, score_error=0.04):
    strong = expected.scores > 0.5
    overlaps = pairwise_iou(expected.boxes[strong], found.boxes)
    assert strong.sum() >= 3
    assert overlaps.max(1).min() > min_iou
    np.testing.assert_allclose(
        found.scores[overlaps.argmax(1)], expected.scores[strong], atol=score_error
    )


def write_sequence(folder, scene, fps=20):
    """A sequence folder with ground truth and detections, and no frames."""
    for part in ("gt", "det"):
        (folder / part).mkdir(parents=True)
    (folder / "seqinfo.ini").write_text(
        f"[Sequence]\nname={folder.name}\nframeRate={fps}\nseqLength={len(scene)}\n"
        f"imWidth={SIZE[0]}\nimHeight={SIZE[1]}\n"
    )
    rows = [
        (frame, index + 1, f"{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f}")
        for frame, boxes in enumerate(scene, 1)
        for index, (x1, y1, x2, y2) in enumerate(boxes)
    ]
    (folder / "gt/gt.txt").write_text("".join(f"{f},{i},{box},1,1,1\n" for f, i, box in rows))
    (folder / "det/det.txt").write_text(
        "".join(f"{f},-1,{box},0.9,-1,-1,-1\n" for f, _, box in rows)
    )
    return folder


def texture(size=SIZE, seed=0):
    coarse = np.random.default_rng(seed).integers(
        0, 160, (size[1] // 10, size[0] // 10, 3), np.uint8
    )
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC).clip(0, 170)


def render(scene, size=SIZE):
    """White boxes on a still background."""
    for boxes in scene:
        image = texture(size)
        for box in np.round(boxes).astype(int).tolist():
            cv2.rectangle(image, box[:2], box[2:], (255, 255, 255), cv2.FILLED)
        yield image


def write_video(
    path, images, fps=20, times=None, codec="libx264", rotation=0, options=None, pixels=None
):
    images, base = list(images), Fraction(1, 1000) if times is not None else 1 / Fraction(fps)
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, Fraction(fps))
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt = pixels or ("yuv444p" if context.width % 2 else "yuv420p")
        context.time_base = base
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            picture = av.VideoFrame.from_ndarray(image, "bgr24")
            picture.pts = index if times is None else round(1000 * times[index])
            picture.time_base = base
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


class WhiteBoxDetector(Detector):
    """Finds what `render` drew."""

    def __call__(self, frame):
        white = (frame.image().min(2) > 215).astype(np.uint8)
        stats = cv2.connectedComponentsWithStats(white)[2][1:]
        stats = stats[stats[:, 4] > 100].astype(float)
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        return DetectorOutput(boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes), int))


def command(*arguments):
    return main(["track", *map(str, arguments)])


def python(*arguments, check=True, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, **options
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def last_figures(done):
    """Those of the last evaluation that train_net.py printed."""
    return [float(cell) for cell in done.stdout.rsplit("copypaste: ", 1)[1].split()[0].split(",")]


def trainable_checkpoint():
    """The shipped one, with its model in PyTorch."""
    shipped = load_checkpoint()
    return Checkpoint(shipped.model.network, shipped.settings)


def saved_yolo(path, kind="DetectionModel", family="yolov8n", changes=None, extras=None, **options):
    """With random weights."""
    import torch

    from gtr_plus.detectors.yolo.library import import_ultralytics

    torch.manual_seed(0)
    model = getattr(import_ultralytics().nn.tasks, kind)(
        f"{family}.yaml", nc=3, verbose=False, **options
    )
    vars(model).update(changes or {})
    torch.save({"model": model, **(extras or {})}, path)
    return path


def ultralytics_results(*arguments, **fields):
    from gtr_plus.detectors.yolo.library import import_ultralytics

    import_ultralytics()
    from ultralytics.engine.results import Results

    return Results(*arguments, **fields)
