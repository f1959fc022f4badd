"""Times fine-tuning on conversations beside TRL's SFTTrainer, on this machine's CPU in fp32.

Both sides train SmolLM2-135M-Instruct on the same records, with the same steps in an epoch.
Each trains one step to warm up and then an epoch, whose answer tokens are counted. A trial finds
TRL's fastest setting, and the sides then take turns.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from peers import KEEP_PAGES, note
from speed import describe_ratio
from workload import FOLDER, GPTC, measure, parser_with_rounds

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECORDS, STEPS, SEQUENCE, BATCH = 32, 4, 1024, 2
SETTINGS = ("alone", "padded", "grouped", "flattened", "packed", "compiled")


@dataclass(frozen=True)
class Timing:
    rate: float  # Answer tokens a second.
    peak_mib: float

    @staticmethod
    def of(steps: list[dict[str, float]], peak_mib: float) -> Timing:
        targets = sum(step["targets"] for step in steps[1:])
        return Timing(targets / sum(step["step_seconds"] for step in steps[1:]), peak_mib)


def write_records(file: Path) -> None:
    """One to three turns of English, with lengths as skewed as those of real conversations."""
    words, rng = (FOLDER.parent / "LICENSE").read_text().split(), random.Random(0)

    def message(role: str, usual_words: float) -> dict[str, str]:
        count = min(round(usual_words * rng.lognormvariate(0, 0.6)), 200)
        first = rng.randrange(len(words) - count)
        return {"role": role, "content": " ".join(words[first : first + count])}

    with file.open("w") as output:
        for _ in range(RECORDS):
            turns = [(message("user", 22), message("assistant", 51)) for _ in range(3)]
            messages = [each for turn in turns[: rng.choice([1, 1, 2, 3])] for each in turn]
            print(json.dumps({"messages": messages}), file=output)


def time_gptc(executable: Path) -> Timing:
    with tempfile.TemporaryDirectory(dir=executable.parent) as run:
        cost = measure(executable, "--out", run)
        records = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
        return Timing.of([record for record in records if "loss" in record], cost.peak_mib)


def time_trl(python: str, setting: str, folder: Path) -> Timing:
    steps = folder / "steps.json"
    request = {"model": MODEL, "records": str(folder / "records.jsonl"), "setting": setting}
    sizes = {"steps": STEPS, "sequence": SEQUENCE, "batch": BATCH, "output": str(steps)}
    variables = [f"{name}={value}" for name, value in KEEP_PAGES.items()]
    cost = measure("env", *variables, python, FOLDER / "chat_peer.py", json.dumps(request | sizes))
    timing = Timing.of(json.loads(steps.read_text()), cost.peak_mib)
    note(f"TRL, {setting}: {timing.rate:.1f} answer tokens a second, {timing.peak_mib:.0f} MiB")
    return timing


def compile_gptc(folder: Path, assignments: list[str]) -> Path:
    config, prepared = folder / "chat.json", folder / "records.safetensors"
    measure(GPTC, "tokenize", folder / "records.jsonl", "--tokenizer", MODEL, "-o", prepared)
    settings = {
        "model": {"from": MODEL},
        "data": {"train": prepared.name, "split": [1], "order": "sequential"},
        "train": {"seq_len": SEQUENCE, "global_batch": BATCH, "steps": STEPS + 1},
        "optimizer": {"lr": 1e-5},
        "checkpoint": {"enabled": False},
        "target": {"kind": "cpu"},
    }
    config.write_text(json.dumps(settings))
    options = [word for assignment in assignments for word in ("--set", assignment)]
    summary = json.loads(subprocess.check_output([GPTC, "data", config, "--json"]))["train"]
    note(f"the records: {summary}")
    measure(GPTC, "compile", config, "-o", folder / "train", *options)
    return folder / "train"


def main() -> None:
    parser = parser_with_rounds(__doc__, rounds=3)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--python", action="append", default=[], help="with another TRL to try")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for gptc")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_records(folder / "records.jsonl")
        executable = compile_gptc(folder, arguments.set)
        trials = {
            (python, setting): time_trl(python, setting, folder)
            for python in (os.environ["GPTC_TRL_PYTHON"], *arguments.python)
            for setting in arguments.settings
        }
        python, setting = max(trials, key=lambda each: trials[each].rate)
        rounds = [
            (time_gptc(executable), time_trl(python, setting, folder))
            for _ in range(arguments.rounds)
        ]
    ours, theirs = ([each[side].rate for each in rounds] for side in (0, 1))
    print(f"answer tokens a second: gptc {max(ours):.1f}, TRL {max(theirs):.1f}")
    print(f"speed-up: {describe_ratio(ours, theirs)}, over the setting '{setting}' in {python}")
    highest = max(timing.peak_mib for timing, _ in rounds)
    lowest = min(timing.peak_mib for timing in trials.values())
    print(f"peak resident MiB: gptc at most {highest:.0f}, TRL at least {lowest:.0f}")


if __name__ == "__main__":
    main()
