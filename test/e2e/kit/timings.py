"""The stages that time gptc and PyTorch. The emulator runs a tiny model, and gives no speed."""

from __future__ import annotations

import array
import json
import math
import random
import re
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from checks import compare_steps, judge_kernels, kernels_of
from parity.compare import read_steps
from programs import Choice, Settings, Timed
from runner import (
    FAILED,
    KIT,
    OK,
    SKIPPED,
    TORCH_PYTHON,
    Check,
    CommandError,
    Outcome,
    Runner,
    Stage,
    Steps,
)

# The first step warms up, the second captures the graphs, and the third is profiled.
UNTIMED_STEPS = 3
NO_SPEED = "ran; the emulator says nothing of speed"


def _config_of(program: Timed) -> Path:
    return KIT / f"workloads/{program.name}.json"


def _model_of(program: Timed) -> dict[str, Any]:
    return dict(json.loads(_config_of(program).read_text())["model"])


def _random_tokens(runner: Runner, program: Timed) -> Path:
    vocabulary = min(_model_of(program)["vocab_size"], 1 << 16)
    file = runner.build / f"tokens-{vocabulary}.bin"
    ids = random.Random(0).choices(range(vocabulary), k=1 << 20)
    file.write_bytes(array.array("H", ids).tobytes())
    return file


def _random_pairs(runner: Runner, program: Timed) -> Path:
    """Each pair fills a sequence. The file is in safetensors' format, as `gptc tokenize` writes."""
    count, quarter = 16, program.settings["train.seq_len"] // 4
    answer = [0] * (quarter - 1) + [1] * quarter
    ids = random.Random(0).choices(range(_model_of(program)["vocab_size"]), k=count * 4 * quarter)
    tensors = {
        "tokens": array.array("i", ids),
        "lengths": array.array("i", [4 * quarter] * count),
        "lines": array.array("i", range(1, count + 1)),
        "trained": array.array("B", [0, *answer, 2, *answer] * count),
    }
    notes = {"format": "gptc-conversations", "version": "1", "pairs": "true", "unit": "line"}
    notes |= {"source": "random", "train_on": "answers", "end_tokens": "[]"}
    header: dict[str, Any] = {"__metadata__": notes}
    data = b""
    for name, values in tensors.items():
        start, data = len(data), data + values.tobytes()
        header[name] = {"shape": [len(values)], "data_offsets": [start, len(data)]}
        header[name]["dtype"] = "I32" if values.typecode == "i" else "U8"
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file = runner.build / f"{program.name}-pairs.bin"
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return file


def _time_by_kind(trace: Path) -> str:
    times: Counter[str] = Counter()
    for event in json.loads(trace.read_text())["traceEvents"]:
        if event["cat"] != "entry":
            times[event["name" if event["cat"] == "attention" else "cat"]] += event["dur"] / 1e3
    return ", ".join(f"{kind} {time:.3g} ms" for kind, time in times.most_common(4))


def _require_untrained_loss(program: Timed, loss: float) -> None:
    """Random weights add half of the logits' variance to the loss of an even guess."""
    model = _model_of(program)
    even = math.log(model["vocab_size"])
    expected = even + model["hidden_size"] * 0.02**2 / 2
    if program.on_pairs:
        even = expected = math.log(2)
    if not even - 0.1 < loss < expected + 0.35:
        raise CommandError(f"the first loss is {loss:.3f}, but should be near {expected:.3f}")


def _rate_of(steps: Steps) -> float:
    return float(median(step["tokens_per_second"] for step in steps[UNTIMED_STEPS:]))


def _time(runner: Runner, name: str, program: Timed, settings: Settings) -> Outcome:
    """Its log has each kernel's time beside its floor. It also keeps a trace."""
    run, trace = runner.fresh_folder(name), runner.results / f"{name}-trace.json"
    write_data = _random_pairs if program.on_pairs else _random_tokens
    settings = settings | {"data.train": write_data(runner, program)}
    command = runner.training(program.name, run, settings | {"checkpoint.enabled": False})
    seconds = 400 if "memory.offload" in program.settings else 120
    try:
        output = runner.run(name, [*command, "--profile", trace], seconds)
    except CommandError as error:
        refusal = re.findall(r".*(?:is too large for|needs sm_).*", error.output)
        if not refusal:
            raise
        return SKIPPED, refusal[0]
    steps = read_steps(run)
    _require_untrained_loss(program, steps[0]["loss"])
    runner.timed_steps[name] = steps
    verdict, notes = judge_kernels(kernels_of(run), output)
    detail = f"{_rate_of(steps):,.0f} tokens/s; {_time_by_kind(trace)}{notes}"
    return verdict, NO_SPEED if runner.emulated else detail


def _steps_of(runner: Runner, program: Timed) -> Steps:
    """A ratio's two sides are timed by one command, and so on one card."""
    if program.name not in runner.timed_steps:
        verdict, detail = _time(runner, program.name, program, {})
        if verdict == SKIPPED:
            raise CommandError(f"{program.name} did not run: {detail}")
    return runner.timed_steps[program.name]


def _learn(runner: Runner, program: Timed) -> Outcome:
    """nanoGPT's run of shakespeare-char reaches 1.47. The emulator has time for a few steps."""
    run = runner.fresh_folder("text")
    settings: Settings = {"data.train": runner.text, "data.tokenizer": "char", "train.steps": 5000}
    if runner.emulated:
        settings |= {"train.steps": 30, "optimizer.lr": 1e-2, "optimizer.warmup_steps": 0}
        settings |= {"eval.batches": 2}
    command = runner.training(program.name, run, settings | {"checkpoint.enabled": False})
    runner.run("text", command, seconds=180)
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    losses = [record["val_loss"] for record in records if "val_loss" in record]
    bound = losses[0] - 1 if runner.emulated else 1.5
    detail = f"validation loss from {losses[0]:.3f} to {min(losses):.3f}; must be under {bound:.2f}"
    return OK if min(losses) < bound else FAILED, detail


def speed(runner: Runner) -> Stage:
    for program in runner.workloads.main:
        work = partial(_time, runner, program.name, program, {})
        yield Check(program.name, [program.name], work, runner.bf16_obstacle)
    program = runner.workloads.main[0]
    obstacle = runner.bf16_obstacle if runner.text else "name Tiny Shakespeare's file with --text"
    yield Check("text", [program.name], partial(_learn, runner, program), obstacle)


def choices(runner: Runner) -> Stage:
    """Times each open choice beside the default."""

    def work(choice: Choice) -> Outcome:
        verdict, detail = _time(runner, choice.name, choice.program, choice.run_settings)
        if verdict == SKIPPED or not choice.baseline:
            return verdict, detail
        steps, baseline = runner.timed_steps[choice.name], _steps_of(runner, choice.baseline)
        if not runner.emulated:
            detail = f"{_rate_of(steps) / _rate_of(baseline):.3f} times the default; {detail}"
        if not choice.trains_the_same:
            return verdict, detail
        # Both have trained the same weights on the same tokens, at full size.
        agreement, errors = compare_steps(steps[:UNTIMED_STEPS], baseline[:UNTIMED_STEPS])
        return verdict if agreement == OK else FAILED, f"{detail}; {errors} from the default's"

    for choice in runner.workloads.choices:
        programs = [each.name for each in (choice.program, choice.baseline) if each]
        yield Check(choice.name, programs, partial(work, choice), runner.bf16_obstacle)


def pytorch(runner: Runner) -> Stage:
    def work(program: Timed) -> Outcome:
        probe = "import importlib.util; print(bool(importlib.util.find_spec('torch')))"
        if "True" not in runner.run("find-pytorch", [TORCH_PYTHON, "-c", probe]):
            return SKIPPED, "no PyTorch; name a Python that has it in GPTC_TORCH_PYTHON"
        command = [TORCH_PYTHON, str(KIT / "gpu_peer.py"), str(_config_of(program))]
        command += ["--device", "cpu" if runner.emulated else "cuda"]
        output = runner.run(f"{program.name}-pytorch", command, seconds=150)
        report = json.loads([x for x in output.splitlines() if x.startswith('{"version"')][-1])
        _require_untrained_loss(program, report["first_loss"])
        rate, ours = report["tokens_per_second"], _rate_of(_steps_of(runner, program))
        detail = f"PyTorch {report['version']}, {report['compiled_graphs']} graphs compiled: "
        if runner.emulated:
            return OK, f"{detail}ran, with {report['parameters']:,} parameters"
        return OK, f"{detail}{rate:,.0f} tokens/s; gptc is {ours / rate:.2f} times as fast"

    for program in runner.workloads.main:
        yield Check(program.name, [program.name], partial(work, program), runner.bf16_obstacle)
