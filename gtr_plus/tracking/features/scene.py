"""Describes the scene to the model. Every candidate and track carries a copy."""

import math

import numpy as np

from gtr_plus.modeling.schema import SCENE, SCENE_WIDTH
from gtr_plus.tracking.encoding import flag, signed_log, write
from gtr_plus.tracking.state.scene import MEANS, scene_mean
from gtr_plus.utils.jit import jit


@jit
def describe_scene(
    scene: np.ndarray,
    step_seconds: float,
    camera_known: bool,
    size_known: bool,
    points: bool,
    empty_frame: bool,
) -> np.ndarray:
    """(SCENE_WIDTH,). `step_seconds` is the time since the previous frame."""
    out = np.empty(SCENE_WIDTH, np.float32)
    write(
        out, SCENE.scores, _shares(scene, (MEANS.any_score, MEANS.top_score, MEANS.tracked_score))
    )
    write(out, SCENE.match_rates, _shares(scene, (MEANS.tracked_share, MEANS.matched_share)))
    write(out, SCENE.motion_errors, _motion_errors(scene))
    write(out, SCENE.youth, (2 / (1 + scene[MEANS.top_score].weight / 4),))
    write(out, SCENE.frame_interval, (math.log(min(max(step_seconds, 1 / 60), 0.5) * 15),))
    write(out, SCENE.known, (flag(camera_known), flag(size_known)))
    write(out, SCENE.returns, _returns(scene))
    write(out, SCENE.weak_share, (3 * scene_mean(scene, MEANS.weak_share) - 0.6,))
    write(out, SCENE.tracked_occlusion, (6 * scene_mean(scene, MEANS.tracked_occlusion) - 0.6,))
    write(out, SCENE.long_interval, (math.log(min(max(2 * step_seconds, 1.0), 4.0)),))
    write(out, SCENE.points, (2 * flag(points),))
    write(out, SCENE.sparsity, (2 * scene_mean(scene, MEANS.empty_frames), flag(empty_frame)))
    write(out, SCENE.turnover, (math.log(0.4 + 200 * scene_mean(scene, MEANS.turnover)),))
    write(out, SCENE.fast_fraction, (math.log(0.5 + 20 * scene_mean(scene, MEANS.fast_fraction)),))
    flickers = scene[MEANS.flickers]
    write(
        out, SCENE.flickers, (3 * (flickers.total - flickers.weight / 2) / (flickers.weight + 2),)
    )
    return out


@jit
def _returns(scene: np.ndarray) -> tuple[float, float, float]:
    """Each mean is drawn towards a half while it has few samples."""
    returned, overlap = scene[MEANS.returned], scene[MEANS.return_overlap]
    return (
        3 * (returned.total - returned.weight / 2) / (returned.weight + 2),
        math.log(1 + returned.weight) / 2,
        4 * (overlap.total - overlap.weight / 2) / (overlap.weight + 2),
    )


@jit
def _shares(scene: np.ndarray, means: tuple[int, ...]) -> list[float]:
    return [4 * (scene_mean(scene, mean) - 0.7) for mean in means]


@jit
def _motion_errors(scene: np.ndarray) -> list[float]:
    filters = MEANS.low_noise_error, MEANS.high_noise_error
    means = *filters, MEANS.line_fit_error, MEANS.step, MEANS.size_error
    return [4 * (signed_log(scene_mean(scene, mean)) - 0.4) for mean in means]
