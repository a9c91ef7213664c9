"""Builds the optimizer that the config names."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Muon, Optimizer

from gtr_plus.checkpoint.migrations import resize
from gtr_plus.errors import InputError

ADAMS = {"adam": Adam, "adamw": AdamW}

NARROWEST_MATRIX = 14  # Muon suits hidden layers, not the thin ones that give a logit


class SinglePrecisionMuon(Muon):
    """PyTorch's own steps are in bfloat16, which takes ten times as long on many CPUs."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[Tensor]] = {}
            for parameter in (p for p in group["params"] if p.grad is not None):
                by_shape.setdefault(parameter.shape, []).append(parameter)
            for shape, parameters in by_shape.items():
                moves = torch.stack([self._nesterov(p, group["momentum"]) for p in parameters])
                moves = _orthogonalise(moves, group["ns_coefficients"], group["ns_steps"])
                rate = group["lr"] * 0.2 * max(shape) ** 0.5  # as large a step as AdamW's
                for parameter, move in zip(parameters, moves, strict=True):
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(move, alpha=rate)

    def _nesterov(self, parameter: Tensor, momentum: float) -> Tensor:
        state, gradient = self.state[parameter], parameter.grad
        assert gradient is not None
        if "momentum_buffer" not in state:
            state["momentum_buffer"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum_buffer"].lerp_(gradient, 1 - momentum), momentum)


def _orthogonalise(
    matrices: Tensor, coefficients: tuple[float, float, float], steps: int
) -> Tensor:
    """Newton-Schulz iterations on (n, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT, coefficients, steps).mT
    linear, cubic, quintic = coefficients
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(steps):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(
            gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear
        )
    return matrices


class JointOptimizer(Optimizer):
    """Several optimizers as the one that Detectron2's trainer and scheduler expect."""

    def __init__(self, parts: Iterable[Optimizer]) -> None:
        self.parts = list(parts)
        super().__init__([group for part in self.parts for group in part.param_groups], {})

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for part in self.parts:
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for part, state in zip(self.parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)
        self.param_groups = [group for part in self.parts for group in part.param_groups]


def build_optimizer(cfg: CfgNode, model: nn.Module) -> Optimizer:
    """With "muon", Muon takes the weight matrices, which learn faster so, and AdamW the rest."""
    solver = cfg.SOLVER
    named = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    parameters = [p for _, p in named]

    def groups(chosen: Callable[[nn.Parameter], bool]) -> list[dict[str, Any]]:
        rates = {False: solver.BASE_LR, True: solver.BASE_LR * solver.BACKBONE_MULTIPLIER}
        return [
            {"params": members, "lr": rate}
            for in_backbone, rate in rates.items()
            if (
                members := [p for n, p in named if chosen(p) and (".backbone." in n) == in_backbone]
            )
        ]

    def is_matrix(parameter: nn.Parameter) -> bool:
        return parameter.ndim == 2 and min(parameter.shape) >= NARROWEST_MATRIX

    optimizer: Optimizer
    if solver.OPTIMIZER == "muon":
        muon = SinglePrecisionMuon(
            groups(is_matrix), weight_decay=solver.WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
        )
        others = groups(lambda parameter: not is_matrix(parameter))
        adam = AdamW(others, betas=(solver.MOMENTUM, 0.99), weight_decay=0, foreach=True)
        optimizer = JointOptimizer([muon, adam])
    elif solver.OPTIMIZER in ADAMS:
        betas = solver.MOMENTUM, 0.999
        optimizer = ADAMS[solver.OPTIMIZER](
            groups(lambda _: True), betas=betas, weight_decay=solver.WEIGHT_DECAY, foreach=True
        )
    else:
        raise InputError(f"SOLVER.OPTIMIZER must be muon, adamw or adam, not {solver.OPTIMIZER!r}")

    for part in getattr(optimizer, "parts", [optimizer]):
        part.register_load_state_dict_post_hook(fit_optimizer_state)

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, solver.CLIP_GRADIENTS.CLIP_VALUE)

    if solver.CLIP_GRADIENTS.ENABLED:
        optimizer.register_step_pre_hook(clip)
    return optimizer


def fit_optimizer_state(optimizer: torch.optim.Optimizer) -> None:
    """For layers that a migration has resized. Their momentum mends within a few steps."""
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor) and value.ndim and value.shape != parameter.shape:
                resized = resize(value.numpy(force=True), parameter.shape)
                state[name] = torch.from_numpy(resized).to(value.device)
