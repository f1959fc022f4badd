"""Trains a model whose projections are cast to PyTorch's FP8 types, and writes it as a fixture."""

from __future__ import annotations

import argparse
import math
import random
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from parity.case import Case
from parity.make_fixtures import SEED, make_tokens, write_fixture

# A step is one micro-batch, so that both sides take their scales from the same tokens.
MLP = Case({"model_type": "graph", "vocab_size": 64}, 32, 2, 2, 64, optimizer={"eps": 1e-5})


def _in_bf16(x: torch.Tensor) -> torch.Tensor:
    return x.bfloat16().double()


def _in_fp8(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    x = _in_bf16(x)
    scale = 2.0 ** math.ceil(math.log2(x.abs().max() / torch.finfo(dtype).max))
    return (x / scale).to(dtype).double() * scale


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        x, weight = (_in_fp8(each, torch.float8_e4m3fn) for each in (x, weight))
        context.save_for_backward(x, weight)
        return x @ weight.T

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, weight = context.saved_tensors
        gradient = _in_fp8(gradient, torch.float8_e5m2)
        return gradient @ weight, gradient.flatten(0, 1).T @ x.flatten(0, 1)


def _copy_of(parameter: torch.Tensor) -> torch.Tensor:
    """Its bf16 copy, whose gradient is not rounded."""
    return parameter + (_in_bf16(parameter) - parameter).detach()


class Mlps(nn.Module):
    """The twin of configs/mlp.mlir. Autograd rounds a gradient wherever its value was rounded."""

    def __init__(self) -> None:
        super().__init__()

        def drawn(*shape: int) -> nn.Parameter:
            return nn.Parameter((0.2 * torch.randn(shape)).double())

        self.embedding, self.head = drawn(64, 64), drawn(64, 64)
        self.layers = nn.ModuleList(
            nn.ParameterDict({"up": drawn(160, 64), "bias": drawn(160), "down": drawn(64, 160)})
            for _ in range(2)
        )

    def forward(self, tokens: torch.Tensor, **_: bool) -> SimpleNamespace:
        x = _in_bf16(_copy_of(self.embedding)[tokens])
        for layer in self.layers:
            inner = _in_bf16(_Product.apply(_in_bf16(x), layer.up) + _copy_of(layer.bias))
            x = _in_bf16(x + _Product.apply(_in_bf16(functional.gelu(inner)), layer.down))
        return SimpleNamespace(logits=_in_bf16(x @ _copy_of(self.head).T))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rng = random.Random(SEED)
    torch.manual_seed(SEED)
    write_fixture(MLP, Mlps(), make_tokens(MLP, rng), folder, torch.float32)


if __name__ == "__main__":
    main()
