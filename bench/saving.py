"""Times how long a save to a slowed disk holds training up, in the background and otherwise."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from workload import FOLDER, Workload

DELAY_MS = 3000
SAVED_STEP = 12


def describe(workload: Workload, slow_disk: Path, background: str) -> str:
    """The run ends just before a second save would be due."""
    run = Path(tempfile.mkdtemp(dir=workload.folder))
    command: list[str | Path] = [workload.executable, "--out", run]
    settings = [f"checkpoint.every={SAVED_STEP}", f"train.steps={2 * SAVED_STEP - 1}"]
    for setting in (*settings, f"checkpoint.background={background}", "eval.batches=0"):
        command += ["--set", setting]
    env = os.environ | {"LD_PRELOAD": str(slow_disk), "SLOW_DISK_MS": str(DELAY_MS)}
    output = subprocess.check_output(command, env=env, text=True)
    took = float(re.findall(r"saved step-\d+ in ([\d.]+) s", output)[0])
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    held = sum(record.get("checkpoint_wait_seconds", 0) for record in records)
    return f"background {background}: held up for {held:.2f} s of {took:.1f} s, {held / took:.1%}"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, slow_disk = FOLDER.parent / "test/e2e/SlowDisk.cpp", Path(folder, "slow-disk.so")
        subprocess.run(
            ["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", slow_disk], check=True
        )
        workload = Workload("cpu-char", Path(folder))
        workload.compile()
        for background in ("true", "false"):
            print(describe(workload, slow_disk, background), flush=True)


if __name__ == "__main__":
    main()
