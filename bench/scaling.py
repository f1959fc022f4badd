"""Times two one-thread CPU ranks beside one, on cpu-char with its batch doubled.

The layouts take turns, and each is given its fastest median over the rounds. Two independent jobs,
each with half of the batch, show what the machine allows when nothing is sent.
"""

from __future__ import annotations

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from workload import Workload, load_config, read_rounds

BENCHMARK = "cpu-char"
BATCH = load_config(BENCHMARK)["train"]["global_batch"]
ALONE, INDEPENDENT = "one rank", "two independent jobs"
LAYOUTS = {
    ALONE: [],
    INDEPENDENT: [f"train.global_batch={BATCH}"],
    **{f"ZeRO stage {n}": ["target.devices=2", f"parallel.zero={n}"] for n in range(4)},
    "tensor 2": ["target.devices=2", "parallel.tensor=2"],
}


def milliseconds(workload: Workload, copies: int) -> float:
    """The slowest copy's median step. A process's first step touches cold memory."""
    steps = load_config(BENCHMARK)["train"]["steps"]
    with ThreadPoolExecutor() as pool:
        runs = pool.map(workload.train, [steps + 1] * copies)
    return 1e3 * max(median(seconds[1:]) for seconds, _ in runs)


def main() -> None:
    rounds = read_rounds(__doc__)

    common = ["target.threads=1", f"train.global_batch={2 * BATCH}", f"train.micro_batch={BATCH}"]
    times: dict[str, list[float]] = {name: [] for name in LAYOUTS}
    with tempfile.TemporaryDirectory() as parent:
        workloads = {
            name: Workload(BENCHMARK, Path(tempfile.mkdtemp(dir=parent)), *common, *settings)
            for name, settings in LAYOUTS.items()
        }
        for workload in workloads.values():
            workload.compile()
        for number in range(1, rounds + 1):
            for name, workload in workloads.items():
                times[name].append(milliseconds(workload, 2 if name == INDEPENDENT else 1))
                print(f"round {number}: {name}: {times[name][-1]:.0f} ms", file=sys.stderr)
    for name, found in times.items():
        print(f"{name:<22}{min(found):>8.0f} ms{min(times[ALONE]) / min(found):>8.2f}x")


if __name__ == "__main__":
    main()
