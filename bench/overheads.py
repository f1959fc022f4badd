"""Measures what gptc costs besides its steps: compiling, starting, planning and memory."""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from workload import FOLDER, GPTC, Workload, config_path, measure

CHOICES = "train.micro_batch parallel.tensor parallel.zero memory.recompute memory.offload"
AUTO = [f"{key}=auto" for key in CHOICES.split()]
RTX_4090 = ["target.device=rtx-4090", "target.devices=1", "memory.budget=null"]
SEARCHES = [
    ("llama3-8b on one RTX 4090", "llama3-8b", [*AUTO, *RTX_4090, "memory.host_budget=256GiB"]),
    ("gpt-52b on 64 V100s", "gpt-52b", [*AUTO, "memory.budget=30GiB", "memory.host_budget=40GB"]),
    ("llama3-405b on 1,024 H100s", "llama3-405b", []),
]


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

        for what, example, settings in SEARCHES:
            options = [word for setting in settings for word in ("--set", setting)]
            search = measure(GPTC, "plan", FOLDER.parent / f"examples/{example}.json", *options)
            report(f"searching for {what}", search.seconds, "s", 30)
            report("its peak memory", search.peak_mib, "MiB", 2048)

        head = Workload("cpu-head", folder, "memory.loss_chunk=512")
        head.compile()
        _, cost = head.train(3)
        report("peak memory of cpu-head with loss chunks of 512", cost.peak_mib, "MiB", 700)


if __name__ == "__main__":
    main()
