"""Lays out a study's tables in Markdown."""

import re
from collections.abc import Sequence

import numpy as np
from tabulate import tabulate

from gtr_plus.training.ablation.noise import margin_of_difference
from gtr_plus.training.ablation.plan import Variant
from gtr_plus.training.ablation.scores import HEADLINES, Line

LEGEND = (
    "Cells are HOTA (track mAP50 on TAO): the mean ± the standard deviation over the seeds. "
    "*Change* is in the mean over the sets, against the first row, ± its 95% interval. "
    "A cell in **bold** differs from the first row by more than noise. "
    "*Thesis* is as reported there, on other data."
)


def compare(lines: Sequence[Line]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores (lines, seeds, columns), changes (lines, columns) and margins (columns).

    The columns are the sets, and then their mean.
    """
    scores = np.stack([line.scores for line in lines])
    scores = np.concatenate([scores, scores.mean(2, keepdims=True)], 2)
    margins = np.array([margin_of_difference(column) for column in scores.transpose(2, 0, 1)])
    return scores, (scores - scores[0]).mean(1), margins


def comparison_table(variants: Sequence[Variant], lines: Sequence[Line]) -> str:
    """For rows that were scored on the same sets."""
    scores, changes, margins = compare(lines)
    rows = []
    for index, (variant, line) in enumerate(zip(variants, lines, strict=True)):
        change, margin = changes[index, -1], margins[-1]
        cells = [spread(column) for column in scores[index, :, :-1].T]
        cells.append(f"{change:+.2f}" + ("" if np.isnan(margin) else f" ± {margin:.2f}"))
        clear = np.abs(changes[index]) > margins
        *sets, verdict = (f"**{c}**" if bold else c for c, bold in zip(cells, clear, strict=True))
        varied = "retrained" if variant.retrained else "at test time"
        rows.append(
            {"Variant": as_text(line.name), "Varied": varied if index else ""}
            | dict(zip(map(as_text, line.sets), sets, strict=True))
            | {"Mean": spread(scores[index, :, -1]) if len(sets) > 1 else ""}
            | {"Change": verdict if index else ""}
            | {"ID switches": spread(line.values("IDSW").sum(1), 0)}
            | {"Thesis": str(variant.row.reported or "")}
        )
    return _markdown(rows)


def listing_table(lines: Sequence[Line], heading: str) -> str:
    """For rows that were scored on different sequences, so that no change is worked out."""
    return _markdown(
        [
            {heading: as_text(line.name), "Sequences": spread(line.values("Sequences")[:1, 0], 0)}
            | {"HOTA": spread(line.values(*HEADLINES).mean(1))}
            | {name: spread(line.values(name).mean(1)) for name in ("DetA", "AssA", "MOTA")}
            | {"ID switches": spread(line.values("IDSW").sum(1), 0)}
            for line in lines
        ]
    )


def spread(values: np.ndarray, digits: int = 1) -> str:
    if np.isnan(values).any():
        return ""
    deviation = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{deviation}"


def as_text(name: str) -> str:
    return re.sub(r"([\\`*|<\[&]|\b_|_\b)", r"\\\1", " ".join(name.split()))


def _markdown(rows: list[dict[str, str]]) -> str:
    used = [key for key in rows[0] if any(row[key] for row in rows)]
    cells = [[row[key] for key in used] for row in rows]
    return tabulate(cells, used, "github", disable_numparse=True)
