"""One check of settings and options, for every entry point."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gtr_plus.errors import InputError


class Range(NamedTuple):
    low: float
    high: float = math.inf
    excludes_low: bool = False

    def admits(self, value: float) -> bool:
        return (self.low < value if self.excludes_low else self.low <= value) and value <= self.high

    def __str__(self) -> str:
        if self.excludes_low:
            return f"above {self.low:g}" + f" and at most {self.high:.10g}" * (self.high < math.inf)
        return (
            f"from {self.low:g} to {self.high:.10g}"
            if self.high < math.inf
            else f"of {self.low:g} or more"
        )


UNIT, NOT_NEGATIVE, POSITIVE = Range(0, 1), Range(0), Range(0, excludes_low=True)
FRAME_RATE = Range(0, 1e6, excludes_low=True)
_KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool | np.bool_, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
}


def check_value(name: str, value: Any, kind: type, allowed: Range | Collection[str] = ()) -> Any:
    """Return `value` as a plain bool, int, float or str, or raise `InputError`.

    Args:
        name: for the message.
        kind: one of those four types.
        allowed: a range of numbers, or the choices of text. Empty allows any.
    """
    accepted, wanted = _KINDS[kind]
    good = isinstance(value, accepted) and (kind is bool or not isinstance(value, bool))
    good |= kind is bool and isinstance(value, Integral) and value in (0, 1)
    if isinstance(allowed, Range):
        good, wanted = good and allowed.admits(value), f"{wanted} {allowed}"
    elif allowed:
        good, wanted = good and value in allowed, f"one of {', '.join(allowed)}"
    if not good:
        raise InputError(f"{name} must be {wanted}, not {value!r}")
    return kind(value)


def check_names(given: Iterable[str], known: Collection[str], synonyms: dict[str, str]) -> None:
    """Refuse an unknown setting, and name the nearest known one."""
    for name in given:
        if name not in known:
            (nearest,) = get_close_matches(name.lower(), [*known, *synonyms], 1, cutoff=0)
            advice = f"the nearest is {synonyms.get(nearest, nearest)}"
            raise InputError(f"there is no setting {name}; {advice}")
