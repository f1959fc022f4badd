"""The other side of the benchmarks of DPO and distillation."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
import trl
from torch.nn import functional

from peer_step import time_step
from peers import serve
from workload import load_config

# Yields the loss of each micro-batch of a step.
Losses = Callable[[], Iterator[torch.Tensor]]


def load(name: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, use_cache=False
    )


def prepare(compiles: bool, function: Any, *models: Any) -> Any:
    """Compiles `function`, and each layer of the models."""
    for model in models if compiles else ():
        for layer in model.model.layers:
            layer.compile()
    return torch.compile(function) if compiles else function


def plain_dpo(model: Any, pairs: list[dict[str, Any]], compiles: bool) -> Losses:
    """Pads nothing, and projects only the answers' tokens onto the vocabulary."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.name_or_path)

    def encode(messages: list[Any], **options: bool) -> torch.Tensor:
        return torch.tensor(tokenizer.apply_chat_template(messages, **options)["input_ids"])

    def log_prob(hidden: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return -functional.cross_entropy(model.lm_head(hidden), targets, reduction="sum")

    score = prepare(compiles, log_prob, model)

    def lead(prompt: int, *sides: torch.Tensor) -> torch.Tensor:
        chosen, rejected = (
            score(model.model(ids[None, :-1])[0][0, prompt - 1 :], ids[prompt:]) for ids in sides
        )
        return torch.sub(chosen, rejected)

    encoded = [
        (
            len(encode(pair["prompt"], add_generation_prompt=True)),
            encode(pair["prompt"] + pair["chosen"]),
            encode(pair["prompt"] + pair["rejected"]),
        )
        for pair in pairs
    ]
    references = [lead(*pair).item() for pair in encoded]
    return lambda: (
        -functional.logsigmoid(0.1 * (lead(*pair) - reference))
        for pair, reference in zip(encoded, references)
    )


def trl_dpo(model: Any, pairs: list[dict[str, Any]]) -> Losses:
    with tempfile.TemporaryDirectory() as folder:
        settings = trl.DPOConfig(
            folder,
            per_device_train_batch_size=1,
            precompute_ref_log_probs=True,
            gradient_checkpointing=False,
            bf16=False,
            use_cpu=True,
            report_to=[],
        )
        dataset = datasets.Dataset.from_list(pairs)
        trainer = trl.DPOTrainer(model, args=settings, train_dataset=dataset)
        batches = list(trainer.get_train_dataloader())
    return lambda: (trainer.compute_loss(model, batch) for batch in batches)


def distillation(student: Any, config: dict[str, Any], compiles: bool) -> Losses:
    teacher = load(config["distill"]["teacher"]).eval()
    temperature, weight = config["distill"]["temperature"], config["distill"]["weight"]

    def blend(logits: torch.Tensor, taught: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        soft = [(each / temperature).log_softmax(-1) for each in (logits, taught)]
        divergence = functional.kl_div(soft[0], soft[1], reduction="batchmean", log_target=True)
        hard = functional.cross_entropy(logits, targets)
        return torch.add((1 - weight) * hard, weight * temperature**2 * divergence)

    loss = prepare(compiles, blend, student, teacher)

    def losses() -> Iterator[torch.Tensor]:
        for _ in range(config["train"]["global_batch"]):
            ids = torch.randint(student.config.vocab_size, (1, config["train"]["seq_len"] + 1))
            with torch.no_grad():
                taught = teacher(ids[:, :-1]).logits[0]
            yield loss(student(ids[:, :-1]).logits[0], taught, ids[0, 1:])

    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark")
    parser.add_argument("--pairs", type=Path, required=True)
    parser.add_argument("--compile", action="store_true", help="each layer, and the loss")
    parser.add_argument("--trl", action="store_true", help="use DPOTrainer's loss")
    arguments = parser.parse_args()

    config = load_config(arguments.benchmark)
    with contextlib.redirect_stdout(sys.stderr):
        if "distill" in config:
            shape = transformers.AutoConfig.for_model(**config["model"], use_cache=False)
            model = transformers.AutoModelForCausalLM.from_config(shape)
            losses = distillation(model, config, arguments.compile)
        else:
            model = load(config["model"]["from"]).train()
            pairs = [json.loads(line) for line in arguments.pairs.read_text().splitlines()]
            losses = (
                trl_dpo(model, pairs)
                if arguments.trl
                else plain_dpo(model, pairs, arguments.compile)
            )
    optimizer = torch.optim.AdamW(model.parameters(), config["optimizer"]["lr"], fused=True)
    batch = config["train"]["global_batch"]
    serve(lambda: time_step((loss / batch for loss in losses()), optimizer))


if __name__ == "__main__":
    main()
