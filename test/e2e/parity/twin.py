"""Trains a PyTorch twin of examples/parallel-block.mlir in float64, and writes it as a fixture."""

from __future__ import annotations

import argparse
import random
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional

from parity.case import Case
from parity.make_fixtures import make_tokens, write_fixture

CASE = Case({"model_type": "graph", "vocab_size": 256}, 64, 4, 2, 50, optimizer={"eps": 1e-5})
WIDTH, HEAD = 96, 16


def _random(*shape: int, mean: float = 0.0) -> nn.Parameter:
    return nn.Parameter((mean + 0.1 * torch.randn(shape)).double())


def _norm(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, gain.shape, gain, 1e-6)


def _rotate(x: torch.Tensor) -> torch.Tensor:
    angles = torch.outer(torch.arange(x.shape[2]).double(), 0.5 ** torch.arange(HEAD // 2))
    turned = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], -1)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.skip_previous, self.skip_embedding = _random(mean=0.3), _random(mean=0.3)
        self.norm = _random(WIDTH, mean=1)
        self.query_norm, self.key_norm = _random(HEAD, mean=1), _random(HEAD, mean=1)
        self.query, self.key, self.value, self.output = (_random(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = _random(4 * WIDTH, WIDTH), _random(WIDTH, 4 * WIDTH)

    def forward(self, x: torch.Tensor, previous: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        x = x + self.skip_previous * previous + self.skip_embedding * first
        normed = _norm(x, self.norm)
        q, k, v = (
            (normed @ weight.T).unflatten(2, (-1, HEAD)).transpose(1, 2)
            for weight in (self.query, self.key, self.value)
        )
        q, k = _rotate(_norm(q, self.query_norm)), _rotate(_norm(k, self.key_norm))
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        mlp = (normed @ self.up.T).relu().square() @ self.down.T
        return x + attended.transpose(1, 2).flatten(2) @ self.output.T + mlp


class Twin(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.norm = _random(256, WIDTH), _random(WIDTH, mean=1)
        # Large enough for the cap to bend the logits.
        self.head = nn.Parameter(4 * _random(256, WIDTH).detach())
        self.layers = nn.ModuleList(Layer() for _ in range(4))

    def forward(self, tokens: torch.Tensor, **_: bool) -> SimpleNamespace:
        x = previous = first = self.embedding[tokens]
        for layer in self.layers:
            x, previous = layer(x, previous, first), x
        return SimpleNamespace(logits=15 * torch.tanh(_norm(x, self.norm) @ self.head.T / 15))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    write_fixture(CASE, Twin(), make_tokens(CASE, random.Random(0)), folder, torch.float32)


if __name__ == "__main__":
    main()
