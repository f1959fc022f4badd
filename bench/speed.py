"""Times gptc's training step beside PyTorch's on this machine's CPU.

A short trial finds PyTorch's fastest setting. The two sides then take turns, and each is given its
fastest median over the rounds, because the same step's time varies widely on a shared machine.
The FMA limit and the memory's bandwidth are measured in each round, and the best of those counts.
"""

from __future__ import annotations

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from chart import draw
from limits import Limits
from peers import fastest_peer, note
from workload import BENCHMARKS, Workload, load_config

SETTINGS = {
    "eager": [],
    "eager-chunked": ["--chunked"],
    "compile": ["--compile"],
    "compile-chunked": ["--compile", "--chunked"],
}
COLUMNS = "{:<10}{:>9}{:>12}{:>10}{:>12}{:>9}{:>10}{:>13}  {}"
HEADINGS = (
    "benchmark,gptc ms,PyTorch ms,speed-up,gptc share,PyTorch,gptc MiB,PyTorch MiB,fastest setting"
)


@dataclass(frozen=True)
class Result:
    """Each pair is gptc's, then PyTorch's."""

    milliseconds: tuple[float, float]
    peak_mib: tuple[float, float]
    flops: int
    setting: str

    def shares(self, limits: Limits) -> tuple[float, float]:
        least = self.flops / limits.gflops / 1e6
        return least / self.milliseconds[0], least / self.milliseconds[1]

    def cells(self, limits: Limits) -> list[str]:
        return [
            *(f"{each:.1f}" for each in self.milliseconds),
            f"{self.milliseconds[1] / self.milliseconds[0]:.2f}x",
            *(f"{each:.0%}" for each in self.shares(limits)),
            *(f"{each:.0f}" for each in self.peak_mib),
            self.setting,
        ]


def compare(benchmark: str, arguments: argparse.Namespace, folder: Path, limits: Limits) -> Result:
    train = load_config(benchmark)["train"]
    steps = train["steps"]
    workload = Workload(benchmark, folder, *arguments.set)
    workload.compile()
    settings = {name: SETTINGS[name] for name in arguments.settings}
    peer, peer_peaks = fastest_peer("peer.py", benchmark, settings, steps)
    ours, theirs, peaks = [], [], []
    for number in range(1, arguments.rounds + 1):
        limits.measure()
        # The first step of a process touches its memory for the first time.
        seconds, cost = workload.train(steps + 1)
        ours.append(1e3 * median(seconds[1:]))
        peaks.append(cost.peak_mib)
        theirs.append(1e3 * median(peer.time(steps)))
        note(f"{benchmark}: round {number}: gptc {ours[-1]:.1f} ms, PyTorch {theirs[-1]:.1f} ms")
    peer_peaks.append(peer.close())
    return Result(
        (min(ours), min(theirs)),
        (max(peaks), min(peer_peaks)),
        workload.plan()["flops_per_token"] * train["global_batch"] * train["seq_len"],
        peer.setting,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--rounds", type=int, default=5, help="report no fewer than the default, 5")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for gptc")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the results")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        limits = Limits(Path(folder))
        results = {
            name: compare(name, arguments, Path(folder), limits) for name in arguments.benchmarks
        }
    print(COLUMNS.format(*HEADINGS.split(",")))
    for name, result in results.items():
        print(COLUMNS.format(name, *result.cells(limits)))
    if arguments.chart:
        shares = {name: result.shares(limits) for name, result in results.items()}
        arguments.chart.write_text(draw(shares))
    print(f"The machine's limits are {limits.gflops:.0f} GFLOP/s and {limits.gigabytes:.0f} GB/s.")
    print("A share is the model's FLOP/s over the first.")
    print("Memory is peak resident: gptc's highest, and PyTorch's lowest over its settings.")


if __name__ == "__main__":
    main()
