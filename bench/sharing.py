"""Times a step beside one busy loop for each core, and on an idle machine."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from workload import Workload, read_rounds

# Beside busy loops, a run's speed depends on where Linux happens to place its threads, and it keeps
# that place for seconds. So each round has several short runs, and all of them are averaged.
BENCHMARK, STEPS, RUNS_PER_ROUND = "cpu-tiny", 15, 6


@contextlib.contextmanager
def busy_loops(count: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def mean_steps(cases: list[tuple[Workload, str]], rounds: int) -> list[float]:
    """The mean step in ms, for each executable and waiting policy. They take turns."""
    times: list[list[float]] = [[] for _ in cases]
    for _ in range(rounds * RUNS_PER_ROUND):
        for own, (workload, policy) in zip(times, cases):
            os.environ["OMP_WAIT_POLICY"] = policy
            own += workload.train(STEPS)[0][2:]
    return [1e3 * statistics.mean(own) for own in times]


def main() -> None:
    rounds = read_rounds(__doc__)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        usual = Workload(BENCHMARK, Path(first))
        alone = Workload(BENCHMARK, Path(second), "target.threads=1")
        usual.compile()
        alone.compile()
        default, spinning = mean_steps([(usual, ""), (usual, "active")], rounds)
        print(
            f"idle: {default:.2f} ms, {default / spinning:.3f} times spinning threads' "
            f"{spinning:.2f}; the goal is 1.03",
            flush=True,
        )
        with busy_loops(len(os.sched_getaffinity(0))):
            cases = [(usual, ""), (usual, "passive"), (alone, "")]
            default, sleeping, one = mean_steps(cases, rounds)
        print(
            f"busy: {default:.2f} ms, {default / min(sleeping, one):.3f} times the better of "
            f"sleeping threads' {sleeping:.2f} and one thread's {one:.2f}; the goal is 1.15"
        )


if __name__ == "__main__":
    main()
