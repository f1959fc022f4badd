"""PyTorch in a process of its own, which stays alive so that torch.compile is paid for once."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

from workload import FOLDER

# By default glibc returns large blocks to the system, and every step pays to fault them in again.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
PYTHON = os.environ.get("GPTC_TORCH_PYTHON", sys.executable)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Peer:
    """A running script that has taken its first step, which compiles and allocates."""

    def __init__(self, python: str, script: str, setting: str, arguments: list[str]) -> None:
        self.setting = setting
        self.process = subprocess.Popen(
            [python, "-W", "ignore", str(FOLDER / script), *arguments],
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
            sys.exit(f"error: PyTorch failed in setting {self.setting}")
        seconds: list[float] = json.loads(reply)
        return seconds

    def close(self) -> float:
        """Ends the process, and returns its peak resident MiB."""
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        assert peak
        self.process.communicate()
        return int(peak[1]) / 1024


def fastest_peer(
    script: str,
    benchmark: str,
    settings: dict[str, list[str]],
    steps: int,
    pythons: Sequence[str] = (PYTHON,),
) -> tuple[Peer, list[float]]:
    """Returns the fastest setting's peer, still running, and the peak MiB of the others."""
    running: list[tuple[float, Peer]] = []
    peaks = []
    for python, (name, options) in product(pythons, settings.items()):
        setting = f"{name}, {Path(python).parents[1].name}" if len(pythons) > 1 else name
        peer = Peer(python, script, setting, [benchmark, *options])
        seconds = min(peer.time(max(2, steps // 2)))
        note(f"{benchmark}: trial of PyTorch {setting}: {1e3 * seconds:.1f} ms")
        running = sorted([*running, (seconds, peer)], key=lambda trial: trial[0])
        if len(running) > 1:
            peaks.append(running.pop()[1].close())
    return running[0][1], peaks


def serve(timed_step: Callable[[], float]) -> None:
    """The script's side: runs as many steps as each line asks for, and prints their seconds."""
    for line in sys.stdin:
        print(json.dumps([timed_step() for _ in range(int(line))]), flush=True)
