"""Loads the model and the detector that the options name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, NamedTuple

from gtr_plus.checkpoint import Checkpoint, load_checkpoint
from gtr_plus.detectors import Detector, FileDetector, load_detector
from gtr_plus.detectors.devices import choose_device
from gtr_plus.detectors.registry import IMAGE_SIZES, DetectorOption, detector_kind
from gtr_plus.detectors.tiles import TiledDetector
from gtr_plus.errors import InputError
from gtr_plus.inference.pipeline import PathName
from gtr_plus.inference.stride import StrideOption
from gtr_plus.io.sources.opening import Source
from gtr_plus.settings import USUAL_CONF, TrackerSettings
from gtr_plus.utils.checks import Range, check_value
from gtr_plus.utils.hashing import fingerprint

TILES = Range(1, 8)


@dataclass(frozen=True)
class ModelOptions:
    """Those of `track`'s arguments that choose the detector and the model.

    `config_file`, `opts` and `plugins` build the model through Detectron2.
    """

    detector: DetectorOption = None
    detections: PathName | None = None
    classes: Sequence[str | int] | str | int | None = None
    image_size: int | None = None
    device: str | int | None = None
    weights: PathName | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    config_file: str | None = None
    opts: Sequence[str] = ()
    plugins: Sequence[str] = ()
    precision: str = "auto"
    tiles: int = 1
    columns: Mapping[str, str] = field(default_factory=dict)
    stride: StrideOption = 1  # it gives the frames of labels that were saved with a stride


class Models(NamedTuple):
    checkpoint: Checkpoint
    detector_for: Callable[[Source], Detector]  # a network is loaded once; files in their turn


def load_models(options: ModelOptions) -> Models:
    tiles = check_value("tiles", options.tiles, int, TILES)
    if tiles > 1 and options.detections is not None:
        raise InputError("tiles need a detector, not detections from files")
    if options.columns and options.detections is None:
        raise InputError("columns names the headings of a detection file, so it needs detections")
    checkpoint, detector_for = models = _load_untiled(options)
    return (
        Models(checkpoint, lambda s: TiledDetector(detector_for(s), tiles)) if tiles > 1 else models
    )


def _load_untiled(options: ModelOptions) -> Models:
    TrackerSettings().changed(**options.settings)  # a bad one should not wait for a detector
    if options.image_size is not None:
        check_value("image_size", options.image_size, int, IMAGE_SIZES)
    detector_is_config = (
        isinstance(options.detector, str | PathLike)
        and detector_kind(options.detector) == "detectron2"
    )
    if not (options.config_file or options.opts or options.plugins or detector_is_config):
        checkpoint = load_checkpoint(options.weights).with_settings(**options.settings)
        needs_features = checkpoint.model.settings.appearance_channels
        if not needs_features or isinstance(options.detector, Detector):
            detector_for, loaded = _prepare_detector(options)
            return Models(_apply_default_conf(checkpoint, loaded, options), detector_for)
    return _load_through_detectron2(options)


def _apply_default_conf(
    checkpoint: Checkpoint, detector: Detector | None, options: ModelOptions
) -> Checkpoint:
    """Use the detector's `default_conf`, unless the caller or the checkpoint sets `conf`."""
    is_set = "conf" in options.settings or checkpoint.settings.conf != USUAL_CONF
    if is_set or detector is None or detector.default_conf is None:
        return checkpoint
    return checkpoint.with_settings(conf=detector.default_conf)


def _prepare_detector(
    options: ModelOptions,
) -> tuple[Callable[[Source], Detector], Detector | None]:
    """Return `Models.detector_for`, and the loaded detector, which is None for files."""
    detector, detections = options.detector, options.detections
    tuned = options.classes is not None or options.image_size is not None
    tuned |= options.device not in (None, "cpu") or options.precision != "auto"
    if detections is not None:
        if detector is not None or tuned:
            raise InputError(
                "with detections from files, give no detector, classes, size, device or precision"
            )
        stride = 1 if options.stride == "auto" else options.stride
        return (lambda source: FileDetector.open(source, detections, options.columns, stride)), None
    choices = options.classes, options.image_size, options.device
    loaded = load_detector(detector, *choices, precision=options.precision)
    return (lambda _: loaded), loaded


def _load_through_detectron2(options: ModelOptions) -> Models:
    from gtr_plus.training import load_model, load_plugins  # or an error that says how to get it

    if options.precision != "auto" or not isinstance(options.detector, str | PathLike | None):
        raise InputError("a model that Detectron2 builds takes a detector's name, and no precision")
    load_plugins(options.plugins)
    classes = [options.classes] if isinstance(options.classes, str | int) else options.classes
    keys = {
        "MODEL.DETECTOR.NAME": ""
        if options.detections
        else options.detector and str(options.detector),
        "MODEL.DETECTOR.CLASSES": classes and list(classes),
        "MODEL.DETECTOR.IMAGE_SIZE": options.image_size and int(options.image_size),
        "MODEL.DEVICE": None if options.device is None else str(choose_device(options.device)),
    }
    changes = [part for key, v in keys.items() if v is not None for part in (key, repr(v))]
    model = load_model(options.weights, options.config_file, [*options.opts, *changes])
    perception, files = model.perception, None
    own = perception.detector_cfg.dump() if perception.detector else None
    networks = fingerprint(perception, perception.cfg.dump(), own)
    if options.detections:
        # A backbone takes the size and the device.
        unplaced = replace(options, image_size=None, device=None)
        files = _prepare_detector(unplaced if perception.source else options)[0]
    external = None if files or perception.detector else perception.external
    external_identity = external and external.identity

    def detector_for(source: Source) -> Detector:
        boxes = files(source) if files else None
        detector = perception.open(boxes)
        detector.identity = fingerprint(networks, external_identity, boxes and boxes.identity)
        return detector

    checkpoint = model.checkpoint.with_settings(**options.settings)
    if "TRACKER.CONF" not in options.opts:
        checkpoint = _apply_default_conf(checkpoint, external, options)
    return Models(checkpoint, detector_for)
