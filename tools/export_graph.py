#!/usr/bin/env python
"""Export the default model's graph, without weights. Run it after any change to `modeling/`."""

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx.external_data_helper import set_external_data
from onnx.helper import make_tensor_value_info

from gtr_plus.modeling.graph import Graph
from gtr_plus.modeling.model import AssociationModel, to_tensors
from gtr_plus.modeling.runtime import GRAPH_FILE, shape_stamp
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.tracking.core import FrameInput, TrackerCore
from gtr_plus.tracking.inputs import read_detections


class FlatModel(AssociationModel):
    def forward(self, fields: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        return tuple(super().forward(Graph(*fields)))


def example_graph(model: AssociationModel) -> Graph[np.ndarray]:
    """Its numbers of tracks, candidates and pairs all differ, so none is taken for another."""
    core = TrackerCore(model.settings, TrackerSettings(start_threshold=0.0))
    for count in (7, 11):
        boxes = np.add([0, 0, 40, 100], 25 * np.arange(count)[:, None])
        detections = read_detections(boxes, [0.9] * count, None, 0)
        step = core.prepare(FrameInput(detections, count / 30, 0.1))
        core.commit(step, model.predict(step.graph))
    return step.graph


def simplified(exported: onnx.ModelProto, weight_names: set[str]) -> onnx.ModelProto:
    """The weights pose as inputs meanwhile, or the optimizer would fold them into constants."""
    weights = [tensor for tensor in exported.graph.initializer if tensor.name in weight_names]
    for tensor in weights:
        exported.graph.initializer.remove(tensor)
        exported.graph.input.append(
            make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
        set_external_data(tensor, "weights")
        tensor.ClearField("raw_data")
    exported = onnxscript.optimizer.optimize(exported)
    del exported.graph.input[-len(weights) :]
    exported.graph.initializer.extend(weights)
    return exported


def main() -> None:
    torch.manual_seed(0)
    model = FlatModel(ModelSettings()).eval()
    inputs = list(to_tensors(example_graph(AssociationModel(model.settings)), model.device))
    shapes = [{0: torch.export.Dim.DYNAMIC} if len(field) else None for field in inputs]
    options = {"input_names": Graph._fields, "dynamic_shapes": (shapes,), "opset_version": 18}
    program = torch.onnx.export(model, (inputs,), optimize=False, verbose=False, **options)  # type: ignore[arg-type]
    assert program is not None
    exported = simplified(program.model_proto, set(model.state_dict()))
    graph = exported.graph
    used = {name for node in graph.node for name in node.input}
    for entry in [entry for entry in graph.input if entry.name not in used]:
        graph.input.remove(entry)
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.input, *graph.output):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    exported.doc_string = shape_stamp(model.state_dict())
    onnx.save(exported, GRAPH_FILE)


if __name__ == "__main__":
    main()
