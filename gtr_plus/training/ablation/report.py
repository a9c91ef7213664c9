"""Writes a page and a plot for each table of a study."""

from collections.abc import Sequence
from pathlib import Path

from gtr_plus.training.ablation.plan import Variant
from gtr_plus.training.ablation.plots import plot_comparison, plot_listing
from gtr_plus.training.ablation.scores import density_lines, read_line
from gtr_plus.training.ablation.study import Table
from gtr_plus.training.ablation.tables import LEGEND, as_text, comparison_table, listing_table


def write_table(table: Table, variants: Sequence[Variant], folder: Path) -> str:
    """Writes NAME.md and NAME.png, and returns the Markdown without the plot and the legend."""
    folder.mkdir(parents=True, exist_ok=True)
    plot, scored = folder / f"{table.name}.png", [v for v in variants if not v.obstacle]
    lines = density_lines(scored[0].tests) if scored and table.by_density else None
    lines = [read_line(variant) for variant in scored] if lines is None else lines
    parts, extras = [f"## {as_text(table.title)}"], [f"![]({plot.name})"]
    if not lines:
        parts, extras = [*parts, "No row applies to this config."], []
    elif table.by_density or any(line.sets != lines[0].sets for line in lines):
        parts.append(listing_table(lines, as_text(table.title)))
        plot_listing(lines, table.title, plot)
    else:
        parts.append(comparison_table(scored, lines))
        plot_comparison(lines, table.title, plot)
        extras.insert(0, LEGEND)
    parts += [f"Left out: {as_text(v.row.name)}, as {v.obstacle}." for v in variants if v.obstacle]
    (folder / f"{table.name}.md").write_text("\n\n".join(parts + extras) + "\n", encoding="utf-8")
    return "\n\n".join(parts)
