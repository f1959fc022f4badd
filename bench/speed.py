"""Times gptc's training step beside PyTorch's on this machine's CPU.

A short trial finds PyTorch's fastest setting. The two sides then take turns, and each is given its
fastest median over the rounds, because the same step's time varies widely on a shared machine.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from statistics import median

from peers import fastest_peer, note
from workload import BENCHMARKS, Workload, load_config

SETTINGS = {
    "eager": [],
    "eager-chunked": ["--chunked"],
    "compile": ["--compile"],
    "compile-chunked": ["--compile", "--chunked"],
}
COLUMNS = "{:<10}{:>10}{:>12}{:>10}{:>10}{:>13}  {}"


def compare(benchmark: str, arguments: argparse.Namespace, folder: Path) -> str:
    """Returns the benchmark's row of the table."""
    steps = load_config(benchmark)["train"]["steps"]
    workload = Workload(benchmark, folder, *arguments.set)
    workload.compile()
    settings = {name: SETTINGS[name] for name in arguments.settings}
    peer, peer_peaks = fastest_peer("peer.py", benchmark, settings, steps)
    ours, theirs, peaks = [], [], []
    for number in range(1, arguments.rounds + 1):
        # The first step of a process touches its memory for the first time.
        seconds, cost = workload.train(steps + 1)
        ours.append(1e3 * median(seconds[1:]))
        peaks.append(cost.peak_mib)
        theirs.append(1e3 * median(peer.time(steps)))
        note(f"{benchmark}: round {number}: gptc {ours[-1]:.1f} ms, PyTorch {theirs[-1]:.1f} ms")
    peer_peaks.append(peer.close())
    return COLUMNS.format(
        benchmark,
        f"{min(ours):.1f}",
        f"{min(theirs):.1f}",
        f"{min(theirs) / min(ours):.2f}x",
        f"{max(peaks):.0f}",
        f"{min(peer_peaks):.0f}",
        peer.setting,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--rounds", type=int, default=5, help="report no fewer than the default, 5")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for gptc")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(name, arguments, Path(folder)) for name in arguments.benchmarks]
    headings = ("gptc ms", "PyTorch ms", "speed-up", "gptc MiB", "PyTorch MiB", "fastest setting")
    print(COLUMNS.format("benchmark", *headings), *rows, sep="\n")
    print("Memory is peak resident: gptc's highest, and PyTorch's lowest over its settings.")


if __name__ == "__main__":
    main()
