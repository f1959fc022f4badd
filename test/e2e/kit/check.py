#!/usr/bin/env python3
"""Builds gptc's CUDA programs in this folder, and checks ten steps of each against transformers.

It needs a GPU, CMake and nvcc, and no network. The expected results are under fixtures/.
"""

from __future__ import annotations

import argparse
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

from parity.compare import GRADIENTS_FILE, TOLERANCES, Difference, differences, read_result

KIT = Path(__file__).resolve().parent
COLUMNS = "{:<16}" + "{:>16}" * len(TOLERANCES) + "  {}"


def build(folder: Path, emulated: bool) -> None:
    jobs = str(len(os.sched_getaffinity(0)))
    for arguments in (
        ["-S", str(KIT), "-B", str(folder), f"-DGPTC_EMULATED={'ON' if emulated else 'OFF'}"],
        ["--build", str(folder), "--parallel", jobs],
    ):
        if subprocess.run(["cmake", *arguments], check=False).returncode:
            sys.exit("error: the build failed")


def train(program: Path, fixture: Path, run: Path) -> bool:
    shutil.rmtree(run, ignore_errors=True)
    run.mkdir(parents=True)
    # The program holds the paths of the machine that emitted it.
    paths = {
        "data.train": fixture / "tokens.bin",
        "model.from": fixture / "model",
        "debug.gradients": run / GRADIENTS_FILE,
    }
    command = [str(program), "--out", str(run)]
    for key, path in paths.items():
        command += ["--set", f"{key}={path}"]
    return subprocess.run(command, check=False).returncode == 0


def worst(found: list[Difference], quantity: str) -> str:
    errors = [each.error for each in found if each.quantity == quantity]
    return f"{max(errors, key=lambda error: math.inf if math.isnan(error) else error):.1e}"


def check(fixture: Path, folder: Path) -> tuple[bool, str]:
    """Returns whether the case passed, and its row of the table."""
    name = fixture.name
    run = folder / "runs" / name
    if not train(folder / "bin" / name, fixture, run):
        return False, COLUMNS.format(name, *("-" for _ in TOLERANCES), "FAILED to run")
    found = differences(read_result(run), read_result(fixture / "expected"))
    wrong = [each for each in found if not each.acceptable]
    for each in wrong:
        print(f"{name}: {each}", flush=True)
    errors = (worst(found, quantity) for quantity in TOLERANCES)
    return not wrong, COLUMNS.format(name, *errors, "FAILED" if wrong else "ok")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emulated", action="store_true", help="run on the CPU (needs Boost)")
    emulated = parser.parse_args().emulated
    if not shutil.which("cmake"):
        sys.exit("error: cmake is missing; install it, or put it on PATH")

    folder = KIT / ("build-emulated" if emulated else "build")
    build(folder, emulated)
    results = [check(fixture, folder) for fixture in sorted((KIT / "fixtures").iterdir())]

    print(f"\nLargest errors against transformers, on {'the emulator' if emulated else 'the GPU'}:")
    print(COLUMNS.format("case", *TOLERANCES, "result"))
    print(*(row for _, row in results), sep="\n")
    print(COLUMNS.format("allowed", *(f"{limit:.1e}" for limit in TOLERANCES.values()), ""))
    sys.exit(0 if all(passed for passed, _ in results) else 1)


if __name__ == "__main__":
    main()
