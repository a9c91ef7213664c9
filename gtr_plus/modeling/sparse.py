"""Sums and softmaxes over the rows that share a group, such as the pairs of one track."""

from torch import Tensor

LOGIT_LIMIT = 40.0  # keeps exp() finite in single precision


def group_sum(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """(P, ...) -> (groups, ...)"""
    return values.new_zeros((groups, *values.shape[1:])).index_add_(0, group, values)


def null_softmax(logits: Tensor, group: Tensor, groups: int) -> Tensor:
    """Softmax within each group, with one more option of logit 0, "none of these" (Eq. 4.1)."""
    odds = logits.clamp(max=LOGIT_LIMIT).exp()
    return odds / (1 + group_sum(odds, group, groups)).index_select(0, group)
