#!/usr/bin/env python3
"""Builds gptc's CUDA programs in this folder, checks them on the GPU, and times them.

It needs CMake and nvcc, and no network. A failure ends only its own row of the table that comes
last. The table, every log and the traces are kept in results/.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator

import checks
import timings
from runner import FAILED, CommandError, Row, Runner, ask_gpu

STAGES = {
    "build": checks.build,
    "kernels": checks.kernels,
    "parity": checks.parity,
    "speed": timings.speed,
    "sanitizer": checks.sanitizer,
    "pytorch": timings.pytorch,
}


def run_stage(runner: Runner, stage: str) -> Iterator[Row]:
    for name, work in STAGES[stage](runner):
        print(f"==> {stage} {name}", flush=True)
        try:
            verdict, detail = work()
        except CommandError as error:
            verdict, detail = FAILED, str(error)
        except (OSError, ValueError, KeyError, TypeError) as error:
            verdict, detail = FAILED, f"its output could not be read: {error!r}"
        yield Row(f"{stage} {name}", verdict, detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"any of {', '.join(STAGES)}; by default all")
    parser.add_argument("--emulated", action="store_true", help="run on the CPU (needs Boost)")
    parser.add_argument("--minutes", type=float, default=9.5, help="give up after this long")
    arguments = parser.parse_args()
    for stage in arguments.stages:
        if stage not in STAGES:
            parser.error(f"there is no stage '{stage}'; the stages are {', '.join(STAGES)}")

    start = time.monotonic()
    runner = Runner(arguments.emulated, arguments.minutes)
    chosen = [stage for stage in STAGES if stage in (arguments.stages or STAGES)]
    rows = [row for stage in chosen for row in run_stage(runner, stage)]

    device = "the emulator" if runner.emulated else ask_gpu("name,driver_version,power.limit")
    table = f"Results on {device or 'an unknown GPU'}, in {time.monotonic() - start:.0f} s:\n"
    table += "".join(f"{row.name:<36}{row.verdict:<9}{row.detail}\n" for row in rows)
    (runner.results / f"table-{'-'.join(arguments.stages) or 'all'}.txt").write_text(table)
    print(f"\n{table}", end="")
    sys.exit(1 if any(row.verdict == FAILED for row in rows) else 0)


if __name__ == "__main__":
    main()
