"""Times gptc's training step beside PyTorch's on this machine's CPU.

A short trial finds PyTorch's fastest setting. The sides then take turns. A step's time varies
widely on a shared machine, so a ratio is taken within each round, and given as the median over the
rounds, with the lowest and the highest. A step's time is the fastest round's.
The FMA limit and the memory's bandwidth are measured in each round, and the best of those counts.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from chart import draw
from limits import Limits
from peers import PYTHON, fastest_peer, note
from workload import BENCHMARKS, Workload, load_config, parser_with_rounds

SETTINGS = {
    "eager": [],
    "eager-chunked": ["--chunked"],
    "compile": ["--compile"],
    "compile-chunked": ["--compile", "--chunked"],
}
COLUMNS = "{:<10}{:>9}{:>12}{:>21}{:>21}{:>12}{:>9}{:>10}{:>13}  {}"
HEADINGS = (
    "benchmark,gptc ms,PyTorch ms,speed-up,time over baseline,gptc share,PyTorch,gptc MiB,"
    "PyTorch MiB,fastest setting"
)


def describe_ratio(numerators: list[float], denominators: list[float]) -> str:
    ratios = [above / below for above, below in zip(numerators, denominators)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else "-"


@dataclass(frozen=True)
class Result:
    """Each pair is gptc's, then PyTorch's."""

    milliseconds: tuple[float, float]
    peak_mib: tuple[float, float]
    ratios: tuple[str, str]  # The speed-up, and the time over the baseline's.
    flops: int
    setting: str

    def shares(self, limits: Limits) -> tuple[float, float]:
        least = self.flops / limits.gflops / 1e6
        return least / self.milliseconds[0], least / self.milliseconds[1]

    def cells(self, limits: Limits) -> list[str]:
        return [
            *(f"{each:.1f}" for each in self.milliseconds),
            *self.ratios,
            *(f"{each:.0%}" for each in self.shares(limits)),
            *(f"{each:.0f}" for each in self.peak_mib),
            self.setting,
        ]


def compare(benchmark: str, arguments: argparse.Namespace, folder: Path, limits: Limits) -> Result:
    train = load_config(benchmark)["train"]
    steps = train["steps"]
    workload = Workload(benchmark, folder, f"train.precision={arguments.precision}", *arguments.set)
    if workload.plan()["precision"] != arguments.precision:
        sys.exit("error: this machine has no bf16 instructions")
    workload.compile()
    baseline = None
    if arguments.baseline:
        baseline = Workload(benchmark, Path(tempfile.mkdtemp(dir=folder)), gptc=arguments.baseline)
        baseline.compile()
    autocast = ["--bf16"] * (arguments.precision == "bf16")
    settings = {name: SETTINGS[name] + autocast for name in arguments.settings}
    pythons = [PYTHON, *arguments.python]
    peer, peer_peaks = fastest_peer("peer.py", benchmark, settings, steps, pythons)
    ours, theirs, before, peaks = [], [], [], []
    for number in range(1, arguments.rounds + 1):
        limits.measure()
        # The first step of a process touches its memory for the first time.
        seconds, cost = workload.train(steps + 1)
        ours.append(1e3 * median(seconds[1:]))
        peaks.append(cost.peak_mib)
        if baseline:
            before.append(1e3 * median(baseline.train(steps + 1)[0][1:]))
        theirs.append(1e3 * median(peer.time(steps)))
        note(f"{benchmark}: round {number}: gptc {ours[-1]:.1f} ms, PyTorch {theirs[-1]:.1f} ms")
    peer_peaks.append(peer.close())
    return Result(
        (min(ours), min(theirs)),
        (max(peaks), min(peer_peaks)),
        (describe_ratio(theirs, ours), describe_ratio(ours, before)),
        workload.plan()["flops_per_token"] * train["global_batch"] * train["seq_len"],
        peer.setting,
    )


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for gptc")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--python", action="append", default=[], help="with another PyTorch to try")
    parser.add_argument("--baseline", metavar="GPTC", help="an earlier gptc, to time in fp32 too")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the results")
    arguments = parser.parse_args()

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
    print("A share is the model's FLOP/s over the first, which is for fp32.")
    print("Memory is peak resident: gptc's highest, and PyTorch's lowest over its settings.")


if __name__ == "__main__":
    main()
