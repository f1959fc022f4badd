"""Writes fixtures/rates.json: the learning rates that the trainers' own schedulers give.

Its argument is a folder that holds the unpacked `deepspeed`, `megatron` and `torchtitan` packages.
The file was made with DeepSpeed 0.20.4, megatron-core 0.15.3 and torchtitan 0.2.2. Each scheduler's
module is loaded alone, so their other dependencies are not needed.
"""

from __future__ import annotations

import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import torch

STEPS, BATCH, PEAK = 24, 4, 1e-3
Case = dict[str, Any]

# Lengths are in samples, and several fall between two steps.
MEGATRON: list[Case] = [
    {"lr-decay-style": "cosine", "lr-warmup-fraction": 0.13, "lr-decay-samples": 70},
    {"lr-decay-style": "linear", "lr-warmup-samples": 12, "lr-warmup-init": 2e-4},
    {"lr-decay-style": "constant", "lr-warmup-samples": 10},
    {"lr-decay-style": "inverse-square-root", "lr-warmup-samples": 8, "lr-decay-samples": 80},
    {"lr-decay-style": "inverse-square-root"},
    *(
        {"lr-decay-style": "WSD", "lr-wsd-decay-samples": 30, "lr-wsd-decay-style": style}
        for style in ("exponential", "linear", "cosine", "minus_sqrt")
    ),
]
DEEPSPEED: list[tuple[str, Case]] = [
    ("WarmupLR", {"warmup_max_lr": 2e-3, "warmup_num_steps": 10}),
    ("WarmupLR", {"warmup_min_lr": 1e-4, "warmup_num_steps": 1, "warmup_type": "linear"}),
    ("WarmupDecayLR", {"warmup_min_lr": 1e-4, "warmup_num_steps": 5, "total_num_steps": 20}),
    ("WarmupCosineLR", {"warmup_num_steps": 6, "total_num_steps": 20, "cos_min_ratio": 0.1}),
]
TORCHTITAN: list[Case] = [
    {"warmup_steps": 3},
    {"warmup_steps": 2, "decay_ratio": 0.5, "decay_type": "sqrt", "min_lr_factor": 0.1},
    {"warmup_steps": 0, "decay_ratio": 0.8, "decay_type": "cosine", "total_steps": 30},
    {"warmup_steps": 4, "decay_ratio": 0.0},
    {"warmup_steps": 200},
]


def load(file: Path, *stubs: str) -> dict[str, Any]:
    sys.modules.update({name: MagicMock() for name in stubs})
    return runpy.run_path(str(file))


def rates(make_scheduler: Callable[[Any], Any], *increment: int) -> list[float]:
    """All three trainers update first, and then move the schedule on."""
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=PEAK)
    scheduler, used = make_scheduler(optimizer), []
    for _ in range(STEPS):
        used.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*increment)
    return used


def megatron(folder: Path, case: Case) -> Case:
    file = folder / "megatron/core/optimizer_param_scheduler.py"
    module = load(
        file, "megatron", "megatron.core", "megatron.core.optimizer", "megatron.core.utils"
    )
    end = case.get("lr-decay-samples", STEPS * BATCH)
    settings = {
        "init_lr": case.get("lr-warmup-init", 0),
        "lr_warmup_steps": case.get("lr-warmup-samples", case.get("lr-warmup-fraction", 0) * end),
        "lr_decay_style": case["lr-decay-style"],
        "wsd_decay_steps": case.get("lr-wsd-decay-samples"),
        "lr_wsd_decay_style": case.get("lr-wsd-decay-style"),
        **{"max_lr": PEAK, "min_lr": 1e-4, "lr_decay_steps": end},
        **{"start_wd": 0, "end_wd": 0, "wd_incr_steps": 1, "wd_incr_style": "constant"},
    }
    flags = case | {
        "lr": PEAK,
        "min-lr": 1e-4,
        "train-samples": STEPS * BATCH,
        "global-batch-size": BATCH,
    }
    used = rates(lambda each: module["OptimizerParamScheduler"](each, **settings), BATCH)
    return {"tool": "megatron", "settings": flags, "rates": used}


def deepspeed(folder: Path, kind: str, case: Case) -> Case:
    module = load(folder / "deepspeed/runtime/lr_schedules.py", "deepspeed", "deepspeed.utils")
    file = {
        "optimizer": {"type": "AdamW", "params": {"lr": PEAK}},
        "scheduler": {"type": kind, "params": case},
    }
    return {
        "tool": "deepspeed",
        "settings": file,
        "rates": rates(lambda each: module[kind](each, **case)),
    }


def torchtitan(folder: Path, case: Case) -> Case:
    stubs = ("", ".components", ".components.optimizer", ".config", ".tools", ".tools.logging")
    module = load(
        folder / "torchtitan/components/lr_scheduler.py", *(f"torchtitan{x}" for x in stubs)
    )
    usual = {"total_steps": None, "decay_ratio": None, "decay_type": "linear", "min_lr_factor": 0}
    used = rates(
        lambda each: module["build_lr_schedulers"]([each], SimpleNamespace(**usual | case), STEPS)
    )
    flags = {f"lr_scheduler.{key}": value for key, value in case.items()}
    return {
        "tool": "torchtitan",
        "settings": flags | {"optimizer.lr": PEAK, "training.steps": STEPS},
        "rates": used,
    }


def main(folder: Path) -> None:
    cases = [megatron(folder, case) for case in MEGATRON]
    cases += [deepspeed(folder, *case) for case in DEEPSPEED]
    cases += [torchtitan(folder, case) for case in TORCHTITAN]
    lines = ",\n".join(map(json.dumps, cases))
    (Path(__file__).parents[1] / "fixtures/rates.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
