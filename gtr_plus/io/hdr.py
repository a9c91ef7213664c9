"""Converts HLG and PQ images (ITU-R BT.2100) to standard dynamic range in BT.709.

FFmpeg's scaler can do so too, but it builds a table for seconds per instance and clips highlights.
"""

from functools import cache

import cv2
import numpy as np

PQ, HLG = 16, 18  # FFmpeg's numbers for transfer characteristics
HDR_TRANSFERS = PQ, HLG
REFERENCE_WHITE_NITS = 203.0  # becomes SDR white, as in ITU-R BT.2408
PQ_PEAK_NITS = 10_000.0
HLG_PEAK_NITS = 1000.0
HLG_SYSTEM_GAMMA = 1.2
DISPLAY_GAMMA = 2.4
KNEE = 0.7  # of reference white; brighter values are compressed instead of clipped
MAX_LINEAR = 16.0  # of reference white
ENCODING_LEVELS = 4096
# Both are in BGR order.
BT_2020_LUMINANCE = np.array([[0.0593, 0.6780, 0.2627]])
BT_2020_TO_BT_709 = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]]
)


def convert_to_sdr(signal: np.ndarray, transfer: int, is_wide_gamut: bool) -> np.ndarray:
    """Tone-map one image.

    Args:
        signal: (height, width, 3) BGR in 16 bits, full range.
        transfer: `PQ` or `HLG`.
        is_wide_gamut: whether its primaries are those of BT.2020, and not of BT.709.

    Returns:
        (height, width, 3) BGR bytes.
    """
    linear = _build_decoding_table(transfer).take(signal)
    if transfer == HLG:  # from scene light to display light
        luminance = cv2.transform(linear, BT_2020_LUMINANCE).reshape(*linear.shape[:2], 1)
        linear *= HLG_PEAK_NITS / REFERENCE_WHITE_NITS * luminance ** (HLG_SYSTEM_GAMMA - 1)
    if is_wide_gamut:
        linear = cv2.transform(linear, BT_2020_TO_BT_709)
    # The square root spaces the table's levels closely enough in the shadows.
    levels = np.sqrt(linear.clip(0, MAX_LINEAR) / MAX_LINEAR) * (ENCODING_LEVELS - 1)
    return _build_encoding_table().take(levels.round().astype(np.uint16))


@cache
def _build_decoding_table(transfer: int) -> np.ndarray:
    """Map a 16-bit signal to light: relative to reference white for PQ, and up to 1 for HLG."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == HLG:
        logarithmic = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, logarithmic).astype(np.float32)
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    nits = PQ_PEAK_NITS * ratio ** (1 / 0.1593017578125)
    return (nits / REFERENCE_WHITE_NITS).astype(np.float32)


@cache
def _build_encoding_table() -> np.ndarray:
    linear = MAX_LINEAR * np.linspace(0, 1, ENCODING_LEVELS) ** 2
    excess = np.maximum(linear - KNEE, 0) / (1 - KNEE)
    compressed = np.minimum(linear, KNEE) + (1 - KNEE) * excess / (1 + excess)
    return (255 * compressed ** (1 / DISPLAY_GAMMA)).round().astype(np.uint8)
