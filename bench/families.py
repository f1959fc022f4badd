"""Times a small model of each of three families beside transformers.

A short trial finds the fastest setting of transformers. The sides then take turns, and the ratio is
the median over the rounds, with the lowest and the highest.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from statistics import median

from peers import PYTHON, fastest_peer, note
from speed import describe_ratio
from workload import Workload, load_config, parser_with_rounds

BENCHMARKS = ("cpu-gemma3", "cpu-qwen3-moe", "cpu-qwen3.5")
DENSE = {"eager": ["eager"], "compiled": ["eager", "--compile"]}
GROUPED = {"grouped_mm": ["grouped_mm"], "grouped_mm, compiled": ["grouped_mm", "--compile"]}


def compare(benchmark: str, folder: Path, arguments: argparse.Namespace) -> str:
    config = load_config(benchmark)
    steps, workload = config["train"]["steps"], Workload(benchmark, folder)
    workload.compile()
    settings = {"eager": ["eager"], **GROUPED} if "num_experts" in config["model"] else DENSE
    pythons = [PYTHON, *arguments.python]
    peer, _ = fastest_peer("transformers_peer.py", benchmark, settings, steps, pythons)
    ours, theirs = [], []
    for number in range(1, arguments.rounds + 1):
        ours.append(1e3 * median(workload.train(steps + 1)[0][1:]))
        theirs.append(1e3 * median(peer.time(steps)))
        note(f"round {number}: gptc {ours[-1]:.0f} ms, transformers {theirs[-1]:.0f} ms")
    peer.close()
    times = f"gptc {min(ours):.0f} ms, transformers ({peer.setting}) {min(theirs):.0f} ms"
    return f"{benchmark}: {times}, speed-up {describe_ratio(theirs, ours)}"


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    parser.add_argument("--python", action="append", default=[], help="with another PyTorch to try")
    arguments = parser.parse_args()
    for benchmark in arguments.benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(benchmark, Path(folder), arguments), flush=True)


if __name__ == "__main__":
    main()
