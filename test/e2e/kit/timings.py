"""The stages that time gptc and PyTorch. The emulator runs a tiny model, and gives no speed."""

from __future__ import annotations

import array
import json
import os
import random
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

from checks import Outcome, Stage
from runner import KIT, OK, SKIPPED, Runner

# The first step warms up, the second captures the graphs, and the third is profiled.
UNTIMED_STEPS = 3


def _random_tokens(runner: Runner, workload: Path) -> Path:
    vocabulary = json.loads(workload.read_text())["model"]["vocab_size"]
    ids = random.Random(0).choices(range(min(vocabulary, 1 << 16)), k=1 << 20)
    file = runner.build / f"{workload.stem}.bin"
    file.write_bytes(array.array("H", ids).tobytes())
    return file


def _time_by_category(trace: Path) -> str:
    times: Counter[str] = Counter()
    for event in json.loads(trace.read_text())["traceEvents"]:
        if event["cat"] != "entry":
            times[event["cat"]] += event["dur"]
    total = sum(times.values())
    return ", ".join(f"{name} {time / total:.0%}" for name, time in times.most_common(3))


def speed(runner: Runner) -> Stage:
    """Also prints each kernel's time beside its floor, and keeps a trace."""

    def work(workload: Path, program: str) -> Outcome:
        command, run = runner.training(program, {"data.train": _random_tokens(runner, workload)})
        trace = runner.results / f"{program}-trace.json"
        output = runner.run(program, [*command, "--profile", trace], seconds=90)
        (run / "model.safetensors").unlink()
        print(output, flush=True)
        steps = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        rate = median(step["tokens_per_second"] for step in steps[UNTIMED_STEPS:])
        (runner.results / f"{program}.rate").write_text(str(rate))
        attention = "cuDNN" if "by cuDNN" in output else "generated"
        detail = f"{rate:,.0f} tokens/s; {_time_by_category(trace)} ({attention} attention)"
        return OK, "ran; the emulator says nothing of speed" if runner.emulated else detail

    for workload in runner.workloads:
        for program in runner.programs(f"{workload.stem}*"):
            yield program, partial(work, workload, program)


def pytorch(runner: Runner) -> Stage:
    python = os.environ.get("GPTC_TORCH_PYTHON", sys.executable)

    def work(workload: Path) -> Outcome:
        probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
        if subprocess.run([python, "-c", probe], check=False).returncode:
            return SKIPPED, "no PyTorch; name a Python that has it in GPTC_TORCH_PYTHON"
        device = "cpu" if runner.emulated else "cuda"
        command: list[str | Path] = [python, KIT / "gpu_peer.py", workload, "--device", device]
        output = runner.run(f"{workload.stem}-pytorch", command, seconds=150)
        report = json.loads(next(x for x in output.splitlines() if x.startswith('{"version"')))
        rate = report["tokens_per_second"]
        detail = f"{rate:,.0f} tokens/s with PyTorch {report['version']}"
        ours = runner.results / f"{workload.stem}.rate"
        if ours.exists():
            detail += f"; gptc is {float(ours.read_text()) / rate:.2f} times as fast"
        return OK, f"ran, with {report['parameters']:,} parameters" if runner.emulated else detail

    for workload in runner.workloads:
        yield workload.stem, partial(work, workload)
