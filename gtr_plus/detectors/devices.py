"""Where a detector runs, and in what precision. Only a GPU needs PyTorch to be asked."""

from typing import TYPE_CHECKING

from gtr_plus.errors import InputError, first_line, require_extra

if TYPE_CHECKING:
    import torch

type DeviceName = str | int | None


def choose_device(name: DeviceName) -> "torch.device":
    """One that works. A number is that GPU, and None is CUDA where there is one."""
    require_extra("torch", "torch")
    import torch

    if name is None or name == "":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    name = f"cuda:{name}" if str(name).isdecimal() else str(name).lower()
    try:
        probe = torch.zeros(1, device=name)
        probe.add(1).cpu()  # a GPU that PyTorch has no kernels for fails only when one runs
    except (AssertionError, ImportError, RuntimeError) as error:
        cure = 'use --device cpu (device="cpu" in Python)'
        raise InputError(f"device {name} is not available: {first_line(error)}; {cure}") from None
    return probe.device  # numbered, since "cuda" varies by thread


def is_cpu(name: DeviceName) -> bool:
    return str(name).lower() == "cpu" or choose_device(name).type == "cpu"


def wants_half(precision: str, on_cuda: bool) -> bool:
    """For a detector that has no 8-bit form."""
    if precision == "int8":
        raise InputError("precision int8 is for YOLO models of upright boxes, on an x86 CPU")
    if precision == "fp16" and not on_cuda:
        raise InputError("precision fp16 needs a CUDA device; on a CPU, use auto, fp32 or int8")
    return on_cuda and precision != "fp32"
