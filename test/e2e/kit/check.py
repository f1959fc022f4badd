#!/usr/bin/env python3
"""Builds gptc's CUDA programs in this folder, checks them on the GPU, and times them.

It needs CMake and nvcc, and no network. Every stage builds what it needs. A failure ends only its
own row of the table that comes last. The table, every log and the traces are kept in results/.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from pathlib import Path

import checks
import timings
from building import build
from report import Report
from runner import FAILED, NOT_RUN, SKIPPED, Check, CommandError, Outcome, OutOfTimeError, Runner

# The stages of a group are built together, which keeps more cores busy. What matters most is first.
GROUPS = {
    "main": {
        "kernels": checks.kernels,
        "parity": checks.parity,
        "speed": timings.speed,
        "pytorch": timings.pytorch,
        "sanitizer": checks.sanitizer,
    },
    "parallel": {"parallel": checks.parallel},
    "choices": {"choices": timings.choices},
}
STAGES = [stage for group in GROUPS.values() for stage in group]


def choose_checks(runner: Runner, stages: list[str], globs: list[str]) -> dict[str, Check]:
    """By row, in order. The stage `build` builds for the main stages, and runs nothing."""
    rows: dict[str, Check] = {}
    for title, group in GROUPS.items():
        every = {
            f"{stage} {check.name}": check
            for stage, checks_of in group.items()
            for check in checks_of(runner)
            if any(fnmatchcase(f"{stage} {check.name}", glob) for glob in globs)
        }
        chosen = {row: check for row, check in every.items() if row.split()[0] in stages}
        built = every if "build" in stages and title == "main" else chosen
        programs = [name for each in built.values() if not each.obstacle for name in each.programs]
        if programs:
            work = partial(build, runner, f"build-{title}", programs)
            rows[f"build {title}"] = Check(title, [], work)
        rows |= chosen
    return rows


def run_check(runner: Runner, row: str, check: Check) -> Outcome:
    if time.monotonic() >= runner.deadline:
        return NOT_RUN, ""
    print(f"==> {row}", flush=True)
    try:
        return (SKIPPED, check.obstacle) if check.obstacle else check.work()
    except OutOfTimeError:
        return NOT_RUN, ""
    except CommandError as error:
        return FAILED, str(error)
    except (OSError, ValueError, LookupError, TypeError) as error:
        return FAILED, f"its output could not be read: {error!r}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", help=f"any of build, {', '.join(STAGES)}; by default all")
    add("--archive", type=Path, metavar="DIR", help="keep all results in one file in this folder")
    add("--minutes", type=float, default=9.5, help="stop after this long (default: 9.5)")
    add("--only", action="append", metavar="GLOB", help="run only such rows: 'parity *-bf16'")
    add("--text", type=Path, metavar="FILE", help="Tiny Shakespeare, to train shakespeare-char on")
    add("--sanitizer", default="", metavar="PROGRAM", help="in place of compute-sanitizer")
    add("--emulated", action="store_true", help="run on the CPU (needs Boost)")
    arguments = parser.parse_intermixed_args()
    for stage in arguments.stages:
        if stage not in ("build", *STAGES):
            parser.error(f"there is no stage '{stage}'; the stages are build, {', '.join(STAGES)}")
    if arguments.text and not arguments.text.is_file():
        parser.error(f"--text: {arguments.text} is not a file")
    try:
        if arguments.archive:
            arguments.archive.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--archive: {error}")
    return arguments


def run_checks(runner: Runner, rows: dict[str, Check], report: Report) -> None:
    """A small check spends most of its time starting CUDA, so those that can share a GPU do."""
    side_by_side = 1 if runner.emulated else min(8, len(os.sched_getaffinity(0)))
    for shares, names in groupby(rows, lambda row: rows[row].shares):
        with ThreadPoolExecutor(side_by_side if shares else 1) as pool:
            started = {pool.submit(run_check, runner, row, rows[row]): row for row in names}
            for finished in as_completed(started):
                report.outcomes[started[finished]] = finished.result()
                report.save()


def main() -> None:
    arguments = parse_arguments()
    text = arguments.text and arguments.text.resolve()
    runner = Runner(arguments.emulated, arguments.minutes, arguments.sanitizer, text)
    rows = choose_checks(runner, arguments.stages or STAGES, arguments.only or ["*"])
    if not rows:
        sys.exit("error: no row matches --only; a row's name starts with its stage")
    report = Report(runner, arguments.stages, list(rows), arguments.archive)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: runner.stop())
    report.save()
    run_checks(runner, rows, report)
    print(f"\n{report.table()}", end="")
    sys.exit(0 if report.passed else 1)


if __name__ == "__main__":
    main()
