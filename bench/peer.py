"""The PyTorch side of the speed benchmark: the same training step, written to be fast."""

from __future__ import annotations

import argparse
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from peer_model import Shape, hidden_states, make_model, step_timer
from peers import serve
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
    parser.add_argument("--bf16", action="store_true", help="use autocast")
    arguments = parser.parse_args()

    config = load_config(arguments.benchmark)
    model = make_model(config)
    forward = torch.compile(loss_of) if arguments.compile else loss_of
    if arguments.bf16:
        forward = torch.autocast("cpu", torch.bfloat16)(forward)
    serve(step_timer(config, model, partial(forward, model, config["model"], arguments.chunked)))


if __name__ == "__main__":
    main()
