"""The transformers side of a benchmark: the model of the configuration's family."""

from __future__ import annotations

import argparse

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from peer_model import step_timer
from peers import serve
from workload import load_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark")
    parser.add_argument("implementation", help="of the experts")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    arguments = parser.parse_args()

    config = load_config(arguments.benchmark)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(**config["model"], use_cache=False),
        experts_implementation=arguments.implementation,
    )
    forward = torch.compile(model) if arguments.compile else model

    def loss_of(batch: torch.Tensor) -> torch.Tensor:
        return forward(batch[:, :-1], labels=batch[:, :-1]).loss

    serve(step_timer(config, model, loss_of))


if __name__ == "__main__":
    main()
