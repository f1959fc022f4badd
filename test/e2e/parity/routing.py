"""Trains a twin of configs/routing.mlir, which routes with transformers' DeepSeek-V3 router."""

from __future__ import annotations

import argparse
import random
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from transformers import DeepseekV3Config
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3TopkRouter

from parity.case import Case
from parity.make_fixtures import make_tokens, train, write_inputs

CASE = Case({"model_type": "graph", "vocab_size": 32}, 15, 4, 1, 20, optimizer={"eps": 1e-5})
WIDTH, EXPERTS, RATE = 16, 12, 0.01


def _random(deviation: float, *shape: int) -> nn.Parameter:
    return nn.Parameter((deviation * torch.randn(shape)).double())


class Layer(nn.Module):
    def __init__(self, groups: int, kept: int, normalize: bool, scale: float) -> None:
        super().__init__()
        self.router, self.router_bias = _random(0.3, EXPERTS, WIDTH), _random(0.3, EXPERTS)
        self.experts = _random(0.1, EXPERTS * WIDTH, WIDTH)
        self.balance = nn.Buffer(0.1 * torch.randn(EXPERTS))
        self.config = DeepseekV3Config(
            hidden_size=WIDTH + 1,  # A lane of ones gives the router its bias.
            n_routed_experts=EXPERTS,
            num_experts_per_tok=3,
            n_group=groups,
            topk_group=kept,
            norm_topk_prob=normalize,
            routed_scaling_factor=scale,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Each call is one step's whole batch, so it also moves the bias."""
        tensors = {
            "weight": torch.cat([self.router, self.router_bias[:, None]], 1),
            "e_score_correction_bias": self.balance,
        }
        _, gates, choices = torch.func.functional_call(
            DeepseekV3TopkRouter(self.config), tensors, functional.pad(x, (0, 1), value=1)
        )
        load = choices.flatten().bincount(minlength=EXPERTS).float()
        self.balance += RATE * (load.mean() - load).sign()
        matrices = self.experts.view(EXPERTS, WIDTH, WIDTH)[choices]
        return x + torch.einsum("tc,tcnk,tk->tn", gates.double(), matrices, x)


class Twin(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = _random(1, 32, WIDTH), _random(0.3, 32, WIDTH)
        self.layers = nn.Sequential(Layer(4, 2, True, 2.5), Layer(4, 2, True, 2.5))
        self.top = Layer(1, 1, False, 1.0)

    def forward(self, tokens: torch.Tensor, **_: bool) -> SimpleNamespace:
        x = self.top(self.layers(self.embedding[tokens.flatten()]))
        return SimpleNamespace(logits=(x @ self.head.T).unflatten(0, tokens.shape))


def add_buffers(model: nn.Module, path: Path) -> None:
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors | dict(model.named_buffers()), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    model, tokens = Twin(), make_tokens(CASE, random.Random(0))
    write_inputs(CASE, model, tokens, folder, torch.float32)
    add_buffers(model, folder / "model/model.safetensors")
    train(CASE, model, tokens, folder / "expected")
    add_buffers(model, folder / "expected/model.safetensors")


if __name__ == "__main__":
    main()
