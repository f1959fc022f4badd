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

STEPS = {"cpu-tiny": 100, "cpu-char": 6}


@contextlib.contextmanager
def busy_loops(count: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def mean_steps(cases: list[tuple[Workload, str]], steps: int, rounds: int) -> list[float]:
    """For each executable and waiting policy, the median of its rounds' mean step, in ms."""
    times: list[list[float]] = [[] for _ in cases]
    for _ in range(rounds):
        for own, (workload, policy) in zip(times, cases):
            os.environ["OMP_WAIT_POLICY"] = policy
            own.append(1e3 * statistics.mean(workload.train(steps)[0][1:]))
    return [statistics.median(own) for own in times]


def main() -> None:
    rounds = read_rounds(__doc__)
    for benchmark, steps in STEPS.items():
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            usual = Workload(benchmark, Path(first))
            alone = Workload(benchmark, Path(second), "target.threads=1")
            usual.compile()
            alone.compile()
            default, spinning = mean_steps([(usual, ""), (usual, "active")], steps, rounds)
            print(
                f"{benchmark} idle: {default:.2f} ms, {default / spinning:.3f} times spinning "
                f"threads' {spinning:.2f}; the goal is 1.03",
                flush=True,
            )
            with busy_loops(len(os.sched_getaffinity(0))):
                cases = [(usual, ""), (usual, "passive"), (alone, "")]
                default, sleeping, one = mean_steps(cases, steps, rounds)
            print(
                f"{benchmark} busy: {default:.2f} ms, {default / min(sleeping, one):.3f} times the "
                f"better of sleeping threads' {sleeping:.2f} and one thread's {one:.2f}; the goal "
                "is 1.15",
                flush=True,
            )


if __name__ == "__main__":
    main()
