"""GPT-2 and Llama in PyTorch, from a gptc configuration, written to be fast."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Shape = dict[str, Any]  # A configuration's "model", in gptc's spelling of the keys.


def _norm(shape: Shape) -> nn.Module:
    if shape["model_type"] == "llama":
        return nn.RMSNorm(shape["hidden_size"], eps=1e-5)
    return nn.LayerNorm(shape["hidden_size"], bias=shape["bias"])


def _make_block(shape: Shape) -> nn.ModuleDict:
    width, bias = shape["hidden_size"], shape.get("bias", False)
    inner = shape.get("intermediate_size", 4 * width)
    return nn.ModuleDict(
        {
            "attention_norm": _norm(shape),
            "qkv": nn.Linear(width, 3 * width, bias=bias),
            "out": nn.Linear(width, width, bias=bias),
            "mlp_norm": _norm(shape),
            "up": nn.Linear(width, inner * (2 if shape["model_type"] == "llama" else 1), bias=bias),
            "down": nn.Linear(inner, width, bias=bias),
        }
    )


def make_model(config: dict[str, Any]) -> nn.ModuleDict:
    """GPT-2's head is tied, and Llama's is not."""
    shape, length = config["model"], config["train"]["seq_len"]
    width = shape["hidden_size"]
    model = nn.ModuleDict(
        {
            "tokens": nn.Embedding(shape["vocab_size"], width),
            "blocks": nn.ModuleList(_make_block(shape) for _ in range(shape["num_hidden_layers"])),
            "norm": _norm(shape),
        }
    )
    if shape["model_type"] == "llama":
        half = width // shape["num_attention_heads"] // 2
        angles = torch.outer(
            torch.arange(length), shape["rope_theta"] ** -(torch.arange(half) / half)
        )
        model.register_buffer("rotation", torch.stack([angles.cos(), angles.sin()]))
        model["head"] = nn.Embedding(shape["vocab_size"], width)
    else:
        model["positions"] = nn.Embedding(length, width)
        model["head"] = model["tokens"]
    for parameter in model.parameters():
        if parameter.dim() > 1:
            nn.init.normal_(parameter, std=0.02)
    return model


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=6e-4, betas=(0.9, 0.95), fused=True)


def step_timer(
    config: dict[str, Any], model: nn.Module, loss_of: Callable[[torch.Tensor], torch.Tensor]
) -> Callable[[], float]:
    """Returns a function that trains on one random batch on the CPU, and gives its seconds."""
    parameters, optimizer = list(model.parameters()), make_optimizer(model)
    batch_shape = (config["train"]["global_batch"], config["train"]["seq_len"] + 1)

    def timed_step() -> float:
        batch = torch.randint(config["model"]["vocab_size"], batch_shape)
        start = time.perf_counter()
        loss_of(batch).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    return timed_step


def _rotate(x: torch.Tensor, rotation: torch.Tensor) -> torch.Tensor:
    (cos, sin), (front, back) = rotation, x.chunk(2, dim=-1)
    return torch.cat([front * cos - back * sin, back * cos + front * sin], dim=-1).type_as(x)


def _drop(x: torch.Tensor, shape: Shape, key: str) -> torch.Tensor:
    return functional.dropout(x, shape[key]) if shape.get(key) else x


def run_block(
    block: nn.ModuleDict, shape: Shape, x: torch.Tensor, rotation: torch.Tensor | None
) -> torch.Tensor:
    q, k, v = (
        part.unflatten(2, (shape["num_attention_heads"], -1)).transpose(1, 2)
        for part in block.qkv(block.attention_norm(x)).chunk(3, dim=2)
    )
    if rotation is not None:
        q, k = _rotate(q, rotation), _rotate(k, rotation)
    dropout = shape.get("attn_pdrop", 0.0)
    mixed = functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
    x = x + _drop(block.out(mixed.transpose(1, 2).flatten(2)), shape, "resid_pdrop")
    inner = block.up(block.mlp_norm(x))
    if rotation is None:
        inner = functional.gelu(inner)
    else:
        gate, up = inner.chunk(2, dim=2)
        inner = functional.silu(gate) * up
    return x + _drop(block.down(inner), shape, "resid_pdrop")


def hidden_states(
    model: nn.ModuleDict,
    shape: Shape,
    tokens: torch.Tensor,
    block_runner: Callable[..., torch.Tensor] = run_block,
    stream_type: torch.dtype = torch.float32,
) -> torch.Tensor:
    """The rows that the head projects, one for each token."""
    x = model.tokens(tokens)
    if "positions" in model:
        x = _drop(x + model.positions.weight, shape, "embd_pdrop")
    x = x.to(stream_type)
    for block in model.blocks:
        x = block_runner(block, shape, x, getattr(model, "rotation", None))
    return model.norm(x.float()).flatten(0, 1)
