"""The benchmarks' configurations and data, and running gptc on them."""

from __future__ import annotations

import argparse
import array
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
BENCHMARKS = ("cpu-tiny", "cpu-char", "cpu-head", "cpu-gpt2", "cpu-llama")
GPTC = os.environ.get("GPTC", str(FOLDER.parent / "build/bin/gptc"))


def config_path(benchmark: str) -> Path:
    return FOLDER / f"{benchmark}.json"


def load_config(benchmark: str) -> dict[str, Any]:
    lines = config_path(benchmark).read_text().splitlines()
    config: dict[str, Any] = json.loads("".join(x for x in lines if not x.startswith("//")))
    return config


def count(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(word)


def parser_with_rounds(description: str | None, rounds: int = 5) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    advice = f"report no fewer than the default, {rounds}"
    parser.add_argument("--rounds", type=count, default=rounds, help=advice)
    return parser


def read_rounds(description: str | None) -> int:
    """Parses the command line of a benchmark whose only option is --rounds."""
    return int(parser_with_rounds(description).parse_args().rounds)


def plan_example(example: str, settings: dict[str, Any]) -> dict[str, Any]:
    command = [GPTC, "plan", str(FOLDER.parent / f"examples/{example}.json"), "--json"]
    for key, value in ({"target.kind": "cuda"} | settings).items():
        command += ["--set", f"{key}={json.dumps(value)}"]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float


def measure(*command: str | Path) -> Cost:
    """Runs a command, and shows its output only if it fails."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{log.read()}error: {command[0]} exited with {process.returncode}")
    return Cost(seconds, usage.ru_maxrss / 1024)


class Workload:
    """One benchmark with random tokens, and its executable, in `folder`."""

    def __init__(
        self, benchmark: str, folder: Path, *assignments: str, ids: int = 0, gptc: str = GPTC
    ) -> None:
        """`ids` is the vocabulary's size, if an assignment changes it."""
        self.folder, self.gptc = folder, gptc
        self.executable = folder / benchmark
        tokens = folder / f"{benchmark}.bin"
        vocabulary = range(ids or load_config(benchmark)["model"]["vocab_size"])
        tokens.write_bytes(
            array.array("H", random.Random(0).choices(vocabulary, k=200_000)).tobytes()
        )
        self.arguments = [str(config_path(benchmark))]
        for assignment in (f"data.train={tokens}", *assignments):
            self.arguments += ["--set", assignment]

    def compile(self) -> Cost:
        return measure(self.gptc, "compile", *self.arguments, "-o", self.executable)

    def plan(self) -> dict[str, Any]:
        plan: dict[str, Any] = json.loads(
            subprocess.check_output([self.gptc, "plan", "--json", *self.arguments])
        )
        return plan

    def train(self, steps: int) -> tuple[list[float], Cost]:
        """Runs the compiled executable. Returns the seconds of each step, and the whole cost."""
        with tempfile.TemporaryDirectory(dir=self.folder) as run:
            cost = measure(self.executable, "--out", run, "--set", f"train.steps={steps}")
            records = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
            return [record["step_seconds"] for record in records if "loss" in record], cost
