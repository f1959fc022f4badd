"""Writes the runs of a release, which every later one must resume.

usage: python make.py GPTC FOLDER NAME...

FOLDER has a configuration NAME.json for each run. Each run is left as a kill after step 3 would
leave it, and NAME.losses.json has what the same gptc recorded when it went on to the end.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from pathlib import Path

# A run records absolute paths, so it is made in a folder that says nothing of any machine.
WORK = Path("/tmp/gptc-release")
STOPPED_AT = 3


def stop_early(run: Path) -> list[dict[str, float]]:
    """Removes what came after the stop, and returns the whole run's losses."""
    lines = (run / "metrics.jsonl").read_text().splitlines(keepends=True)
    records = [json.loads(line) for line in lines]
    kept = [line for line, record in zip(lines, records) if record["step"] <= STOPPED_AT]
    (run / "metrics.jsonl").write_text("".join(kept))
    for folder in (run / "checkpoints").iterdir():
        if int(folder.name.split("-")[1]) > STOPPED_AT:
            shutil.rmtree(folder)
    names = ("model.safetensors", "plan.json", "banner.json", ".lock")
    for file in [*(run / name for name in names), *run.glob("events*")]:
        file.unlink()
    return [
        {k: v for k, v in each.items() if k in ("step", "loss", "val_loss")} for each in records
    ]


def main() -> None:
    gptc, folder, names = Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3:]
    shutil.copytree(folder, WORK)

    def call(*words: str) -> None:
        subprocess.run([gptc, *words], cwd=WORK, check=True)

    if "graph" in names:
        call("tokenize", "input.jsonl", "--tokenizer", "tokenizer.json", "-o", "tokens.bin")
        call("compile", "sharded.json", "--emit", "mlir", "-o", "printed.mlir")
    for name in names:
        call("train", f"{name}.json", "--out", name)
        losses = stop_early(WORK / name)
        (WORK / f"{name}.losses.json").write_text(json.dumps(losses, indent=1) + "\n")
    shutil.copytree(WORK, folder, dirs_exist_ok=True)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
