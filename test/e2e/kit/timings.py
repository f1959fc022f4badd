"""The stages that time gptc and PyTorch. The emulator runs a tiny model, and gives no speed."""

from __future__ import annotations

import array
import json
import math
import os
import random
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

from checks import NO_BF16, Outcome, Stage, judge_attention
from parity.compare import TOLERANCES, read_steps
from runner import FAILED, KIT, OK, SKIPPED, CommandError, Runner

# The first step warms up, the second captures the graphs, and the third is profiled.
UNTIMED_STEPS = 3


def _random_tokens(runner: Runner, workload: Path) -> Path:
    vocabulary = json.loads(workload.read_text())["model"]["vocab_size"]
    ids = random.Random(0).choices(range(min(vocabulary, 1 << 16)), k=1 << 20)
    file = runner.build / f"{workload.stem}.bin"
    file.write_bytes(array.array("H", ids).tobytes())
    return file


def _time_by_kind(trace: Path) -> str:
    times: Counter[str] = Counter()
    for event in json.loads(trace.read_text())["traceEvents"]:
        if event["cat"] != "entry":
            times[event["name" if event["cat"] == "attention" else "cat"]] += event["dur"] / 1e3
    return ", ".join(f"{kind} {time:.3g} ms" for kind, time in times.most_common(4))


def _require_untrained_loss(workload: Path, loss: float) -> None:
    """Small random weights give every token nearly the same chance. A small batch adds noise."""
    even = math.log(json.loads(workload.read_text())["model"]["vocab_size"])
    if not even - 0.1 < loss < even + 0.5:
        raise CommandError(f"the first loss is {loss:.3f}, but should be near {even:.3f}")


def speed(runner: Runner) -> Stage:
    """Also prints each kernel's time beside its floor, and keeps a trace."""

    def work(workload: Path, program: str) -> Outcome:
        if not runner.has_bf16:
            return NO_BF16
        command, run = runner.training(program, {"data.train": _random_tokens(runner, workload)})
        trace = runner.results / f"{program}-trace.json"
        output = runner.run(program, [*command, "--profile", trace], seconds=90)
        (run / "model.safetensors").unlink()
        print(output, flush=True)
        steps = read_steps(run)
        _require_untrained_loss(workload, steps[0]["loss"])
        rate = median(step["tokens_per_second"] for step in steps[UNTIMED_STEPS:])
        (runner.results / f"{program}.rate").write_text(str(rate))
        verdict, notes = judge_attention(output)
        detail = f"{rate:,.0f} tokens/s; {_time_by_kind(trace)}{notes}"
        return verdict, "ran; the emulator says nothing of speed" if runner.emulated else detail

    def compare(programs: list[str]) -> Outcome:
        """Both attentions have trained the same weights on the same tokens, at full size."""
        if not runner.has_bf16:
            return NO_BF16
        runs = (read_steps(runner.folder_of(program)) for program in programs)
        pairs = list(zip(*runs))[:UNTIMED_STEPS]
        loss, norm = (
            max(abs(one[field] / other[field] - 1) for one, other in pairs)
            for field in ("loss", "grad_norm")
        )
        allowed = TOLERANCES["bf16"]
        agree = loss <= allowed["loss"] and norm <= allowed["gradient norm"]
        return OK if agree else FAILED, f"with and without cuDNN: loss {loss:.0e}, norm {norm:.0e}"

    for workload in runner.workloads:
        programs = runner.programs(f"{workload.stem}*")
        for program in programs:
            yield program, partial(work, workload, program)
        if len(programs) == 2:
            yield f"{workload.stem}-agreement", partial(compare, programs)


def pytorch(runner: Runner) -> Stage:
    python = os.environ.get("GPTC_TORCH_PYTHON", sys.executable)

    def work(workload: Path) -> Outcome:
        if not runner.has_bf16:
            return NO_BF16
        probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
        if subprocess.run([python, "-c", probe], check=False).returncode:
            return SKIPPED, "no PyTorch; name a Python that has it in GPTC_TORCH_PYTHON"
        device = "cpu" if runner.emulated else "cuda"
        command: list[str | Path] = [python, KIT / "gpu_peer.py", workload, "--device", device]
        output = runner.run(f"{workload.stem}-pytorch", command, seconds=150)
        report = json.loads(next(x for x in output.splitlines() if x.startswith('{"version"')))
        _require_untrained_loss(workload, report["first_loss"])
        rate = report["tokens_per_second"]
        detail = f"{rate:,.0f} tokens/s with PyTorch {report['version']}"
        ours = runner.results / f"{workload.stem}.rate"
        if ours.exists():
            detail += f"; gptc is {float(ours.read_text()) / rate:.2f} times as fast"
        return OK, f"ran, with {report['parameters']:,} parameters" if runner.emulated else detail

    for workload in runner.workloads:
        yield workload.stem, partial(work, workload)
