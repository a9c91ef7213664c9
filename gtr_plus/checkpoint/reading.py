"""Reads the model and its settings from a file."""

from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gtr_plus.checkpoint.archives import read_archive
from gtr_plus.checkpoint.migrations import FORMAT_VERSION, PREFIX, migrate
from gtr_plus.errors import InputError
from gtr_plus.modeling.runtime import StoredModel
from gtr_plus.modeling.schema import input_widths
from gtr_plus.settings import ModelSettings, TrackerSettings

if TYPE_CHECKING:
    from gtr_plus.modeling.model import AssociationModel

SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights" / "gtr_plus.pth"
STOCK_ARCHITECTURE = "GTRPlus"  # a header names its meta-architecture only if it is another
OPEN = "open"  # names the checkpoint that was trained on no third party's data
# A wheel has them in the package, and a clone beside it.
_PLACES = [folder / "configs" for folder in Path(__file__).parents[1:3]]
SHIPPED_CONFIGS = next(filter(Path.is_dir, _PLACES), _PLACES[0])


@dataclass(frozen=True)
class Checkpoint[Model: "AssociationModel | StoredModel"]:
    """A model, and the settings that it tracks with. In training, the model is PyTorch's."""

    model: Model
    settings: TrackerSettings

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.changed(**changes))

    def header(self) -> dict[str, Any]:
        model, tracker = asdict(self.model.settings), asdict(self.settings)
        return {
            "format": FORMAT_VERSION,
            "model": model,
            "tracker": tracker,
            "inputs": input_widths(),
        }


def find_checkpoint(name: str | PathLike[str] | None) -> str | PathLike[str]:
    """The file that `weights` means. A file that is really called open is ./open."""
    if name is None:
        return SHIPPED_WEIGHTS
    return SHIPPED_WEIGHTS.with_stem(OPEN) if name == OPEN else name


def read_checkpoint_file(path: str | PathLike[str]) -> dict[str, Any]:
    """Its entries, in the current format."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such weights file")
    wrong_file = InputError(f"{path} is not a GTR+ checkpoint, or is damaged")
    try:
        content = read_archive(path)
        version = content["gtr_plus"]["format"]
    except Exception as error:  # foreign bytes raise many kinds
        raise wrong_file from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has format {version}, which needs a newer release of GTR+")
    try:
        return migrate(content)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise wrong_file from error


def read_settings(
    content: dict[str, Any], path: str | PathLike[str]
) -> tuple[ModelSettings, TrackerSettings]:
    header = content["gtr_plus"]
    try:
        return ModelSettings(**header["model"]), TrackerSettings(**header["tracker"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} has settings that this release does not know") from error


def load_checkpoint(path: str | PathLike[str] | None = None) -> Checkpoint[StoredModel]:
    """Read the association model, without any detector that is stored beside it.

    Args:
        path: a checkpoint of any release, or "open". By default, the shipped one.

    Returns:
        What `Tracker(weights=)` takes. Several trackers may share it.
    """
    path = find_checkpoint(path)
    return build_checkpoint(read_checkpoint_file(path), path)


def build_checkpoint(content: dict[str, Any], path: str | PathLike[str]) -> Checkpoint[StoredModel]:
    """From what `read_checkpoint_file` gave."""
    model_settings, settings = read_settings(content, path)
    if architecture := content["gtr_plus"].get("architecture"):
        raise InputError(
            f"{path} was trained with the meta-architecture {architecture}; "
            "load it through Detectron2, with the --plugin that registers it"
        )
    if unused := [
        name for name in content["model"] if not name.startswith((PREFIX, "perception."))
    ]:
        raise InputError(
            f"{path} has the tensor {unused[0]}, which needs the --plugin that added it"
        )
    try:
        own = ((name, value) for name, value in content["model"].items() if name.startswith(PREFIX))
        model = StoredModel(model_settings, {n.removeprefix(PREFIX): value for n, value in own})
        if not model.is_exported:
            _ = model.network
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path}: its tensors do not fit its settings") from error
    return Checkpoint(model, settings)
