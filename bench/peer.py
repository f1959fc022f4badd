"""The PyTorch side of the speed benchmark: the same training step, written to be fast.

For each count read from standard input it runs that many steps and prints their seconds as a JSON
list. It stays alive between rounds, so that torch.compile is paid for once.
"""

from __future__ import annotations

import argparse
import json
import sys
import time

import torch
from torch import nn
from torch.nn import functional

from peer_model import Shape, hidden_states, make_model, make_optimizer
from workload import load_config

# PyTorch's own choice saves memory at the cost of speed: it would be 16 rows for cpu-head.
LOSS_CHUNK = 1024


def loss_of(model: nn.ModuleDict, shape: Shape, chunked: bool, batch: torch.Tensor) -> torch.Tensor:
    x, targets = hidden_states(model, shape, batch[:, :-1]), batch[:, 1:].flatten()
    if chunked:
        options = nn.LinearCrossEntropyOptions(batch_chunk_size=LOSS_CHUNK, chunking_method=None)
        return functional.linear_cross_entropy(x, model.head.weight, targets, options=options)
    return functional.cross_entropy(functional.linear(x, model.head.weight), targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--chunked", action="store_true", help="use linear_cross_entropy")
    arguments = parser.parse_args()

    config = load_config(arguments.benchmark)
    model = make_model(config)
    parameters = list(model.parameters())
    optimizer = make_optimizer(model)
    forward = torch.compile(loss_of) if arguments.compile else loss_of
    batch_shape = (config["train"]["global_batch"], config["train"]["seq_len"] + 1)

    def timed_step() -> float:
        batch = torch.randint(config["model"]["vocab_size"], batch_shape)
        start = time.perf_counter()
        forward(model, config["model"], arguments.chunked, batch).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    for line in sys.stdin:
        print(json.dumps([timed_step() for _ in range(int(line))]), flush=True)


if __name__ == "__main__":
    main()
