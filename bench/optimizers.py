"""Counts the steps and seconds that AdamW and Muon take to reach a validation loss of 1.9.

The run is examples/shakespeare-cpu.json, evaluated every 25 steps. Each optimizer's rate is tuned
on a seed of its own, by doubling it while that helps, and three other seeds are then measured.
The seconds are those of the steps, without the evaluations.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path

from peers import note
from workload import FOLDER, GPTC

GOAL, FIRST_RATE, TUNING_SEED, SEEDS = 1.9, 1e-3, 0, (1, 2, 3)


def reach_goal(text: Path, kind: str, rate: float, seed: int) -> tuple[float, float]:
    """Returns the steps and seconds, which are infinite if the run ends first."""
    settings = {
        "data.train": text,
        "optimizer.kind": kind,
        "optimizer.lr": rate,
        "optimizer.min_lr": rate / 10,
        "train.seed": seed,
        "eval.every": 25,
        "log.every": 25,
        "checkpoint.enabled": "false",
    }
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    with tempfile.TemporaryDirectory() as run:
        command = [GPTC, "train", str(FOLDER.parent / "examples/shakespeare-cpu.json"), *options]
        with subprocess.Popen([*command, "--out", run], stdout=subprocess.PIPE) as process:
            assert process.stdout
            metrics = Path(run, "metrics.jsonl")
            for _ in process.stdout:
                lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
                if '"val_loss"' not in "".join(lines[-2:]):
                    continue
                records = [json.loads(line) for line in lines]
                step = next((x["step"] for x in records if x.get("val_loss", 9) <= GOAL), 0)
                if step:
                    process.terminate()
                    process.communicate()
                    return step, sum(x.get("step_seconds", 0) for x in records if x["step"] <= step)
        if process.returncode:
            raise SystemExit(f"error: gptc exited with {process.returncode}")
    return math.inf, math.inf


def tune(text: Path, kind: str) -> float:
    rate, best = FIRST_RATE / 2, math.inf
    while rate < 1:
        steps, _ = reach_goal(text, kind, 2 * rate, TUNING_SEED)
        note(f"{kind} at {2 * rate:g}: {steps} steps")
        if steps >= best and best < math.inf:
            break
        rate, best = 2 * rate, steps
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="Tiny Shakespeare")
    text = parser.parse_args().text.resolve()
    for kind in ("adamw", "muon"):
        rate = tune(text, kind)
        results = [reach_goal(text, kind, rate, seed) for seed in SEEDS]
        print(f"{kind} at {rate:g}: " + ", ".join(f"{n} steps in {s:.1f} s" for n, s in results))


if __name__ == "__main__":
    main()
