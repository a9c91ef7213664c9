"""Tells a difference between variants from the noise between seeds."""

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


def margin_of_difference(scores: np.ndarray) -> float:
    """Half the confidence interval of the difference of two rows' means, from (rows, seeds).

    Seeds are blocks, as rows that share a model move together. The noise is pooled over the rows,
    since a few seeds say little about it. NaN where there is nothing to estimate it from.
    """
    rows, seeds = scores.shape
    if (freedom := (rows - 1) * (seeds - 1)) < 1:
        return np.nan
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    variance = (residuals**2).sum() / freedom
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(2 * variance / seeds))
