"""Makes the fixtures of DPO, SimPO, distillation, Muon and Lion, with PyTorch in float64.

Run it from test/e2e: python -m parity.make_objective_fixtures fixtures
"""

from __future__ import annotations

import argparse
import copy
import json
import random
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch.nn import functional

from parity.case import Case
from parity.cases import OBJECTIVE_CASES, TEACHER
from parity.compare import GRADIENTS_FILE
from parity.make_fixtures import (
    SEED,
    STEPS,
    gptc_config,
    make_model,
    make_tokens,
    save,
    trained,
    write_inputs,
)

Answer = tuple[list[int], list[int]]  # A prompt, and what follows it.
Losses = Iterator[dict[str, torch.Tensor]]  # Each step's loss and further metrics.


def make_pairs(case: Case, rng: random.Random) -> list[tuple[Answer, Answer]]:
    def some(most: int) -> list[int]:
        return rng.choices(range(case.model["vocab_size"]), k=rng.randint(1, most))

    prompts = [some(case.seq_len // 4) for _ in range(STEPS * case.global_batch)]
    return [((x, some(case.seq_len // 4)), (x, some(case.seq_len // 4))) for x in prompts]


def write_pairs(pairs: list[tuple[Answer, Answer]], file: Path) -> None:
    """In the format of `gptc tokenize`."""
    tokens, flags, lengths = [], [], []
    for pair in pairs:
        for first, (prompt, answer) in zip((0, 2), pair):
            tokens += prompt + answer
            flags += [first] + [0] * (len(prompt) - 1) + [1] * len(answer)
        lengths.append(sum(len(part) for side in pair for part in side))
    numbers = {"tokens": tokens, "lengths": lengths, "lines": list(range(1, len(pairs) + 1))}
    tensors = {name: torch.tensor(each, dtype=torch.int32) for name, each in numbers.items()}
    notes = {"format": "gptc-conversations", "version": "1", "pairs": "true", "unit": "line"}
    notes |= {"source": "pairs.jsonl", "train_on": "answers", "end_tokens": "[]"}
    save_file(tensors | {"trained": torch.tensor(flags, dtype=torch.uint8)}, file, notes)


def log_probs(model: Any, answers: list[Answer]) -> torch.Tensor:
    def one(prompt: list[int], answer: list[int]) -> torch.Tensor:
        logits = model(torch.tensor([prompt + answer]), use_cache=False).logits[0]
        scored = logits[len(prompt) - 1 : -1]
        return -functional.cross_entropy(scored, torch.tensor(answer), reduction="sum")

    return torch.stack([one(*each) for each in answers])


def pair_losses(case: Case, model: Any, pairs: list[tuple[Answer, Answer]]) -> Losses:
    reference = copy.deepcopy(model).requires_grad_(False)
    simpo = "objective" in case.sections

    def rewards(answers: list[Answer]) -> torch.Tensor:
        own = log_probs(model, answers)
        lengths = torch.tensor([len(answer) for _, answer in answers])
        gain = own / lengths if simpo else own - log_probs(reference, answers)
        return case.sections["dpo"]["beta"] * gain

    for first in range(0, len(pairs), case.global_batch):
        chosen, rejected = zip(*pairs[first : first + case.global_batch])
        margins = rewards(list(chosen)) - rewards(list(rejected))
        loss = -functional.logsigmoid(margins - 0.5 * simpo).mean()
        figures = {"loss": loss, "reward_margin": margins.mean()}
        yield figures if simpo else figures | {"reward_accuracy": (margins > 0).double().mean()}


def token_losses(case: Case, model: Any, tokens: list[int], teacher: Any) -> Losses:
    samples = torch.tensor(tokens).unfold(0, case.seq_len + 1, case.seq_len)
    for batch in samples.split(case.global_batch):
        counted = batch[:, 1:] != (-1 if case.ignore_token is None else case.ignore_token)
        logits = model(batch[:, :-1], use_cache=False).logits[counted]
        loss = functional.cross_entropy(logits, batch[:, 1:][counted])
        if teacher is None:
            yield {"loss": loss}
            continue
        heat, weight = (case.sections["distill"][key] for key in ("temperature", "weight"))
        taught = teacher(batch[:, :-1], use_cache=False).logits[counted]
        divergence = functional.kl_div(
            (logits / heat).log_softmax(-1), (taught / heat).softmax(-1), reduction="batchmean"
        )
        mixed = (1 - weight) * loss + weight * heat**2 * divergence
        yield {"loss": mixed, "cross_entropy": loss, "kl_divergence": divergence}


def orthogonalized(matrix: torch.Tensor) -> torch.Tensor:
    """torch.optim.Muon would iterate in bf16, whatever the weights' type."""
    x = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    x = x / x.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return (x.T if matrix.shape[0] > matrix.shape[1] else x) * 0.2 * max(matrix.shape) ** 0.5


def make_rule(name: str, weight: torch.Tensor, settings: dict[str, Any]) -> Callable[[], Any]:
    """Returns what updates this parameter."""
    own = {"lr": settings["lr"], "weight_decay": settings["weight_decay"] * (weight.dim() > 1)}
    for group in reversed(settings.get("groups", [])):
        if any(fnmatchcase(name, glob) for glob in group["parameters"]):
            own |= group
    momentum, (beta1, beta2) = torch.zeros_like(weight), settings["betas"]

    def move(direction: torch.Tensor) -> None:
        weight.mul_(1 - own["lr"] * own["weight_decay"]).sub_(direction, alpha=own["lr"])

    def lion() -> None:
        move(weight.grad.lerp(momentum, beta1).sign())
        momentum.lerp_(weight.grad, 1 - beta2)

    def muon() -> None:
        ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - 0.95), 0.95)
        # transformers stacks the experts, and packs each one's gate and up.
        parts = (len(weight) if weight.dim() == 3 else 1) * (1 + ("gate_up" in name))
        matrices = ahead.flatten(0, -2).chunk(parts)
        move(torch.cat([orthogonalized(each) for each in matrices]).view_as(weight))

    if "graph" in settings:
        return lion
    if settings.get("kind") == "muon" and "_proj" in name:
        return muon
    adamw = torch.optim.AdamW(
        [weight], own["lr"], (beta1, beta2), settings["eps"], own["weight_decay"]
    )
    return adamw.step  # type: ignore[no-any-return]


def train(case: Case, model: Any, losses: Losses, run: Path) -> None:
    settings, family = gptc_config(case)["optimizer"], case.model["model_type"]
    parameters, lines = trained(model), []
    rules = [make_rule(name, weight, settings) for name, weight in parameters.items()]
    for step, figures in enumerate(losses, start=1):
        model.zero_grad()
        figures["loss"].backward()
        if step == 1:
            gradients = {name: each.grad for name, each in parameters.items()}
            save(gradients, torch.float32, run / GRADIENTS_FILE, family)
        figures["grad_norm"] = torch.nn.utils.clip_grad_norm_(parameters.values(), settings["clip"])
        with torch.no_grad():
            for rule in rules:
                rule()
        record = {name: value.item() for name, value in figures.items()}
        lines.append(json.dumps({"step": step, "lr": settings["lr"], **record}) + "\n")
    (run / "metrics.jsonl").write_text("".join(lines))
    save(parameters, torch.float32, run / "model.safetensors", family)


def write_teacher(folder: Path, rng: random.Random) -> Any:
    teacher = make_model(TEACHER, rng)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(TEACHER.model, indent=2) + "\n")
    save(trained(teacher), torch.float16, folder / "model.safetensors")
    return teacher.requires_grad_(False).eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=OBJECTIVE_CASES, help="all of them by default")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    for name in arguments.cases:
        case, rng, folder = OBJECTIVE_CASES[name], random.Random(SEED), arguments.folder / name
        model, tokens = make_model(case, rng), make_tokens(case, rng)
        write_inputs(case, model, tokens, folder, torch.float16)
        if "dpo" in case.sections:
            pairs = make_pairs(case, rng)
            write_pairs(pairs, folder / "tokens.bin")
            losses = pair_losses(case, model, pairs)
        else:
            teacher = write_teacher(folder / "teacher", rng) if "distill" in case.sections else None
            losses = token_losses(case, model, tokens, teacher)
        train(case, model, losses, folder / "expected")


if __name__ == "__main__":
    main()
