"""Prints the cost model's estimate for each published run that gptc can express. Nothing trains."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from typing import Any

from workload import plan_example


@dataclass(frozen=True)
class PublishedRun:
    title: str
    example: str
    trainer: str
    tokens_per_second: float  # On each GPU.
    settings: dict[str, Any]


def _on(device: str, devices: int, micro_batch: int | str = "auto") -> dict[str, Any]:
    return {"target.device": device, "target.devices": devices, "train.micro_batch": micro_batch}


# These runs of torchtitan had H100s of 95 GiB.
_TITAN = {"memory.budget": "92GiB"}
_AUTO = dict.fromkeys(("parallel.tensor", "parallel.zero", "memory.recompute"), "auto")


def _long_llama(length: int, batch: int) -> dict[str, Any]:
    lengths = dict.fromkeys(("train.seq_len", "model.max_position_embeddings"), length)
    return _TITAN | _AUTO | lengths | {"train.global_batch": batch}


RUNS = [
    PublishedRun(
        "`shakespeare-char`, RTX 4090",
        "shakespeare-char",
        "nanoGPT",
        64 * 256 / 22.3e-3,
        _on("rtx-4090", 1, 64) | {"model.vocab_size": 65},
    ),
    PublishedRun("`gpt2-124m`, RTX 4090", "gpt2-124m", "nanoGPT", 106e3, _on("rtx-4090", 1)),
    PublishedRun("`gpt2-124m`, A100", "gpt2-124m", "nanoGPT", 141e3, _on("a100-40gb", 1)),
    PublishedRun("`gpt2-124m`, A100", "gpt2-124m", "llm.c", 218e3, _on("a100-80gb", 1)),
    PublishedRun("`gpt2-124m`, H100", "gpt2-124m", "llm.c", 468e3, _on("h100-sxm", 1)),
    PublishedRun(
        "`llama-282m-8k`, 4 H100s",
        "llama-282m-8k",
        "torchtitan",
        165_880,
        _on("h100-sxm", 4, 32) | _TITAN | {"parallel.zero": 3, "parallel.tensor": 1},
    ),
    PublishedRun("`llama3-8b`, 8 H100s", "llama3-8b", "torchtitan", 6430, {}),
    PublishedRun(
        "`megatron-small`, 4 A100s",
        "megatron-small",
        "Megatron",
        512 * 1024 / 0.630 / 4,
        _on("a100-80gb", 4, 64),
    ),
    PublishedRun(
        "`gpt-52b`, 64 V100s", "gpt-52b", "Megatron-DeepSpeed", 768 * 1024 / 122.2 / 64, {}
    ),
    PublishedRun(
        "`llama3-8b` at 131,072 tokens, 8 H100s",
        "llama3-8b",
        "torchtitan",
        1071,
        _long_llama(131072, 2),
    ),
    PublishedRun(
        "`llama3-8b` at 262,144 tokens, 8 H100s",
        "llama3-8b",
        "torchtitan",
        548,
        _long_llama(262144, 1),
    ),
    PublishedRun(
        "`llama3-405b`, 512 H100s",
        "llama3-405b",
        "torchtitan",
        128,
        _TITAN | {"target.devices": 512, "train.global_batch": 256},
    ),
]


def describe(run: PublishedRun) -> str:
    plan = plan_example(run.example, run.settings)
    rate = plan["estimates"]["tokens_per_second"] / plan["devices"]
    rates = (f"{float(f'{each:.3g}'):,.0f}" for each in (run.tokens_per_second, rate))
    cells = [run.title, run.trainer, *rates, f"{rate / run.tokens_per_second:.2f}"]
    return f"| {' | '.join(cells)} | {plan['estimates']['mfu']:.0%} |"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Run | Published by | Published | Estimate | Ratio | Estimated MFU |")
    print("|---|---|---|---|---|---|")
    for run in RUNS:
        print(describe(run), flush=True)


if __name__ == "__main__":
    main()
