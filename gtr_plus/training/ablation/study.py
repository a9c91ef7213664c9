"""Reads a study: tables whose rows are changes to a config."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gtr_plus.errors import InputError
from gtr_plus.io.formats.tables import read_text

BAD_CONTENT = (
    *(AssertionError, AttributeError, KeyError, TypeError, ValueError),
    *(OmegaConfBaseException, yaml.YAMLError),
)


@dataclass(frozen=True)
class Row:
    name: str
    train: dict[str, Any] = field(default_factory=dict)  # config keys that need a new model
    test: dict[str, Any] = field(default_factory=dict)  # those that change after training
    detections: tuple[str, ...] = ()  # score the first test set alone, on each det/NAME.txt
    reported: float | None = None  # the HOTA that the thesis gives


@dataclass(frozen=True)
class Table:
    """Its rows are compared with the first."""

    name: str
    title: str
    rows: list[Row]
    by_density: bool = False  # split the first row's score by objects a frame


@dataclass(frozen=True)
class Study:
    seeds: list[int]
    tables: list[Table]

    def only(self, names: Sequence[str]) -> "Study":
        known = [table.name for table in self.tables]
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"there is no table {unknown[0]}; choose from {', '.join(known)}")
        return Study(self.seeds, [table for table in self.tables if table.name in names])


def read_study(path: Path) -> Study:
    try:
        # Unlike PyYAML, this refuses a repeated key and reads 1e-3 as a number.
        content: Any = OmegaConf.to_container(OmegaConf.create(read_text(path)))
        tables = [_table(name, **table) for name, table in content.pop("tables").items()]
        study = Study(tables=tables, **content)
        distinct = {seed for seed in study.seeds if isinstance(seed, int) and seed >= 0}
    except BAD_CONTENT as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} should hold seeds, and tables with rows: {cause}") from error
    if not distinct or len(distinct) != len(study.seeds):
        raise InputError(f"{path}: seeds must be different whole numbers, from 0 up")
    return study


def _table(name: str, rows: dict[str, Any], title: str = "", by_density: bool = False) -> Table:
    if not str(name).replace("-", "_").isidentifier():
        raise ValueError(f"{name!r} cannot name a table's files; use letters, digits, - and _")
    if not rows:
        raise ValueError(f"{name} has no rows")
    return Table(name, title or name, [_row(n, **row or {}) for n, row in rows.items()], by_density)


def _row(name: str, train: Any = (), test: Any = (), detections: Any = (), **entry: Any) -> Row:
    if isinstance(detections, str):
        raise ValueError(f"the detections of {name} must be a list, such as [{detections}]")
    return Row(str(name), dict(train), dict(test), tuple(detections), **entry)
