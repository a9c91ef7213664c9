"""Short digests that tell whether two things are the same."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np


def fingerprint(*parts: object) -> str:
    """Of bytes, arrays, the weights of modules, and anything whose `repr` says all about it."""
    digest = hashlib.sha256()
    for part in parts:
        if hasattr(part, "state_dict"):
            part = _weights_fingerprint(part.state_dict())
        if isinstance(part, np.ndarray):
            part = part.tobytes()
        digest.update(
            hashlib.sha256(part if isinstance(part, bytes) else ascii(part).encode()).digest()
        )
    return digest.hexdigest()[:20]


def _weights_fingerprint(weights: dict[str, Any]) -> str:
    import torch  # here, since it would slow `gtr-plus eval`

    tensors = (tensor.detach().cpu().contiguous().flatten() for tensor in weights.values())
    return fingerprint(*(tensor.view(torch.uint8).numpy() for tensor in tensors))


def content_fingerprint(paths: Iterable[str | Path]) -> str:
    """Of what the files hold, with one in memory at a time."""
    return fingerprint(*(fingerprint(Path(path).read_bytes()) for path in paths))


def code_fingerprint() -> str:
    """Of this package's source, so that a result of other code is not taken for a current one."""
    return content_fingerprint(sorted(Path(__file__).parents[1].rglob("*.py")))


def file_stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Names, sizes and times of change. Reading whole videos would take too long."""
    return [(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]
