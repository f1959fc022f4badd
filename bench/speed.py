"""Times gptc's training step beside PyTorch's on this machine's CPU.

A short trial finds PyTorch's fastest setting. The two sides then take turns, and each is given its
fastest median over the rounds, because the same step's time varies widely on a shared machine.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from workload import BENCHMARKS, FOLDER, Workload, load_config

SETTINGS = {
    "eager": [],
    "eager-chunked": ["--chunked"],
    "compile": ["--compile"],
    "compile-chunked": ["--compile", "--chunked"],
}
# By default glibc returns large blocks to the system, and every step pays to fault them in again.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
COLUMNS = "{:<10}{:>10}{:>12}{:>10}{:>10}{:>13}  {}"


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Peer:
    """A running peer.py that has taken its first step, which compiles and allocates."""

    def __init__(self, benchmark: str, setting: str) -> None:
        self.setting = setting
        python = os.environ.get("GPTC_TORCH_PYTHON", sys.executable)
        self.process = subprocess.Popen(
            [python, "-W", "ignore", str(FOLDER / "peer.py"), benchmark, *SETTINGS[setting]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **KEEP_PAGES},
        )
        self.time(1)

    def time(self, steps: int) -> list[float]:
        assert self.process.stdin
        assert self.process.stdout
        print(steps, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            sys.exit(f"error: PyTorch failed in setting {self.setting}; see --settings")
        seconds: list[float] = json.loads(reply)
        return seconds

    def close(self) -> float:
        """Ends the process, and returns its peak resident MiB."""
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        assert peak
        self.process.communicate()
        return int(peak[1]) / 1024


def fastest_peer(benchmark: str, settings: list[str], steps: int) -> tuple[Peer, list[float]]:
    """Returns the fastest setting's peer, still running, and the peak MiB of the others."""
    running: list[tuple[float, Peer]] = []
    peaks = []
    for setting in settings:
        peer = Peer(benchmark, setting)
        seconds = min(peer.time(max(2, steps // 2)))
        note(f"{benchmark}: trial of PyTorch {setting}: {1e3 * seconds:.1f} ms")
        running = sorted([*running, (seconds, peer)], key=lambda trial: trial[0])
        if len(running) > 1:
            peaks.append(running.pop()[1].close())
    return running[0][1], peaks


def compare(benchmark: str, arguments: argparse.Namespace, folder: Path) -> str:
    """Returns the benchmark's row of the table."""
    steps = load_config(benchmark)["train"]["steps"]
    workload = Workload(benchmark, folder, *arguments.set)
    workload.compile()
    peer, peer_peaks = fastest_peer(benchmark, arguments.settings, steps)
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
