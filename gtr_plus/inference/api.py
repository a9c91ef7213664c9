"""Tracking a source from Python."""

from collections.abc import Sequence
from typing import Any

from gtr_plus.counting.regions import Coordinates, Regions
from gtr_plus.detectors.registry import DetectorOption
from gtr_plus.inference.loading import ModelOptions, load_models
from gtr_plus.inference.pipeline import PathName, Results, check_options, track_source
from gtr_plus.inference.stride import StrideOption
from gtr_plus.io.formats.headings import ColumnsOption, parse_columns
from gtr_plus.io.sources.addresses import SourceName
from gtr_plus.io.sources.opening import open_source, read_span
from gtr_plus.utils.checks import check_value


def track(
    source: SourceName,
    detector: DetectorOption = None,
    *,
    detections: PathName | None = None,
    columns: ColumnsOption = None,
    classes: Sequence[str | int] | str | int | None = None,
    image_size: int | None = None,
    device: str | int | None = None,
    precision: str = "auto",
    tiles: int = 1,
    ignore: Sequence[Coordinates] | None = None,
    anchor: str = "bottom",
    start: float | None = None,
    end: float | None = None,
    stride: StrideOption = 1,
    offline: bool = False,
    fps: float | None = None,
    reconnect: float | None = None,
    weights: PathName | None = None,
    **settings: Any,
) -> Results:
    """Track a video, a folder, a camera (by its index) or a URL.

    Args:
        source: its path, its index or its URL.
        detector: whatever `load_detector` takes, such as a file of Ultralytics', a loaded `YOLO`
            or a function of an image; a Detectron2 config; or a `Detector`. By default, YOLOv8n.
        detections: saved ones, or their name in the sequence's det/, in place of a detector.
        columns: the heading of each field of a detection file whose headings are not known, as
            in {"frame": "t", "x1": "left"} or "frame=t,x1=left". An empty heading means none.
        classes: those to track, by name or number. By default, all.
        image_size: the long side that the detector sees. By default, its own.
        device: the detector's. By default, CUDA where there is one.
        precision: the detector's: "auto", "fp32", "fp16" on CUDA, or "int8" for YOLO on a CPU.
        tiles: also detect on so many by so many overlapping parts of each frame.
        ignore: polygons, each x1, y1, x2, y2, x3, y3 and so on. A detection whose anchor is in
            one is dropped.
        anchor: the point of a box that regions test: "bottom" for the middle of its bottom edge,
            or "center" for overhead cameras.
        start: the second to begin at. Frame numbers and timestamps stay those of the source.
        end: the second to stop before.
        stride: detect on every so many frames, and interpolate between them. "auto" skips
            frames while the tracks are steady, or nothing moves.
        offline: read the whole source first, then give joined and filled tracks.
        fps: the rate of a folder of images. By default, 30.
        reconnect: the seconds for which a lost camera or stream is tried again. By default, 60.
        weights: a GTR+ checkpoint, or "open". By default, the shipped one.
        **settings: fields of `TrackerSettings`. `conf` is the detector score that a track must
            have reached before it is reported. `look_ahead=0` gives `Tracker.update`'s output.

    Yields:
        A `FrameResult` for each frame, in order. Close the generator to let go of a camera.

    Raises:
        InputError: at once for a bad argument; for a damaged or lost source, after all its frames.
    """
    regions = Regions.from_coordinates(ignore=ignore, anchor=anchor)
    opened = open_source(source, fps, reconnect, read_span(start, end))
    check_options(
        opened, detections, stride, check_value("offline", offline, bool), settings, regions
    )
    detection = detector, detections, classes, image_size, device
    options = ModelOptions(
        *detection,
        weights,
        settings,
        precision=precision,
        tiles=tiles,
        columns=parse_columns(columns),
        stride=stride,
    )
    checkpoint, detector_for = load_models(options)
    return track_source(
        opened, detector_for(opened), checkpoint, stride, offline=offline, regions=regions
    )
