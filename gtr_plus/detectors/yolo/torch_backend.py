"""Runs a `YoloNetwork` in PyTorch."""

import copy
import logging
from pathlib import Path

import numpy as np
import torch

from gtr_plus.detectors.base import HALF_FAILED
from gtr_plus.detectors.yolo.detector import Layers, outputs_agree, probe_image
from gtr_plus.detectors.yolo.network import YoloNetwork
from gtr_plus.utils.hashing import fingerprint


class TorchBackend:
    """By default, in half precision on CUDA alone, for as long as that agrees with float32."""

    workers = 1

    def __init__(
        self, weights: Path, device: torch.device, layers: Layers = None, half: bool | None = None
    ) -> None:
        self.network = self._plain = YoloNetwork(weights, layers).to(device)
        if device.type == "cuda":  # the layout of the images, and of its fastest kernels
            self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device.type == "cuda" if half is None else half:
            self.network = copy.deepcopy(self._plain).half()
        self.device, self.names, self.stride = device, self._plain.names, self._plain.stride
        self.image_size = self._plain.image_size
        self.identity = fingerprint(weights.read_bytes(), layers, device.type)
        self._checked: set[tuple[int, ...]] = set()

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        images = torch.from_numpy(image).to(self.device).unsqueeze(0)
        self.check_precision(tuple(images.shape))
        return [output[0].float().cpu().numpy() for output in self.network(images)]

    @torch.inference_mode()
    def check_precision(self, shape: tuple[int, ...]) -> None:
        """Give way to float32 if half precision fails, as it does for some shapes on some GPUs."""
        if self.network is self._plain or shape in self._checked:
            return
        probe = probe_images(shape, self.device)
        if not outputs_agree(self.network(probe)[0][:1].float(), self._plain(probe[:1])[0]):
            logging.getLogger(__name__).warning(HALF_FAILED)
            self.network = self._plain
        self._checked.add(shape)


def probe_images(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """(B, H, W, 3) bytes."""
    return torch.from_numpy(probe_image(*shape[1:3])).to(device).expand(shape).contiguous()
