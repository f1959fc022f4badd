"""Times two one-thread CPU ranks beside one, along each axis, on a model that suits the axis.

The layouts take turns, and each is given its fastest median over the rounds. Two independent jobs,
each with half of the batch, show what the machine allows when nothing is sent.
"""

from __future__ import annotations

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from workload import Workload, read_rounds

ALONE, INDEPENDENT = "one rank", "two independent jobs"
STEPS = 3


def _along(axis: str) -> dict[str, list[str]]:
    return {f"{axis} 2": ["target.devices=2", "parallel.tensor=1", f"parallel.{axis}=2"]}


# For each benchmark: the settings of all its layouts, and those of each.
COMPARISONS: dict[str, tuple[list[str], dict[str, list[str]]]] = {
    "cpu-char": (
        ["train.global_batch=16", "train.micro_batch=1"],
        {
            INDEPENDENT: ["train.global_batch=8"],
            **{f"ZeRO stage {n}": ["target.devices=2", f"parallel.zero={n}"] for n in range(4)},
            **_along("tensor"),
            **_along("pipeline"),
        },
    ),
    "cpu-llama": ([], _along("context")),
    "cpu-many-experts": ([], _along("expert")),
}


def milliseconds(workload: Workload, copies: int) -> float:
    """The slowest copy's median step. A process's first step touches cold memory."""
    with ThreadPoolExecutor() as pool:
        runs = pool.map(workload.train, [STEPS + 1] * copies)
    return 1e3 * max(median(seconds[1:]) for seconds, _ in runs)


def compare(benchmark: str, rounds: int) -> None:
    common, others = COMPARISONS[benchmark]
    layouts: dict[str, list[str]] = {ALONE: [], **others}
    with tempfile.TemporaryDirectory() as parent:
        workloads = {
            name: Workload(
                benchmark, Path(tempfile.mkdtemp(dir=parent)), "target.threads=1", *common, *own
            )
            for name, own in layouts.items()
        }
        times: dict[str, list[float]] = {name: [] for name in workloads}
        for workload in workloads.values():
            workload.compile()
        for number in range(1, rounds + 1):
            for name, workload in workloads.items():
                times[name].append(milliseconds(workload, 2 if name == INDEPENDENT else 1))
                print(f"round {number}: {name}: {times[name][-1]:.0f} ms", file=sys.stderr)
    for name, found in times.items():
        speed = min(times[ALONE]) / min(found)
        print(f"{benchmark:<18}{name:<22}{min(found):>8.0f} ms{speed:>8.2f}x", flush=True)


def main() -> None:
    rounds = read_rounds(__doc__)
    for benchmark in COMPARISONS:
        compare(benchmark, rounds)


if __name__ == "__main__":
    main()
