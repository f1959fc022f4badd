"""Times the planner's choice beside a grid of fixed layouts, under a tight budget on the CPU.

The layouts that fit take turns, and each is given its fastest step over the rounds. The same runs
give the error of the estimated times, and the resident memory beside the planned.
"""

from __future__ import annotations

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from workload import GPTC, Workload, read_rounds

BENCHMARK = "cpu-planner"
AUTOMATIC = "automatic"
ARRANGEMENTS = {
    "1 rank": [],
    "2 ranks": ["target.devices=2", "memory.budget=150MiB"],
}
MEBIBYTE = 2**20


def grid(ranks: int) -> dict[str, list[str]]:
    if ranks == 1:
        keys = ["train.micro_batch", "memory.recompute", "memory.loss_chunk"]
        values: list[list[object]] = [[1, 2, 4, 8], ["none", "selective", "full"], [64, 256, 1024]]
    else:
        keys = ["train.micro_batch", "memory.recompute", "parallel.tensor", "parallel.zero"]
        values = [[1, 2, 4], ["none", "full"], [1, 2], [0, 1, 2, 3]]
    layouts = {AUTOMATIC: list[str]()}
    for chosen in itertools.product(*values):
        settings = [f"{key}={value}" for key, value in zip(keys, chosen, strict=True)]
        layouts[" ".join(settings)] = settings
    return layouts


def plan(workload: Workload) -> dict[str, Any]:
    command = [GPTC, "plan", *workload.arguments, "--json"]
    found: dict[str, Any] = json.loads(
        subprocess.run(command, capture_output=True, check=False).stdout
    )
    return found


def compare(arrangement: list[str], rounds: int, parent: str) -> None:
    workloads, plans, programs = {}, {}, set()
    for name, settings in grid(2 if arrangement else 1).items():
        workload = Workload(BENCHMARK, Path(tempfile.mkdtemp(dir=parent)), *arrangement, *settings)
        planned = plan(workload)
        # Some settings change nothing, such as a ZeRO stage when there is one data-parallel rank.
        program = (planned["device_bytes"], planned["estimates"]["step_seconds"])
        if planned["fits"] and program not in programs:
            workload.compile()
            workloads[name], plans[name] = workload, planned
            programs.add(program)

    seconds = dict.fromkeys(workloads, float("inf"))
    resident = dict.fromkeys(workloads, 0.0)
    for number in range(1, rounds + 1):
        print(f"round {number} of {len(workloads)} layouts", file=sys.stderr)
        for name, workload in workloads.items():
            steps, cost = workload.train(2)  # A process's first step touches cold memory.
            seconds[name] = min(seconds[name], steps[1])
            resident[name] = max(resident[name], cost.peak_mib)

    errors = {name: plans[name]["estimates"]["step_seconds"] / seconds[name] - 1 for name in plans}
    over = {name: resident[name] - plans[name]["device_bytes"] / MEBIBYTE for name in plans}
    print(f"{'ms':>6}{'estimate':>10}{'plan, MiB':>11}{'resident':>10}  layout")
    for name in sorted(plans, key=seconds.__getitem__):
        print(
            f"{1e3 * seconds[name]:>6.0f}{errors[name]:>+10.0%}"
            f"{plans[name]['device_bytes'] / MEBIBYTE:>11.0f}{resident[name]:>10.0f}"
            f"  {plans[name]['layout']}{' (automatic)' if name == AUTOMATIC else ''}"
        )
    sizes = [abs(error) for error in errors.values()]
    print(
        f"{len(plans)} layouts; the automatic one takes "
        f"{seconds[AUTOMATIC] / min(seconds.values()):.3f} times the fastest; "
        f"the estimates' median error is {median(sizes):.0%}, and the largest {max(sizes):.0%}; "
        f"resident memory exceeds the plan by at most {max(over.values()):.0f} MiB\n"
    )


def main() -> None:
    rounds = read_rounds(__doc__)
    for name, arrangement in ARRANGEMENTS.items():
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as parent:
            compare(arrangement, rounds, parent)


if __name__ == "__main__":
    main()
