"""Decides whether two training runs match. The GPU kit uses it, so it needs no other package."""

from __future__ import annotations

import array
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

QUANTITIES = ("loss", "gradient norm", "first gradient", "final weights")

# The largest errors allowed. They are relative, for a tensor to its L2 norm, except the loss's in
# fp32. Ten steps move the weights by 2% or more, so their bounds still notice a missing update.
TOLERANCES = {
    "fp32": dict(zip(QUANTITIES, (1e-5, 1e-4, 1e-4, 1e-4))),
    "fp16": dict(zip(QUANTITIES, (1e-3, 5e-3, 2e-2, 4e-3))),
    "bf16": dict(zip(QUANTITIES, (5e-3, 5e-2, 0.15, 1e-2))),
}

GRADIENTS_FILE = "gradients.safetensors"


@dataclass
class Tensor:
    shape: list[int]
    values: list[float]


@dataclass
class Result:
    """What a run of a few steps computed."""

    losses: list[float]
    norms: list[float]
    rates: list[float]
    gradients: dict[str, Tensor]
    weights: dict[str, Tensor]


@dataclass(frozen=True)
class Difference:
    quantity: str
    where: str
    error: float
    precision: str = "fp32"

    @property
    def allowed(self) -> float:
        return TOLERANCES[self.precision][self.quantity]

    @property
    def acceptable(self) -> bool:
        return self.error <= self.allowed

    def __str__(self) -> str:
        return f"{self.quantity}, {self.where}: error {self.error:.2e}, allowed {self.allowed:.1e}"


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Reads a safetensors file of F32 tensors."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] != "F32":
            raise ValueError(f"{path}: {name} is {entry['dtype']}, expected F32")
        begin, end = entry["data_offsets"]
        values = array.array("f", content[start + begin : start + end])
        tensors[name] = Tensor(entry["shape"], values.tolist())
    return tensors


def read_steps(run: Path) -> list[dict[str, Any]]:
    """Reads the metrics of each training step in a run folder."""
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if "loss" in record]


def read_result(run: Path) -> Result:
    """Reads a run folder that holds its first gradients too. A fixture's `expected` is one."""
    steps = read_steps(run)

    def column(field: str) -> list[float]:
        return [math.nan if step[field] is None else step[field] for step in steps]

    return Result(
        losses=column("loss"),
        norms=column("grad_norm"),
        rates=column("lr"),
        gradients=read_tensors(run / GRADIENTS_FILE),
        weights=read_tensors(run / "model.safetensors"),
    )


def _relative_error(actual: Sequence[float], expected: Sequence[float]) -> float:
    distance, size = math.dist(actual, expected), math.hypot(*expected)
    return distance / size if size else distance


def _series(
    quantity: str, actual: list[float], expected: list[float], absolute: bool = False
) -> Iterator[Difference]:
    if len(actual) != len(expected):
        yield Difference(quantity, f"{len(actual)} steps, expected {len(expected)}", math.inf)
    for step, (a, e) in enumerate(zip(actual, expected), start=1):
        error = abs(a - e) if absolute else _relative_error([a], [e])
        yield Difference(quantity, f"step {step}", error)


def _tensors(
    quantity: str, actual: dict[str, Tensor], expected: dict[str, Tensor]
) -> Iterator[Difference]:
    for name in sorted(actual.keys() | expected.keys()):
        if name not in actual or name not in expected:
            yield Difference(quantity, f"{name} is on one side only", math.inf)
        elif actual[name].shape != expected[name].shape:
            shapes = f"{actual[name].shape}, expected {expected[name].shape}"
            yield Difference(quantity, f"{name} has shape {shapes}", math.inf)
        else:
            error = _relative_error(actual[name].values, expected[name].values)
            yield Difference(quantity, name, error)


def _forgive_key_biases(actual: Result, expected: Result) -> dict[str, Tensor]:
    """Returns the actual weights, with the expected key biases where they are close enough.

    GPT-2's key bias adds the same to all of a query's scores, so its gradient is zero in theory.
    Adam turns the rounding noise there into steps of up to the learning rate, which bounds the
    error instead.
    """
    weights = dict(actual.weights)
    bound = sum(expected.rates)
    for name, wanted in expected.weights.items():
        if name.endswith(".c_attn.bias") and name in weights:
            keys = range(len(wanted.values) // 3, 2 * len(wanted.values) // 3)
            values = [
                e if index in keys and abs(a - e) <= bound else a
                for index, (a, e) in enumerate(zip(weights[name].values, wanted.values))
            ]
            weights[name] = Tensor(weights[name].shape, values)
    return weights


def differences(actual: Result, expected: Result, precision: str = "fp32") -> list[Difference]:
    """Every comparison made, acceptable or not."""
    found = [
        *_series("loss", actual.losses, expected.losses, absolute=precision == "fp32"),
        *_series("gradient norm", actual.norms, expected.norms),
        *_tensors("first gradient", actual.gradients, expected.gradients),
        *_tensors("final weights", _forgive_key_biases(actual, expected), expected.weights),
    ]
    return [replace(each, precision=precision) for each in found]


def mismatches(actual: Result, expected: Result, precision: str = "fp32") -> list[str]:
    """A line for each error beyond its tolerance: none if the runs match."""
    return [str(each) for each in differences(actual, expected, precision) if not each.acceptable]
