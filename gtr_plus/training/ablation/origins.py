"""Keeps runs that were made with other code or data out of one table."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog

from gtr_plus.errors import InputError
from gtr_plus.training.data.catalog import GENERATED, data_root, read_set, register_set
from gtr_plus.training.data.records import records_fingerprint
from gtr_plus.utils.atomic import partial_file
from gtr_plus.utils.hashing import code_fingerprint, content_fingerprint

ORIGINS_FILE = "origins.json"


def require_same_origins(output: Path, configs: Sequence[CfgNode], plugins: Sequence[str]) -> None:
    """Records what the runs in `output` are made from, and refuses to mix in others."""
    path, origins = output / ORIGINS_FILE, _describe(configs, plugins)
    has_runs = any(output.glob("*/seed-*/*.pth"))
    earlier = json.loads(path.read_text()) if has_runs and path.exists() else {}
    if changed := [name for name, digest in origins.items() if earlier.get(name, digest) != digest]:
        raise InputError(
            f"{', '.join(changed)} changed after the runs in {output} were made; give a new "
            f"OUTPUT_DIR, or delete {path} to use those runs all the same"
        )
    output.mkdir(parents=True, exist_ok=True)
    with partial_file(path) as draft:
        draft.write_text(json.dumps(earlier | origins, indent=2))


def _describe(configs: Sequence[CfgNode], plugins: Sequence[str]) -> dict[str, str]:
    origins = {"the code": code_fingerprint()}
    for name in (plugin.partition(":")[0] for plugin in plugins):
        file = sys.modules[name].__file__  # a folder with no __init__.py has none
        origins[f"the plugin {name}"] = content_fingerprint([file] if file else [])
    for name in sorted({name for cfg in configs for name in _weights_files(cfg.MODEL)}):
        origins[f"the file {name}"] = content_fingerprint([name])
    sets = {name for cfg in configs for name in (*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST)}
    for name in sorted(sets):
        if not name.startswith(GENERATED):  # those come from the code
            if name not in DatasetCatalog:
                register_set(name, data_root())
            origins[f"the set {name}"] = records_fingerprint(read_set(name))
    return origins


def _weights_files(model: CfgNode) -> list[str]:
    names = model.WEIGHTS, model.DETECTOR.NAME, model.DETECTOR.WEIGHTS, model.APPEARANCE.WEIGHTS
    return [name for name in names if Path(name).is_file()]
