"""One optimizer step of a PyTorch peer."""

from __future__ import annotations

import time
from collections.abc import Iterable

import torch


def time_step(losses: Iterable[torch.Tensor], optimizer: torch.optim.Optimizer) -> float:
    """`losses` computes each micro-batch's share of the step's loss as it is asked for."""
    start = time.perf_counter()
    for loss in losses:
        loss.backward()
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - start
