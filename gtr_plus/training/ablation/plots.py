"""Draws a study's tables: a dot for each seed, and a bar for their mean."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gtr_plus.training.ablation.scores import Line
from gtr_plus.training.ablation.tables import compare


def plot_comparison(lines: Sequence[Line], title: str, path: Path) -> None:
    """A row whose bar lies in the grey band is within noise of the first."""
    scores, _, margins = compare(lines)
    figure, panels = _figure(lines, title, len(margins))
    for column, (panel, name) in enumerate(zip(panels, [*lines[0].sets, "Mean"], strict=True)):
        _draw(panel, scores[:, :, column], name)
        if not np.isnan(margin := margins[column]):
            centre = scores[0, :, column].mean()
            panel.axvspan(centre - margin, centre + margin, color="0.88", zorder=0)
    figure.savefig(path)


def plot_listing(lines: Sequence[Line], title: str, path: Path) -> None:
    figure, (panel,) = _figure(lines, title, 1)
    _draw(panel, np.stack([line.scores.mean(1) for line in lines]), "HOTA")
    figure.savefig(path)


def _figure(lines: Sequence[Line], title: str, columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((2.5 + 2 * columns, 1.2 + 0.35 * len(lines)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = list(figure.subplots(1, columns, sharey=True, squeeze=False)[0])
    panels[0].set_yticks(range(len(lines)), [line.name for line in lines], parse_math=False)
    panels[0].set_ylim(len(lines) - 0.5, -0.5)
    return figure, panels


def _draw(panel: Axes, scores: np.ndarray, label: str) -> None:
    rows = np.arange(len(scores))
    panel.plot(scores, rows, "o", color="tab:blue", markersize=4, alpha=0.6)
    panel.plot(scores.mean(1), rows, "|", color="black", markersize=14, markeredgewidth=2)
    panel.set_xlabel(label, parse_math=False)
