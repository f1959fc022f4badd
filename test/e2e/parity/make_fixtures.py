"""Makes the parity fixtures by training each case with transformers in float64.

Run it from test/e2e, in a Python that has PyTorch: python -m parity.make_fixtures fixtures
"""

from __future__ import annotations

import argparse
import array
import copy
import json
import random
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

from parity import experts
from parity.case import Case
from parity.cases import ALL_CASES
from parity.compare import GRADIENTS_FILE
from parity.loading import attention_of, class_of, is_of_text
from parity.names import as_in_runs

STEPS = 10
# Adam magnifies the rounding of a gradient that happens to be as small as its epsilon, and with
# some seeds PyTorch's own fp32 run uses up most of a tolerance. Here it uses under a fifth.
SEED = 3
# At the usual 0.02 attention is nearly uniform, and a model without positions gives the same loss.
WEIGHT_DEVIATION = 0.2
BIAS_UPDATE_RATE = 1e-3
OPTIMIZER = {
    "lr": 1e-3,
    "schedule": "constant",
    "betas": [0.9, 0.95],
    "eps": 1e-8,
    "weight_decay": 0.1,
    "clip": 1.0,
}


def gptc_config(case: Case) -> dict[str, Any]:
    ignored = {} if case.ignore_token is None else {"ignore_token": case.ignore_token}
    masked = {"mask_documents": True, "document_end": case.document_end}
    documents = {} if case.document_end is None else masked
    model = {"from": "model", **({} if case.bias else {"bias": False}), **case.experts}
    if case.model.get("output_router_logits"):
        model["router_aux_loss_scope"] = "micro_batch"  # As transformers computes it.
    return {
        "model": model,
        "data": {"train": "tokens.bin", "order": "sequential", **ignored, **documents},
        "train": {
            "seq_len": case.seq_len,
            "global_batch": case.global_batch,
            "micro_batch": case.micro_batch,
            "steps": STEPS,
            "precision": "fp32",
        },
        "optimizer": {**OPTIMIZER, **case.optimizer},
        "memory": {"loss_chunk": case.loss_chunk},
    } | case.sections


def make_documents(case: Case, end: int, rng: random.Random) -> list[int]:
    """Some documents have one token, and some are longer than a sequence."""
    ids = [token for token in range(case.model["vocab_size"]) if token != end]
    count = STEPS * case.global_batch * case.seq_len + 1
    tokens: list[int] = []
    while len(tokens) < count:
        tokens += [*rng.choices(ids, k=int(rng.random() ** 3 * 1.2 * case.seq_len)), end]
    return tokens[:count]


def make_tokens(case: Case, rng: random.Random) -> list[int]:
    """Each sample has its own share of ignored targets, so that a mean of means is wrong."""
    if case.document_end is not None:
        return make_documents(case, case.document_end, rng)
    ids = range(case.model["vocab_size"])
    tokens = [rng.choice(ids)]
    for _ in range(STEPS * case.global_batch):
        sample = rng.choices(ids, k=case.seq_len)
        if case.ignore_token is not None:
            share = rng.uniform(0, 0.7)
            sample = [case.ignore_token if rng.random() < share else token for token in sample]
        tokens += sample
    return tokens


def mean_of(name: str, initial: torch.Tensor) -> float:
    """Gains stay near their first values. DeltaNet forgets slowly, so chunks need each other."""
    if name.endswith(".A_log"):
        return -3.0
    return float(initial[0]) if initial.dim() == 1 and name.endswith(".weight") else 0.0


def make_model(case: Case, rng: random.Random) -> torch.nn.Module:
    """The weights are exact in fp16, which halves their file."""
    # transformers adds keys to the dictionaries that it is given.
    config = transformers.AutoConfig.for_model(**copy.deepcopy(case.model))
    eager = {} if transformers.__version__.startswith("4.") else {"experts_implementation": "eager"}
    model = class_of(config).from_config(config, attn_implementation=attention_of(config), **eager)
    if case.experts:
        experts.add_experts(model, case.experts)
    model.double().requires_grad_(False)
    for name, parameter in sorted(model.named_parameters()):
        if name.endswith(".bias") and not case.bias:
            parameter.zero_()  # transformers cannot drop GPT-2's biases, so they stay frozen.
            continue
        mean = mean_of(name, parameter)
        values = [rng.gauss(mean, WEIGHT_DEVIATION) for _ in range(parameter.numel())]
        parameter.copy_(torch.tensor(values).half().view_as(parameter))
        parameter.requires_grad_("text_config" not in case.model or is_of_text(name))
    for bias in experts.balancing_biases(model).values():
        bias.copy_(torch.tensor([rng.gauss(0, WEIGHT_DEVIATION / 2) for _ in bias]).half())
    if case.clamped:
        experts.reach_the_clamps(model)
    if case.crowded:
        experts.crowd_one_expert(model)
    return model


def trained(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """By their names in files, which lack the parts that PEFT's wrappers add."""
    return {
        re.sub(r"^base_model\.model\.|\.modules_to_save|\.default", "", name): value
        for name, value in model.named_parameters()
        if value.requires_grad
    }


def save(
    tensors: dict[str, torch.Tensor], dtype: torch.dtype, path: Path, family: str = ""
) -> None:
    converted = {name: tensor.detach().to(dtype) for name, tensor in tensors.items()}
    save_file(as_in_runs(converted, family), path, metadata={"format": "pt"})


def run_documents_alone(model: Any, tokens: torch.Tensor, end: int) -> torch.Tensor:
    def run(row: torch.Tensor) -> torch.Tensor:
        documents = row.tensor_split((row[:-1] == end).nonzero().flatten() + 1)
        return torch.cat([model(each[None], use_cache=False).logits[0] for each in documents])

    return torch.stack([run(row) for row in tokens])


def forward(
    case: Case, model: Any, tokens: torch.Tensor
) -> tuple[torch.Tensor, Any, dict[str, Any]]:
    """Returns the logits, what is added to the loss, and further metrics."""
    if case.document_end is not None:
        return run_documents_alone(model, tokens, case.document_end), 0, {}
    if case.experts:
        return experts.run_megatron(model, tokens, case.experts)
    if case.model["model_type"] == "mixtral" or case.model.get("output_router_logits"):
        return experts.run_mixtral(model, tokens, case.micro_batch)
    return model(tokens, use_cache=False).logits, 0, {}


def make_optimizer(parameters: dict[str, torch.Tensor], settings: dict[str, Any]) -> Any:
    """A stack of experts' biases has two dimensions, but does not decay."""
    groups = [
        {
            "params": [p],
            "weight_decay": settings["weight_decay"] * (p.dim() > 1 and not name.endswith("_bias")),
        }
        for name, p in parameters.items()
    ]
    return torch.optim.AdamW(groups, settings["lr"], settings["betas"], settings["eps"])


def train(case: Case, model: torch.nn.Module, tokens: list[int], run: Path) -> None:
    """Writes `run` as gptc would, taking each global batch whole."""
    settings: dict[str, Any] = {**OPTIMIZER, **case.optimizer}
    parameters = trained(model)
    optimizer = make_optimizer(parameters, settings)
    samples = torch.tensor(tokens).unfold(0, case.seq_len + 1, case.seq_len)
    balancer = experts.Balancer(model, 0 if case.lora else BIAS_UPDATE_RATE)
    ignored = -1 if case.ignore_token is None else case.ignore_token

    lines = []
    for step, batch in enumerate(samples.split(case.global_batch), start=1):
        optimizer.zero_grad()
        # The model's own loss would be cast to float32.
        logits, auxiliary, metrics = forward(case, model, batch[:, :-1])
        targets = batch[:, 1:]
        if case.document_end is not None:
            targets = targets.masked_fill(batch[:, :-1] == case.document_end, ignored)
        loss = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), ignore_index=ignored
        )
        (loss + auxiliary).backward()
        if step == 1:
            gradients = {name: p.grad for name, p in parameters.items()}
            save(gradients, torch.float32, run / GRADIENTS_FILE, case.model["model_type"])
        norm = torch.nn.utils.clip_grad_norm_(parameters.values(), settings["clip"] or torch.inf)
        optimizer.step()
        balancer.step()
        record = {"step": step, "loss": loss.item(), "grad_norm": norm.item(), "lr": settings["lr"]}
        lines.append(json.dumps(record | metrics) + "\n")
    (run / "metrics.jsonl").write_text("".join(lines))
    biases = {} if case.lora else experts.balancing_biases(model)
    save(parameters | biases, torch.float32, run / "model.safetensors", case.model["model_type"])


def write_inputs(
    case: Case, model: torch.nn.Module, tokens: list[int], folder: Path, dtype: torch.dtype
) -> None:
    for part in ("model", "expected"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "train.json").write_text(json.dumps(gptc_config(case), indent=2) + "\n")
    (folder / "tokens.bin").write_bytes(array.array("H", tokens).tobytes())
    (folder / "model/config.json").write_text(json.dumps(case.model, indent=2) + "\n")
    if not case.published:
        save(trained(model), dtype, folder / "model/model.safetensors", case.model["model_type"])
        return
    with tempfile.TemporaryDirectory() as saved:
        copy.deepcopy(model).to(dtype).save_pretrained(saved)
        shutil.copy(Path(saved, "model.safetensors"), folder / "model")


def write_fixture(
    case: Case, model: torch.nn.Module, tokens: list[int], folder: Path, dtype: torch.dtype
) -> None:
    write_inputs(case, model, tokens, folder, dtype)
    train(case, model, tokens, folder / "expected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=ALL_CASES, help="all of them by default")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in arguments.cases:
        case, rng = ALL_CASES[name], random.Random(SEED)
        model, tokens = make_model(case, rng), make_tokens(case, rng)
        write_fixture(case, model, tokens, arguments.folder / name, torch.float16)


if __name__ == "__main__":
    main()
