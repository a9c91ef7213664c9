"""Records which results are finished, so that a rerun can skip them."""

from collections.abc import Sequence
from pathlib import Path

from gtr_plus.io.provenance import get_record_path
from gtr_plus.utils.atomic import partial_file
from gtr_plus.utils.hashing import file_stamps, fingerprint


class CompletionMarker:
    """States that `outputs`, as they now are, are the whole result of the work that `key` names."""

    def __init__(self, outputs: Sequence[Path], key: str) -> None:
        self.outputs = outputs
        self.key = key
        self.path = get_record_path(outputs[0], ".key")

    def is_valid(self) -> bool:
        try:
            return self.path.read_bytes() == self._compute_content()
        except OSError:
            return False

    def has_complete_results(self) -> bool:
        """Test whether a run with any options has finished, and its results are still there."""
        return self.path.exists() and self.outputs[0].exists()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def write(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with partial_file(self.path) as temporary_path:
            temporary_path.write_bytes(self._compute_content())

    def _compute_content(self) -> bytes:
        return fingerprint(self.key, file_stamps(self.outputs)).encode()
