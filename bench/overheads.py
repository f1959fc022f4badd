"""Measures what gptc costs besides its steps: compiling, starting, planning and memory."""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from workload import GPTC, Workload, config_path, measure


def report(what: str, value: float, unit: str, goal: int) -> None:
    verdict = "met" if value < goal else "MISSED"
    print(f"{what:<52}{value:>8.2f} {unit:<4} goal: under {goal} {unit}, {verdict}", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["GPTC_CACHE"] = str(folder / "cache")

        tiny = Workload("cpu-tiny", folder, "train.steps=1")
        report("compiling cpu-tiny with an empty cache", tiny.compile().seconds, "s", 15)
        measure(GPTC, "train", *tiny.arguments, "--out", folder / "first")
        cached = measure(GPTC, "train", *tiny.arguments, "--out", folder / "run")
        report("a whole one-step run of it, from the cache", cached.seconds, "s", 1)

        plan = measure(GPTC, "plan", config_path("plan-126-layers"))
        report("planning 126 layers", plan.seconds, "s", 5)

        head = Workload("cpu-head", folder, "memory.loss_chunk=512")
        head.compile()
        _, cost = head.train(3)
        report("peak memory of cpu-head with loss chunks of 512", cost.peak_mib, "MiB", 700)


if __name__ == "__main__":
    main()
