"""Replays a function as one CUDA graph, which saves launching its kernels one by one."""

import logging
import threading
from collections.abc import Callable

import torch
from torch import Tensor

from gtr_plus.errors import first_line

WARM_UP_RUNS = 2
_capture_lock = threading.Lock()  # PyTorch allows one capture at a time in a process


class CudaGraphRunner:
    """A function of one tensor of a fixed shape. On CUDA, its kernels are launched as one graph.

    Fill `input`, and call. The result is valid until the next call.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], example: Tensor) -> None:
        self.function, self.input = function, example
        self.graph = torch.cuda.CUDAGraph() if example.is_cuda else None
        if self.graph is not None:
            with _capture_lock:
                self._capture(self.graph)

    def drop_graph(self, cause: str) -> None:
        logging.getLogger(__name__).warning(f"running the detector without a CUDA graph: {cause}")
        self.graph = None

    def _capture(self, graph: torch.cuda.CUDAGraph) -> None:
        function, example = self.function, self.input
        stream = torch.cuda.Stream(example.device)
        stream.wait_stream(torch.cuda.current_stream(example.device))
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_RUNS):
                function(example)
            # Other threads may be uploading frames meanwhile.
            try:
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    self._output = function(example)
            except RuntimeError as error:  # as when a layer makes a tensor on the CPU
                self.drop_graph(first_line(error))

    def __call__(self) -> Tensor:
        if self.graph is None:
            return self.function(self.input)
        self.graph.replay()
        return self._output
