"""The `track` command: sends a run's metrics to Weights & Biases while it trains."""

import hashlib
import json
import os
import select
import sys
from pathlib import Path
from typing import Any

from gptc_compiler.errors import InputError, cause_of

POLL_SECONDS, FINISH_SECONDS = 0.5, 120


class Follower:
    """Reads the whole lines that a growing file has gained."""

    def __init__(self, file: Path, offset: int) -> None:
        self.file, self.offset = file, offset

    def new_records(self) -> list[dict[str, Any]]:
        with self.file.open("rb") as stream:
            stream.seek(self.offset)
            whole, end, _ = stream.read().rpartition(b"\n")
        self.offset += len(whole) + len(end)
        return [json.loads(line) for line in whole.splitlines()]


def start(wandb: Any, project: str, folder: Path) -> Any:
    """A run's first record has its time, so a resumed run finds the same id, wherever it is."""
    with (folder / "metrics.jsonl").open("rb") as stream:
        identity = hashlib.sha256(stream.readline()).hexdigest()[:16]
    entity, _, name = project.rpartition("/")
    run = wandb.init(
        entity=entity or None,
        project=name,
        name=os.environ.get("WANDB_NAME") or folder.name,
        id=os.environ.get("WANDB_RUN_ID") or identity,
        resume="allow",
        dir=os.environ.get("WANDB_DIR") or folder,
        config=json.loads((folder / "run.json").read_bytes()),
        settings=wandb.Settings(finish_timeout=FINISH_SECONDS),
    )
    # W&B's own counter cannot go back, as a run does when it resumes from a checkpoint.
    run.define_metric("*", step_metric="step")
    return run


def follow(wandb: Any, project: str, folder: Path, offset: int) -> None:
    """Ends when the trainer closes stdin, which it first writes to if it ends well."""
    follower = Follower(folder / "metrics.jsonl", offset)
    run, succeeded, ended = None, False, False
    while not ended:
        if select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
            ended = not os.read(sys.stdin.fileno(), 64)
            succeeded |= not ended
        for record in follower.new_records():
            run = run or start(wandb, project, folder)
            run.log({name: value for name, value in record.items() if value is not None})
    if run:
        run.finish(exit_code=int(not succeeded))


def track(project: str, folder: str = "", offset: int = 0) -> dict[str, Any]:
    """Without a folder, only checks that tracking is possible."""
    try:
        import wandb
    except ImportError as error:
        raise InputError(
            f"'log.wandb' needs the client of Weights & Biases; run `{sys.executable} -m pip "
            "install wandb`, or set GPTC_PYTHON to a Python that has it"
        ) from error
    if not project.rpartition("/")[2] or project.count("/") > 1:
        raise InputError(f"'log.wandb' is '{project}', expected PROJECT or ENTITY/PROJECT")
    try:
        if folder:
            follow(wandb, project, Path(folder), offset)
    except Exception as error:
        print(f"warning: training goes on untracked: {cause_of(error)}", file=sys.stderr)
    return {}
