"""The PyTorch side of the speed benchmark: the same training step, written to be fast.

For each count read from standard input it runs that many steps and prints their seconds as a JSON
list. It stays alive between rounds, so that torch.compile is paid for once.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from workload import load_config

# PyTorch's own choice saves memory at the cost of speed: it would be 16 rows for cpu-head.
LOSS_CHUNK = 1024


def make_block(width: int, bias: bool) -> nn.ModuleDict:
    return nn.ModuleDict(
        {
            "attention_norm": nn.LayerNorm(width, bias=bias),
            "qkv": nn.Linear(width, 3 * width, bias=bias),
            "out": nn.Linear(width, width, bias=bias),
            "mlp_norm": nn.LayerNorm(width, bias=bias),
            "up": nn.Linear(width, 4 * width, bias=bias),
            "down": nn.Linear(4 * width, width, bias=bias),
        }
    )


def make_model(config: dict[str, Any]) -> nn.ModuleDict:
    shape = config["model"]
    width, bias, layers = shape["hidden_size"], shape["bias"], shape["num_hidden_layers"]
    model = nn.ModuleDict(
        {
            "tokens": nn.Embedding(shape["vocab_size"], width),
            "positions": nn.Embedding(config["train"]["seq_len"], width),
            "blocks": nn.ModuleList(make_block(width, bias) for _ in range(layers)),
            "norm": nn.LayerNorm(width, bias=bias),
        }
    )
    for parameter in model.parameters():
        if parameter.dim() > 1:
            nn.init.normal_(parameter, std=0.02)
    return model


def loss_of(model: nn.ModuleDict, heads: int, chunked: bool, batch: torch.Tensor) -> torch.Tensor:
    x = model.tokens(batch[:, :-1]) + model.positions.weight
    for block in model.blocks:
        qkv = block.qkv(block.attention_norm(x))
        q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in qkv.chunk(3, dim=2))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + block.out(mixed.transpose(1, 2).flatten(2))
        x = x + block.down(functional.gelu(block.up(block.mlp_norm(x))))
    x, targets = model.norm(x).flatten(0, 1), batch[:, 1:].flatten()
    if chunked:
        options = nn.LinearCrossEntropyOptions(batch_chunk_size=LOSS_CHUNK, chunking_method=None)
        return functional.linear_cross_entropy(x, model.tokens.weight, targets, options=options)
    return functional.cross_entropy(functional.linear(x, model.tokens.weight), targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--chunked", action="store_true", help="use linear_cross_entropy")
    arguments = parser.parse_args()

    config = load_config(arguments.benchmark)
    model = make_model(config)
    parameters = list(model.parameters())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=6e-4, betas=(0.9, 0.95), fused=True)
    forward = torch.compile(loss_of) if arguments.compile else loss_of
    batch_shape = (config["train"]["global_batch"], config["train"]["seq_len"] + 1)

    def timed_step() -> float:
        batch = torch.randint(config["model"]["vocab_size"], batch_shape)
        start = time.perf_counter()
        forward(model, config["model"]["num_attention_heads"], arguments.chunked, batch).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    for line in sys.stdin:
        print(json.dumps([timed_step() for _ in range(int(line))]), flush=True)


if __name__ == "__main__":
    main()
