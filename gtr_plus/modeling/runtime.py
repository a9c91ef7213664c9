"""Runs a model's exported graph in ONNX Runtime, whose calls cost far less than PyTorch's.

The graph is that of the default settings, and holds no weights, so it serves every checkpoint of
that shape. `tools/export_graph.py` writes it.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gtr_plus.errors import require_extra
from gtr_plus.modeling.graph import WINDOW_FIELDS, Graph, Prediction, join_graphs, split_prediction
from gtr_plus.modeling.schema import input_widths
from gtr_plus.settings import ModelSettings
from gtr_plus.utils.hashing import fingerprint
from gtr_plus.utils.runtimes import import_onnxruntime

if TYPE_CHECKING:
    from gtr_plus.modeling.model import AssociationModel

GRAPH_FILE = Path(__file__).with_name("graph.onnx")
type Predictor = Callable[[Graph[np.ndarray]], Prediction[np.ndarray]]


def shape_stamp(weights: Mapping[str, Any]) -> str:
    """The graph file holds that of the inputs and the weights that it was exported for."""
    return fingerprint(input_widths(), sorted((name, *w.shape) for name, w in weights.items()))


class StoredModel:
    """A trained model's weights, as arrays. Only a shape other than the default needs PyTorch."""

    def __init__(self, settings: ModelSettings, weights: Mapping[str, np.ndarray]) -> None:
        self.settings, self.weights = settings, weights

    @classmethod
    def of(cls, model: "AssociationModel | StoredModel") -> "StoredModel":
        """Wrap a PyTorch model. The module itself runs, since a subclass may override any part."""
        if isinstance(model, StoredModel):
            return model
        weights = {name: w.numpy(force=True).copy() for name, w in model.state_dict().items()}
        stored = cls(model.settings, weights)
        stored.network = model
        stored.is_exported = False
        return stored

    @cached_property
    def is_exported(self) -> bool:
        """After a change to the inputs, PyTorch serves until the graph is exported again."""
        stamp = shape_stamp(self.weights).encode()
        return self.settings == ModelSettings() and stamp in GRAPH_FILE.read_bytes()

    @cached_property
    def network(self) -> "AssociationModel":
        """The same in PyTorch."""
        require_extra("torch", "torch")
        import torch

        from gtr_plus.modeling.model import AssociationModel

        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
            network = AssociationModel(self.settings)
        network.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()})
        return network.eval()

    @cached_property
    def predict(self) -> Predictor:
        """Threads may share it."""
        return ExportedModel(self.weights) if self.is_exported else self.network.predict

    def __reduce__(self) -> tuple[Callable[..., "StoredModel"], tuple[Any, ...]]:
        if not self.is_exported:
            return StoredModel.of, (self.network,)
        return StoredModel, (self.settings, self.weights)


class ExportedModel:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # more would gain nothing, and starve the detector
        options.enable_mem_pattern = False  # it keeps a plan for each new set of shapes
        wrap = runtime.OrtValue.ortvalue_from_numpy
        self._weights = [wrap(np.array(weight, np.float32)) for weight in weights.values()]
        options.add_external_initializers(list(weights), self._weights)
        graph = GRAPH_FILE.read_bytes()
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def __call__(self, graph: Graph[np.ndarray]) -> Prediction[np.ndarray]:
        if not len(graph.pair_track):  # ONNX reads a size of 0 in a reshape as "unchanged"
            return split_prediction(self(join_graphs([graph, _lone_pair(graph)])), [graph])[0]
        inputs = {name: getattr(graph, name) for name in self._inputs}
        return Prediction(*self._session.run(None, inputs))


def _lone_pair(like: Graph[np.ndarray]) -> Graph[np.ndarray]:
    """One track and one candidate, which change nothing for the rest of a graph."""
    return like._replace(
        **{
            name: np.full((1, *values.shape[1:]), values.dtype == bool, values.dtype)
            for name, values in like._asdict().items()
            if name not in WINDOW_FIELDS
        }
    )
