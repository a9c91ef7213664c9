"""The config of a fine-tuning: the shipped recipe, sized to the footage."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode

from gtr_plus.checkpoint import SHIPPED_CONFIGS
from gtr_plus.checkpoint.reading import read_checkpoint_file
from gtr_plus.errors import InputError
from gtr_plus.training.config import load_config
from gtr_plus.training.finetune.sets import Sets
from gtr_plus.utils.checks import Range, check_value

CONFIG = SHIPPED_CONFIGS / "fine_tune.yaml"
USUAL_CROWD = 20  # objects a frame
MIN_FRAMES = 2  # of a batch


class Recipe:
    """Checks the user's choices at once, and is sized later, when the footage has been read."""

    def __init__(
        self, start: Path, iterations: int | None, seed: int | None, opts: Sequence[str]
    ) -> None:
        header = read_checkpoint_file(start)["gtr_plus"]
        if header["model"]["appearance_channels"]:
            raise InputError(f"{start} takes RoI features; train such a model with train_net.py")
        if own := [key for key in opts[::2] if key.startswith(("DATASETS", "MODEL.", "OUTPUT"))]:
            raise InputError(f"{own[0]} comes from this command's flags, not from --opts")
        changes = [*opts, "MODEL.WEIGHTS", repr(str(start))]
        if iterations is not None:
            changes += (
                "SOLVER.MAX_ITER",
                str(check_value("iterations", iterations, int, Range(1, 2**31 - 1))),
            )
        if seed is not None:
            changes += "SEED", str(check_value("seed", seed, int, Range(0, 2**31 - 1)))
        self.cfg, self.given = load_config(CONFIG, changes, header), changes[::2]

    def fitted_to(self, sets: Sets) -> CfgNode:
        """What the user has set stays."""
        (cfg := self.cfg.clone()).defrost()
        solver, loader = cfg.SOLVER, cfg.DATALOADER
        # With more than an iteration a frame, the model forgets more and gains nothing.
        if "SOLVER.MAX_ITER" not in self.given:
            solver.MAX_ITER = min(solver.MAX_ITER, sum(record.length for record in sets.training))
        solver.WARMUP_ITERS = min(solver.WARMUP_ITERS, solver.MAX_ITER // 2)
        # These count frames, but time and memory go by boxes.
        share = min(USUAL_CROWD / sets.objects_per_frame, 1)
        for node, key in (
            (solver, "IMS_PER_BATCH"),
            *((loader, key) for key in ("ROLLOUT_CLIPS", "ROLLOUT_FRAMES", "REPLAY_FRAMES")),
        ):
            if not any(given.endswith(key) for given in self.given):
                node[key] = max(round(share * node[key]), MIN_FRAMES)
        return cfg
