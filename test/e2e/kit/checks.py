"""The stages that check results. Each yields its rows' checks."""

from __future__ import annotations

import json
import math
import re
import shutil
from functools import partial
from pathlib import Path

from parity.compare import (
    GRADIENTS_FILE,
    QUANTITIES,
    TOLERANCES,
    differences,
    read_result,
    read_steps,
)
from programs import LAYOUTS, LONG_ROWS, PARITY, RESUMED, SANITIZED, Parity, Settings
from runner import FAILED, KIT, OK, SKIPPED, Check, Outcome, Runner, Stage, Steps

KERNEL_TESTS = "kernel-tests"
FAULTS = "it (disagreed|gave different|crashed|did not finish|was not tried)|the trial stopped"
SUITES = (
    *("Rows", "HeldRow", "HalfWidth", "Matmul", "Epilogue", "Fp8", "Nf4", "Scatter"),
    *("Sort", "Grouped", "Attention", "Flash", "Recurrent", "FarRows"),
)


def _inputs_of(program: Parity) -> Settings:
    """A program holds the paths of the machine that emitted it."""
    fixture = KIT / "fixtures" / program.case
    folders = {"model.from": "model", "lora.from": "adapter", "distill.teacher": "teacher"}
    inputs = {key: fixture / name for key, name in (folders | {"data.train": "tokens.bin"}).items()}
    return {key: path for key, path in inputs.items() if path.exists()}


def _obstacle_to(runner: Runner, program: Parity) -> str:
    if program.devices > max(runner.gpus, 1):
        return f"needs {program.devices} GPUs"
    return runner.bf16_obstacle if program.precision == "bf16" else ""


def kernels_of(run: Path) -> str:
    """What the run's banner says of each kernel's implementation, a line each."""
    return "\n".join(json.loads((run / "banner.json").read_text("utf-8"))["kernels"])


def judge_kernels(banner: str, output: str = "") -> Outcome:
    """Says where attention ran. A library may refuse or be slow, but not be wrong or crash."""
    notes = [f"{direction} by cuDNN" for direction in re.findall(r": (\w+) by cuDNN", banner)]
    for direction, reason in re.findall(r": (\w+) flash .*; not cuDNN: (.*)", banner):
        if "'cuda.cudnn' is off" not in reason and "dropout" not in reason:
            notes.append(f"{direction} not by cuDNN: {reason}")
    everything = f"{banner}\n{output}"  # Only the first rank has a banner; the others warn.
    notes += sorted(
        set(
            re.findall(
                r"not (?:algorithm \d+|CUTLASS|\w+'s [\w -]+): it .*|the trial stopped.*",
                everything,
            )
        )
    )
    fused = sorted(set(re.findall(r"(CUTLASS|gptc's tensor-core tiles) with the epilogue", banner)))
    notes += [f"epilogues in {each}" for each in fused]
    notes += ["no CUDA graphs"] * ("launched one by one" in output)
    detail = "".join(f"; {note}" for note in notes)
    return FAILED if re.search(FAULTS, detail) else OK, detail


def compare_steps(steps: Steps, expected: Steps) -> Outcome:
    """Of two runs in which at least one computed in bf16."""
    if len(steps) != len(expected):
        return FAILED, f"{len(steps)} steps, against {len(expected)}"
    loss, norm = (
        max(abs(one[field] / other[field] - 1) for one, other in zip(steps, expected))
        for field in ("loss", "grad_norm")
    )
    agree = loss <= TOLERANCES["bf16"]["loss"] and norm <= TOLERANCES["bf16"]["gradient norm"]
    return OK if agree else FAILED, f"loss {loss:.0e} and norm {norm:.0e}"


def kernels(runner: Runner) -> Stage:
    """Each suite has a process of its own, since one fault ends a process's use of the GPU."""

    def work(suite: str) -> Outcome:
        command = [str(runner.build / "bin" / KERNEL_TESTS), f"--gtest_filter={suite}*"]
        output = runner.run(f"kernels-{suite}", command, seconds=60)
        passed, skipped = (
            len(re.findall(rf"^\[ +{word} \] .* \(\d+ ms\)$", output, re.MULTILINE))
            for word in ("OK", "SKIPPED")
        )
        verdict = OK if passed else SKIPPED if skipped else FAILED
        return verdict, f"{passed} passed" + (f", {skipped} need a newer GPU" if skipped else "")

    for suite in SUITES:
        yield Check(suite.lower(), [KERNEL_TESTS], partial(work, suite), shares=True)


def _train(runner: Runner, program: Parity, run: Path, settings: Settings) -> str:
    settings = _inputs_of(program) | {"debug.gradients": run / GRADIENTS_FILE} | settings
    return runner.run(run.name, runner.training(program.name, run, settings), seconds=60)


def _compare_with_transformers(runner: Runner, program: Parity) -> Outcome:
    run = runner.fresh_folder(program.name)
    output = _train(runner, program, run, {})
    expected = read_result(KIT / "fixtures" / program.case / "expected")
    found = differences(read_result(run), expected, program.precision)
    wrong = [each for each in found if not each.acceptable]
    for each in wrong[:10]:
        print(f"{program.name}: {each}", flush=True)
    worst = (
        max(math.inf if math.isnan(x.error) else x.error for x in found if x.quantity == name)
        for name in QUANTITIES
    )
    detail = "loss {:.0e}, norm {:.0e}, gradients {:.0e}, weights {:.0e}".format(*worst)
    verdict, notes = judge_kernels(kernels_of(run), output)
    return FAILED if wrong else verdict, detail + notes


def _compare_with_cpu(runner: Runner, name: str) -> Outcome:
    run, fixture = runner.fresh_folder(name), KIT / "fixtures" / name
    settings = {"data.train": fixture / "tokens.bin", "checkpoint.enabled": False}
    runner.run(name, runner.training(name, run, settings), seconds=60)
    verdict, detail = compare_steps(read_steps(run), read_steps(fixture))
    held = re.findall(r"holding each row on the chip|reading about .* again", kernels_of(run))
    trials, notes = judge_kernels(kernels_of(run))
    detail = "; ".join([f"{detail} from the CPU's", *sorted(set(held))])
    return verdict if trials == OK else FAILED, detail + notes


def _parity_checks(runner: Runner, programs: list[Parity]) -> Stage:
    for program in programs:
        work = partial(_compare_with_transformers, runner, program)
        obstacle = _obstacle_to(runner, program)
        yield Check(program.name, [program.name], work, obstacle, shares=program.devices == 1)


def parity(runner: Runner) -> Stage:
    """Ten steps of each model, against transformers."""

    def resume() -> Outcome:
        whole, halves = runner.fresh_folder("unbroken"), runner.fresh_folder("resumed")
        _train(runner, RESUMED, whole, {})
        _train(runner, RESUMED, halves, {"train.steps": 4})
        # Without timing, only the saved choices lead to the same kernels.
        output = _train(runner, RESUMED, halves, {"cuda.tune": False})
        if "resuming at step 4" not in output or "algorithm as saved" not in kernels_of(halves):
            return FAILED, "the run did not resume with its saved choices"
        if read_result(whole) != read_result(halves):
            return FAILED, "the resumed run differs from an unbroken one"
        return OK, "the same bits as an unbroken run"

    yield from _parity_checks(runner, PARITY)
    for name in LONG_ROWS:
        work = partial(_compare_with_cpu, runner, name)
        yield Check(name, [name], work, runner.bf16_obstacle, shares=True)
    yield Check("resume", [RESUMED.name], resume, _obstacle_to(runner, RESUMED), shares=True)


def parallel(runner: Runner) -> Stage:
    return _parity_checks(runner, LAYOUTS)


def _find_sanitizer(runner: Runner) -> str:
    """nvcc's folder need not be on PATH."""
    if runner.sanitizer or runner.emulated:
        return runner.sanitizer
    name = "compute-sanitizer"
    return shutil.which(name) or shutil.which(f"/usr/local/cuda/bin/{name}") or ""


def sanitizer(runner: Runner) -> Stage:
    found = _find_sanitizer(runner)

    def work(tool: str) -> Outcome:
        # NVIDIA's own kernels are left out, and so is the trial's process.
        prefix = [found, "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=gptc"]
        prefix += ["--target-processes", "application-only"]
        # Each buffer is an allocation, so that overruns show.
        settings = {"train.steps": 1, "debug.separate_buffers": True, "cuda.tune": False}
        for program in SANITIZED:
            run = runner.fresh_folder(f"{tool}-{program.name}")
            command = runner.training(program.name, run, _inputs_of(program) | settings)
            runner.run(run.name, [*prefix, *command], seconds=30)
        tests = [str(runner.build / "bin" / KERNEL_TESTS), "--gtest_filter=FlashHalf*:HeldRow*"]
        runner.run(f"{tool}-kernels", prefix + tests, seconds=60)
        return OK, f"{len(SANITIZED)} models, flash attention and held rows"

    missing = "needs a GPU" if runner.emulated else "no compute-sanitizer; name it with --sanitizer"
    programs = [KERNEL_TESTS, *(program.name for program in SANITIZED)]
    for tool in ("memcheck", "racecheck", "synccheck"):
        yield Check(tool, programs, partial(work, tool), "" if found else missing, shares=True)
