"""Scores a model on held-out frames, trains it, scores it again, and keeps the better one."""

import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.engine.hooks import CallbackHook
from detectron2.utils.env import seed_all_rng
from tqdm import tqdm

from gtr_plus.checkpoint.reading import find_checkpoint
from gtr_plus.errors import InputError
from gtr_plus.inference.loading import ModelOptions
from gtr_plus.inference.pipeline import PathName
from gtr_plus.training.checkpoints import MODEL_FILE, Checkpointer
from gtr_plus.training.data.records import Record, records_fingerprint
from gtr_plus.training.finetune.recipe import Recipe
from gtr_plus.training.finetune.sets import Sets, prepare_own_sets
from gtr_plus.training.trainer import Trainer
from gtr_plus.utils.atomic import partial_file
from gtr_plus.utils.hashing import code_fingerprint, fingerprint

MIN_REPORTING_GAIN = 1.0  # HOTA; a smaller one may be noise


@dataclass(frozen=True)
class FineTuning:
    """What `fine_tune` gave."""

    weights: Path
    """The trained checkpoint if it `improved`, or else a copy of the first."""
    improved: bool
    before: dict[str, float]
    """HOTA and the other figures on the held-out frames, as is `after`."""
    after: dict[str, float]
    """Empty if the loss diverged."""
    classes: list[str]
    """The detector's classes to track. Empty where detections came from files."""


def fine_tune(
    data: PathName,
    output: PathName = "output/trained",
    *,
    weights: PathName | None = None,
    detections: str | None = None,
    detector: PathName | None = None,
    classes: Sequence[str | int] | None = None,
    image_size: int | None = None,
    device: str | int | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    opts: Sequence[str] = (),
) -> FineTuning:
    """Train the tracker on labelled footage, as `gtr-plus train` does. It needs Detectron2.

    The last quarter of each sequence is held out, to judge the result. `detector`, `image_size`
    and `device` are as for `track`.

    Args:
        data: a sequence with gt/gt.txt, or a folder of them.
        output: the folder for gtr_plus.pth, which must not be there yet.
        weights: the checkpoint to start from, or "open". By default, the shipped one.
        detections: use each sequence's det/NAME.txt. By default, det/det.txt where there is one.
        classes: the detector's classes to use. By default, those that match the labelled boxes.
        iterations: by default, one for each training frame, up to 2,000.
        seed: of training's random choices.
        opts: other changes to the config, as KEY, VALUE, KEY, VALUE.
    """
    start, product = Path(find_checkpoint(weights or None)), Path(output) / MODEL_FILE
    if product.exists():
        raise InputError(f"{product} is there already; choose another --output")
    recipe = Recipe(start, iterations, seed, opts)
    sets = prepare_own_sets(
        Path(data), ModelOptions(detector, detections, classes, image_size, device)
    )
    _describe(sets)
    cfg = recipe.fitted_to(sets)

    # An interrupted run goes on only with the same code, config, data and first weights.
    content = sets, records_fingerprint(sets.training)
    key = fingerprint(code_fingerprint(), cfg.dump(), *content, start.read_bytes())
    work = Path(output) / f"training-{key[:8]}"
    training = _register(f"own-{key}", sets.training)
    held_out = _register(f"held-out-{key}", sets.held_out)
    with _logging_to(work / "log.txt"):
        before = _score(_with(cfg, work / "before", test=held_out), start)
        trained = _train(_with(cfg, work, train=training))
        after: dict[str, float] = {}
        if trained:
            trained, after = _select_reporting(_with(cfg, work / "after", test=held_out), trained)

    improved = after.get("HOTA", 0) > before["HOTA"]
    with partial_file(product) as draft:
        shutil.copyfile(trained if trained and improved else start, draft)
    return FineTuning(product, improved, before, after, sets.classes)


def _describe(sets: Sets) -> None:
    trained = sum(record.length for record in sets.training)
    held = sum(record.length - record.warm_up for record in sets.held_out)
    classes = f" as {', '.join(sets.classes)}" if sets.classes else ""
    print(
        f"{trained} frames to train on, and {held} held out; "
        f"{sets.recall:.0%} of the labelled boxes are detected{classes}",
        file=sys.stderr,
    )


def _register(name: str, records: Sequence[Record]) -> str:
    if name not in DatasetCatalog:
        DatasetCatalog.register(name, lambda: records)
        MetadataCatalog.get(name).set(evaluator_type="mot")
    return name


def _with(cfg: CfgNode, folder: Path, train: str = "", test: str = "") -> CfgNode:
    folder.mkdir(parents=True, exist_ok=True)
    cfg = cfg.clone()
    cfg.OUTPUT_DIR = str(folder)
    cfg.DATASETS.TRAIN = (train, *cfg.DATASETS.TRAIN) if train else ()
    cfg.DATASETS.TEST = (test,) if test else ()
    cfg.freeze()
    return cfg


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Detectron2's `setup_logger` would also fill the screen."""
    path.parent.mkdir(parents=True, exist_ok=True)
    logger = logging.getLogger("detectron2")
    with closing(logging.FileHandler(path, encoding="utf-8")) as handler:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)


def _score(cfg: CfgNode, weights: Path) -> dict[str, float]:
    model = Trainer.build_model(cfg)
    Checkpointer(model).load(str(weights))
    return Trainer.test(cfg, model)["tracking"]


def _select_reporting(cfg: CfgNode, weights: Path) -> tuple[Path, dict[str, float]]:
    """Return `weights` and its figures, or a copy with `trusted_score` off if that scores higher.

    The user's labels may show that confident boxes are false, which only the model can learn.
    """
    model = Trainer.build_model(cfg)
    checkpointer = Checkpointer(model)
    checkpointer.load(str(weights))
    figures = Trainer.test(cfg, model)["tracking"]
    model.settings = model.settings.changed(trusted_score=0.0)
    learned_figures = Trainer.test(cfg, model)["tracking"]
    if learned_figures["HOTA"] < figures["HOTA"] + MIN_REPORTING_GAIN:
        return weights, figures
    checkpointer.save_model(path := Path(cfg.OUTPUT_DIR) / MODEL_FILE)
    return path, learned_figures


def _train(cfg: CfgNode) -> Path | None:
    """None if the loss diverges."""
    if not (weights := Path(cfg.OUTPUT_DIR) / MODEL_FILE).exists():
        seed_all_rng(cfg.SEED)
        trainer = Trainer(cfg)
        trainer.resume_or_load(resume=True)
        span = {"total": trainer.max_iter, "initial": trainer.start_iter}
        with tqdm(desc="training", disable=None, **span) as bar:
            trainer.register_hooks([CallbackHook(after_step=lambda _: bar.update())])
            try:
                trainer.train()
            except FloatingPointError:
                bar.write("the loss diverged", sys.stderr)
                return None
    return weights
