"""What the kit's stages share: where things are, what a check is, and running a command."""

from __future__ import annotations

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import ON_A_GPU, ON_THE_EMULATOR, Settings

KIT = Path(__file__).resolve().parent
TORCH_PYTHON = os.environ.get("GPTC_TORCH_PYTHON", sys.executable)

OK, FAILED, SKIPPED, NOT_RUN = "ok", "FAILED", "skipped", "not run"

Steps = list[dict[str, Any]]  # A run's metrics.
Outcome = tuple[str, str]  # A verdict, and its detail.


@dataclass(frozen=True)
class Check:
    """A row of the table, before it has run."""

    name: str
    programs: Sequence[str]  # What must be built for it.
    work: Callable[[], Outcome]
    obstacle: str = ""  # Why this machine skips it.
    shares: bool = False  # It times nothing and is small, so others may use the GPU meanwhile.


Stage = Iterator[Check]


class CommandError(Exception):
    """A command failed. That ends one row, and no more."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class OutOfTimeError(Exception):
    """The kit's own time is over, or it was told to stop."""


def ask_gpus(fields: str) -> list[str]:
    """What nvidia-smi says of each GPU; nothing if it cannot."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return [] if done.returncode else done.stdout.splitlines()


def _count_gpus() -> int:
    count, visible = len(ask_gpus("name")), os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if visible is None else min(count, len(visible.split(",")))


class Runner:
    def __init__(self, emulated: bool, minutes: float, sanitizer: str, text: Path | None) -> None:
        self.emulated, self.sanitizer, self.text = emulated, sanitizer, text
        self.workloads = ON_THE_EMULATOR if emulated else ON_A_GPU
        self.build = KIT / ("build-emulated" if emulated else "build")
        self.results = KIT / ("results-emulated" if emulated else "results")
        self.deadline = time.monotonic() + 60 * minutes
        self.results.mkdir(exist_ok=True)
        self.gpus = 4 if emulated else _count_gpus()
        old = not emulated and "".join(ask_gpus("compute_cap")).startswith("7.")
        self.bf16_obstacle = "this GPU has no bf16" if old else ""
        self.timed_steps: dict[str, Steps] = {}  # Of this command's timed runs.

    def stop(self) -> None:
        """Ends the commands that are running, and refuses later ones."""
        self.deadline = -math.inf

    def run(
        self,
        log: str,
        command: Sequence[str | Path],
        seconds: float = 1e9,
        environment: dict[str, str] | None = None,
    ) -> str:
        """Returns the output, which it also keeps. `seconds` guards a GPU against a hang."""
        if time.monotonic() >= self.deadline:
            raise OutOfTimeError
        limit = math.inf if self.emulated else time.monotonic() + seconds
        file = self.results / f"{log}.log"
        variables = os.environ | {"GPTC_CACHE": str(self.build / "cache")} | (environment or {})
        with file.open("w") as output:
            try:
                process = subprocess.Popen(
                    command, stdout=output, stderr=output, env=variables, start_new_session=True
                )
            except FileNotFoundError:
                raise CommandError(f"{Path(command[0]).name} is missing") from None
            try:
                while process.poll() is None:
                    if time.monotonic() >= self.deadline:
                        raise OutOfTimeError
                    if time.monotonic() >= limit:
                        where = file.relative_to(KIT)
                        raise CommandError(f"did not end in {seconds:.0f} s; see {where}")
                    time.sleep(0.02)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
        text = file.read_text(errors="replace")
        if process.returncode:
            print(*text.splitlines()[-25:], sep="\n", flush=True)
            message = f"exit status {process.returncode}; see {file.relative_to(KIT)}"
            raise CommandError(message, text)
        return text

    def fresh_folder(self, name: str) -> Path:
        run = self.build / "runs" / name
        shutil.rmtree(run, ignore_errors=True)
        run.mkdir(parents=True)
        return run

    def training(self, program: str, run: Path, settings: Settings) -> list[str | Path]:
        return [self.build / "bin" / program, "--out", run, *assignments(settings)]


def assignments(settings: Settings) -> list[str]:
    """The --set options for a dict of dotted keys."""
    pairs = (f"{key}={json.dumps(value, default=str)}" for key, value in settings.items())
    return [word for pair in pairs for word in ("--set", pair)]
