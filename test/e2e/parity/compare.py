"""Decides whether two training runs match. The GPU kit uses it, so it needs no other package."""

from __future__ import annotations

import array
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

# The largest errors allowed in fp32. The loss's is absolute, and the others are relative: to the
# norm, and to the L2 norm of each tensor.
TOLERANCES = {"loss": 1e-5, "gradient norm": 1e-4, "first gradient": 1e-4, "final weights": 1e-4}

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

    @property
    def acceptable(self) -> bool:
        return self.error <= TOLERANCES[self.quantity]

    def __str__(self) -> str:
        limit = TOLERANCES[self.quantity]
        return f"{self.quantity}, {self.where}: error {self.error:.2e}, allowed {limit:.0e}"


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


def read_result(run: Path) -> Result:
    """Reads a run folder that holds its first gradients too. A fixture's `expected` is one."""
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    steps = [record for record in records if "loss" in record]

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


def _series(quantity: str, actual: list[float], expected: list[float]) -> Iterator[Difference]:
    if len(actual) != len(expected):
        yield Difference(quantity, f"{len(actual)} steps, expected {len(expected)}", math.inf)
    for step, (a, e) in enumerate(zip(actual, expected), start=1):
        error = abs(a - e) if quantity == "loss" else _relative_error([a], [e])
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


def differences(actual: Result, expected: Result) -> list[Difference]:
    """Every comparison made, acceptable or not."""
    return [
        *_series("loss", actual.losses, expected.losses),
        *_series("gradient norm", actual.norms, expected.norms),
        *_tensors("first gradient", actual.gradients, expected.gradients),
        *_tensors("final weights", _forgive_key_biases(actual, expected), expected.weights),
    ]


def mismatches(actual: Result, expected: Result) -> list[str]:
    """A line for each error beyond its tolerance: none if the runs match."""
    return [str(found) for found in differences(actual, expected) if not found.acceptable]
