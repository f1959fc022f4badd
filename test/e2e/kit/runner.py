"""What the kit's stages share: where things are, running a command, and a row of the last table."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent

OK, FAILED, SKIPPED = "ok", "FAILED", "skipped"


@dataclass(frozen=True)
class Row:
    name: str
    verdict: str
    detail: str = ""


class CommandError(Exception):
    """A command failed. That ends one row, and no more."""


def ask_gpu(fields: str) -> str:
    """What nvidia-smi says of the first GPU; nothing if it cannot."""
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return "" if done.returncode else done.stdout.partition("\n")[0]


class Runner:
    def __init__(self, emulated: bool, minutes: float) -> None:
        self.emulated = emulated
        self.build = KIT / ("build-emulated" if emulated else "build")
        self.results = KIT / ("results-emulated" if emulated else "results")
        self.deadline = time.monotonic() + 60 * minutes
        self.results.mkdir(exist_ok=True)
        self.has_bf16 = emulated or not ask_gpu("compute_cap").startswith("7.")

    @property
    def workloads(self) -> list[Path]:
        files = sorted(KIT.glob("workloads/*.json"))
        return [file for file in files if (file.stem == "rehearsal") == self.emulated]

    def programs(self, pattern: str) -> list[str]:
        return sorted(file.stem for file in KIT.glob(f"programs/{pattern}.cu"))

    def run(self, log: str, command: list[str | Path], seconds: float = 1e9) -> str:
        """Returns the output, which it also keeps. `seconds` guards a GPU against a hang."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise CommandError("no time was left; run this stage by itself")
        file = self.results / f"{log}.log"
        with file.open("w") as output:
            try:
                process = subprocess.Popen(
                    command, stdout=output, stderr=output, start_new_session=True
                )
            except FileNotFoundError:
                raise CommandError(f"{Path(command[0]).name} is missing") from None
            try:
                process.wait(left if self.emulated else min(left, seconds))
            except subprocess.TimeoutExpired:
                raise CommandError(f"ran out of time; see {file.relative_to(KIT)}") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
        text = file.read_text(errors="replace")
        if process.returncode:
            print(*text.splitlines()[-25:], sep="\n", flush=True)
            raise CommandError(f"exit status {process.returncode}; see {file.relative_to(KIT)}")
        return text

    def folder_of(self, program: str) -> Path:
        return self.build / "runs" / program

    def training(self, program: str, settings: dict[str, object]) -> tuple[list[str | Path], Path]:
        """The command that trains a program into a fresh folder, and that folder."""
        run = self.folder_of(program)
        shutil.rmtree(run, ignore_errors=True)
        run.mkdir(parents=True)
        command: list[str | Path] = [self.build / "bin" / program, "--out", run]
        for key, value in settings.items():
            command += ["--set", f"{key}={value}"]
        return command, run
