"""The stages that build the kit and check its results. Each yields its rows' names and work."""

from __future__ import annotations

import math
import os
import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from parity.compare import GRADIENTS_FILE, QUANTITIES, TOLERANCES, differences, read_result
from runner import FAILED, KIT, OK, SKIPPED, CommandError, Runner

Outcome = tuple[str, str]  # A verdict, and its detail.
Stage = Iterator[tuple[str, Callable[[], Outcome]]]

NO_BF16 = SKIPPED, "this GPU has no bf16"


def _parity_programs(runner: Runner) -> list[str]:
    return [name for precision in TOLERANCES for name in runner.programs(f"*-{precision}")]


def _fixture_of(program: str) -> Path:
    return KIT / "fixtures" / program.rpartition("-")[0]


def _inputs_of(program: str) -> dict[str, object]:
    """A program holds the paths of the machine that emitted it."""
    fixture = _fixture_of(program)
    return {"data.train": fixture / "tokens.bin", "model.from": fixture / "model"}


def judge_attention(banner: str) -> Outcome:
    """Names each direction's kernel. That cuDNN and ours disagree means that one is wrong."""
    notes = [f"{direction} by cuDNN" for direction in re.findall(r": (\w+) by cuDNN", banner)]
    for direction, reason in re.findall(r": (\w+) flash .*; not cuDNN: (.*)", banner):
        if "'cuda.cudnn' is off" not in reason and "dropout" not in reason:
            notes.append(f"{direction} not by cuDNN: {reason}")
    notes += ["no CUDA graphs"] * ("launched one by one" in banner)
    detail = "".join(f"; {note}" for note in notes)
    return FAILED if "disagreed" in detail else OK, detail


def build(runner: Runner) -> Stage:
    def attempt(log: str, cudnn: bool) -> None:
        ninja = shutil.which("ninja")
        options = ["-G", "Ninja" if ninja else "Unix Makefiles"]
        options += [f"-DGPTC_EMULATED={runner.emulated}", f"-DGPTC_WITH_CUDNN={cudnn}"]
        runner.run("configure", ["cmake", "-S", KIT, "-B", runner.build, *options])
        targets = ["kernel-tests", *_parity_programs(runner)]
        targets += [name for file in runner.workloads for name in runner.programs(f"{file.stem}*")]
        options = ["--parallel", str(len(os.sched_getaffinity(0))), "--target", *targets]
        runner.run(
            log, ["cmake", "--build", runner.build, *options, "--", "-k0" if ninja else "-k"]
        )

    def work() -> Outcome:
        cudnn = runner.build / "runtime/cudnn"
        try:
            attempt("build", cudnn=True)
        except CommandError as error:
            if not cudnn.exists() or (cudnn / "libgptc-cudnn.a").exists():
                raise
            attempt("build-without-cudnn", cudnn=False)  # Every program would lack that library.
            return FAILED, f"built, but only without cuDNN: {error}"
        return OK, "with cuDNN" if cudnn.exists() else "without cuDNN"

    yield "programs", work


def kernels(runner: Runner) -> Stage:
    """Each suite has a process of its own, since one fault ends a process's use of the GPU."""

    def work(suite: str) -> Outcome:
        command: list[str | Path] = [runner.build / "bin/kernel-tests", f"--gtest_filter={suite}*"]
        output = runner.run(f"kernels-{suite}", command, seconds=60)
        passed, skipped = (
            len(re.findall(rf"^\[ +{word} \] .* \(\d+ ms\)$", output, re.MULTILINE))
            for word in ("OK", "SKIPPED")
        )
        verdict = OK if passed else SKIPPED if skipped else FAILED
        return verdict, f"{passed} passed" + (f", {skipped} need a newer GPU" if skipped else "")

    for suite in (
        "Rows",
        "HalfWidth",
        "Matmul",
        "Scatter",
        "Sort",
        "Grouped",
        "Attention",
        "Flash",
    ):
        yield suite.lower(), partial(work, suite)


def parity(runner: Runner) -> Stage:
    """Ten steps of each model in each precision, against transformers."""

    def work(program: str) -> Outcome:
        if program.endswith("bf16") and not runner.has_bf16:
            return NO_BF16
        gradients = runner.folder_of(program) / GRADIENTS_FILE
        command, run = runner.training(
            program, _inputs_of(program) | {"debug.gradients": gradients}
        )
        output = runner.run(program, command, seconds=60)
        expected = read_result(_fixture_of(program) / "expected")
        found = differences(read_result(run), expected, program.rpartition("-")[2])
        wrong = [each for each in found if not each.acceptable]
        for each in wrong[:10]:
            print(f"{program}: {each}", flush=True)
        worst = (
            max(math.inf if math.isnan(x.error) else x.error for x in found if x.quantity == name)
            for name in QUANTITIES
        )
        detail = "loss {:.0e}, norm {:.0e}, gradients {:.0e}, weights {:.0e}".format(*worst)
        verdict, notes = judge_attention(output)
        return FAILED if wrong else verdict, detail + notes

    for program in _parity_programs(runner):
        yield program, partial(work, program)


def sanitizer(runner: Runner) -> Stage:
    def work(tool: str) -> Outcome:
        if runner.emulated:
            return SKIPPED, "needs a GPU"
        if not shutil.which("compute-sanitizer"):
            return SKIPPED, "compute-sanitizer is not on PATH"
        # NVIDIA's own kernels are left out. Each buffer is an allocation, so that overruns show.
        prefix: list[str | Path] = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        prefix += ["--kernel-name", "kns=gptc"]
        settings = {"train.steps": 1, "debug.separate_buffers": "true"}
        programs = ("gpt2-plain-fp32", "gpt2-biases-fp16", "llama-grouped-fp16")
        for program in programs:
            command, _ = runner.training(program, _inputs_of(program) | settings)
            runner.run(f"{tool}-{program}", prefix + command, seconds=30)
        tests = runner.build / "bin/kernel-tests"
        runner.run(f"{tool}-flash", [*prefix, tests, "--gtest_filter=FlashHalf*"], seconds=30)
        return OK, f"{len(programs)} models, and flash attention"

    for tool in ("memcheck", "racecheck", "synccheck"):
        yield tool, partial(work, tool)
