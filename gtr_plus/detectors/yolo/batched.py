"""YOLO on a GPU: frames go up as the decoder left them, and candidates come down."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from itertools import groupby

import av
import torch
from torch import Tensor, nn

from gtr_plus.detectors.base import MIN_SCORE, DetectorOutput
from gtr_plus.detectors.yolo.cuda_graph import CudaGraphRunner
from gtr_plus.detectors.yolo.detector import (
    CACHED_SHAPES,
    PADDING_COLOUR,
    Letterbox,
    YoloDetector,
    outputs_agree,
)
from gtr_plus.detectors.yolo.pixels import Encoding, Planes, planar_encoding, upload
from gtr_plus.detectors.yolo.torch_backend import TorchBackend, probe_images
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame

BATCH_SIZE = 8
BATCH_PIXELS = BATCH_SIZE * 1280**2  # larger images go in smaller batches, to fit in memory


class BatchedYoloDetector(YoloDetector):
    """Short batches are padded, so a frame's boxes never depend on its neighbours."""

    backend: TorchBackend

    def __init__(
        self, backend: TorchBackend, classes: Sequence[str | int] | None, image_size: int | None
    ) -> None:
        super().__init__(backend, classes, image_size)
        self.workers = 2  # one copies frames or suppresses boxes while the other waits
        self.batch_size = min(max(BATCH_PIXELS // self.image_size**2, 1), BATCH_SIZE)
        self._lock = threading.Lock()
        self._runner_for = lru_cache(CACHED_SHAPES)(self._new_runner)

    def detect_batch(self, frames: Sequence[Frame]) -> list[DetectorOutput]:
        detections, device = [], self.backend.device
        with torch.inference_mode(), torch.cuda.device(device) if self._on_cuda else nullcontext():
            for (_, encoding), group in groupby(frames, lambda f: (f.size, planar_encoding(f))):
                alike = list(group)
                for start in range(0, len(alike), self.batch_size):
                    detections += self._detect_alike(
                        alike[start : start + self.batch_size], encoding
                    )
        return detections

    def warm_up(self, size: Size) -> None:
        picture = av.VideoFrame(*size, "yuv420p")  # whatever its bytes are, they will do
        self.detect_batch([Frame(1, 0.0, size, picture)] * self.batch_size)

    @property
    def _on_cuda(self) -> bool:
        return self.backend.device.type == "cuda"

    def _detect_alike(self, frames: list[Frame], encoding: Encoding | None) -> list[DetectorOutput]:
        box, preview_size = self.letterbox(frames[0].size), frames[0].preview_size
        previews = None
        if encoding is None:
            images = upload([[f.image(box.size)] for f in frames], self.backend.device)[:, 0]
        else:
            planes = Planes(frames, encoding, self.backend.device)
            images = planes.images(box.size)
            previews = images if preview_size == box.size else planes.images(preview_size)
            previews = previews.to("cpu", non_blocking=True)
        with self._lock:
            runner = self._runner_for(box, self.batch_size)
            runner.input[: len(frames), box.rows, box.columns] = images
            candidates = runner()[: len(frames)].to("cpu", non_blocking=True, copy=True)
            if self._on_cuda:
                arrived = torch.cuda.Event(blocking=True)  # sleeps, where the default would spin
                arrived.record()
        if self._on_cuda:
            arrived.synchronize()
        if previews is not None:
            for frame, preview in zip(frames, previews.numpy().copy(), strict=True):  # unpinned
                frame.remember(preview)
        kept = (rows[:, rows[4] > MIN_SCORE] for rows in candidates.numpy())
        return [self.finish(rows[:4], rows[4], rows[5].astype(int), box) for rows in kept]

    def _new_runner(self, box: Letterbox, batch_size: int) -> CudaGraphRunner:
        device, shape = self.backend.device, (batch_size, *box.padded_size[::-1], 3)
        self.backend.check_precision(shape)
        rows = torch.from_numpy(4 + self.class_numbers).to(device)
        function = partial(_best_classes, self.backend.network.copy_for_one_shape(), rows)
        runner = CudaGraphRunner(function, probe_images(shape, device))
        if not outputs_agree(runner()[:, :5], function(runner.input)[:, :5]):
            runner.drop_graph("it gives other boxes")
        runner.input.fill_(PADDING_COLOUR[0])
        return runner


def _best_classes(network: nn.Module, class_rows: Tensor, images: Tensor) -> Tensor:
    """(B, 6, anchors): the corners, the best score among the wanted classes, and its place."""
    (output,) = network(images)
    scores, places = output.index_select(1, class_rows).max(1, keepdim=True)
    return torch.cat([output[:, :4].float(), scores.float(), places.float()], 1)
