"""Distinguishes a cut to another scene from a fast pan and from a lighting change."""

import cv2
import numpy as np

MIN_CONTRAST = 4.0  # standard deviation in grey levels, below which a frame is never a cut
MIN_PAN_CORRELATION = 0.4
MIN_EDGE_AGREEMENT = 0.2  # of one scene under two illuminations; different scenes give about 0
MIN_EDGE_GRADIENT = 0.5  # grey levels per pixel at which an edge has half its weight
NOISE_GRADIENT_RATIO = 0.15  # of that gradient to the median absolute Laplacian, in noisy frames
MIN_EDGE_COVERAGE = 0.1  # mean edge weight, below which a dark frame shows no scene
MIN_BRIGHTNESS_RATIO = 2.0  # between the median grey levels of a lit and an unlit frame
BORDER_MARGIN = 8  # pixels next to a letterbox bar that its edge affects after filtering


def is_scene_cut(previous: np.ndarray, current: np.ndarray) -> bool:
    """Test whether two consecutive frames show different scenes.

    After a fast pan, the intensities correlate at some shift. After a lighting change, the edges
    keep their positions and orientations, or the darker frame has almost none.

    Args:
        previous: (height, width) grey bytes, about 320 pixels on the long side.
        current: the next frame, of the same shape.

    Returns:
        True if neither a pan nor a lighting change explains the difference.
    """
    if min(previous.std(), current.std()) < MIN_CONTRAST:
        return False
    return not (_is_pan(previous, current) or _is_lighting_change(previous, current))


def _is_pan(previous: np.ndarray, current: np.ndarray) -> bool:
    before = cv2.resize(previous, (64, 64), interpolation=cv2.INTER_AREA)
    after = cv2.resize(current, (64, 64), interpolation=cv2.INTER_AREA)
    correlations = cv2.matchTemplate(after, before[8:-8, 8:-8], cv2.TM_CCOEFF_NORMED)
    return bool(correlations.max() >= MIN_PAN_CORRELATION)


def _is_lighting_change(previous: np.ndarray, current: np.ndarray) -> bool:
    region = _find_content_region(np.maximum(previous, current))
    darker, brighter = sorted((previous[region], current[region]), key=lambda grey: np.median(grey))
    dark_edges = _compute_edge_orientations(darker)
    is_unlit = np.median(brighter) > MIN_BRIGHTNESS_RATIO * np.median(darker)
    if is_unlit and np.abs(dark_edges).mean() < MIN_EDGE_COVERAGE:
        return True
    bright_edges = _compute_edge_orientations(brighter)
    # A covariance, since horizontal and vertical edges predominate in any two scenes.
    covariance = np.vdot(dark_edges, bright_edges - bright_edges.mean()).real
    return bool(covariance > MIN_EDGE_AGREEMENT * np.abs(dark_edges * bright_edges).sum())


def _find_content_region(grey: np.ndarray) -> tuple[slice, ...]:
    """Return the rows and columns inside any letterbox bars, whose edges persist across a cut."""
    region = []
    for axis in (1, 0):
        indices = np.flatnonzero(grey.std(axis) >= MIN_CONTRAST)
        if len(indices) > 4 * BORDER_MARGIN:
            region.append(slice(indices[0] + BORDER_MARGIN, indices[-1] + 1 - BORDER_MARGIN))
        else:
            region.append(slice(None))
    return tuple(region)


def _compute_edge_orientations(grey: np.ndarray) -> np.ndarray:
    """Return a complex image: the phase is twice the gradient's angle, and the modulus is a weight.

    Doubling the angle ignores an edge's polarity, which infrared may reverse. The band-pass filter
    removes sensor noise and the gradient of the illumination.
    """
    image = grey.astype(np.float32)
    detail = cv2.GaussianBlur(image, (0, 0), 1.0) - cv2.GaussianBlur(image, (0, 0), 4.0)
    gradient_x = cv2.Sobel(detail, cv2.CV_32F, 1, 0, scale=1 / 8)
    gradient_y = cv2.Sobel(detail, cv2.CV_32F, 0, 1, scale=1 / 8)
    noise = float(np.median(np.abs(cv2.Laplacian(image, cv2.CV_32F))))
    threshold = max(MIN_EDGE_GRADIENT, NOISE_GRADIENT_RATIO * noise)
    squared = (gradient_x + 1j * gradient_y) ** 2
    magnitude = np.abs(squared)
    return squared * magnitude / (magnitude**2 + threshold**4)
