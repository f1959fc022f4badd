"""Fills a GPU kit's folder. scripts/gpu-kit runs this."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TESTS = HERE.parent
ROOT = TESTS.parents[1]
GOOGLETEST = Path(os.environ.get("GOOGLETEST", "/usr/src/googletest"))

# Each costs three programs.
FIXTURES = ("gpt2-biases", "gpt2-plain", "llama-grouped", "llama-tied")
# What changes in each example, so that it is timed in seconds and fits a GPU of 24 GiB.
WORKLOADS: dict[str, dict[str, dict[str, Any]]] = {
    "shakespeare-char": {"model": {"vocab_size": 65}, "train": {"micro_batch": 64, "steps": 100}},
    "gpt2-124m": {"train": {"micro_batch": 32, "steps": 8}},
    "llama-282m-8k": {"train": {"global_batch": 32, "micro_batch": 8, "steps": 8}},
}
# Takes their place on the emulator, to try the timing stages' code.
REHEARSAL = {
    "model": {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 32}
    | {"intermediate_size": 64, "vocab_size": 256},
    "train": {"seq_len": 32, "global_batch": 4, "micro_batch": 2, "steps": 5},
}
# In bf16 attention goes to cuDNN where it can, so fp16 keeps to the generated kernels. The default
# loss scale would overflow with these large weights, and skip steps that transformers takes.
PRECISIONS = {"fp32": [], "bf16": [], "fp16": ["cuda.cudnn=false", "train.loss_scale.initial=1024"]}


def emit(config: Path, assignments: list[str], kit: Path, name: str) -> None:
    """Emitted folders differ only in their one program, so they merge."""
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ["GPTC"], "compile", str(config), "--emit", "source", "-o", folder]
        for assignment in ["target.kind=cuda", "memory.budget=23GiB", *assignments]:
            command += ["--set", assignment]
        # The programs are for another machine's GPU, so this one's must not shape them.
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        if subprocess.run(command, env=environment, check=False).returncode:
            sys.exit(f"error: could not emit {name}")
        Path(folder, "programs/train.cu").rename(Path(folder, f"programs/{name}.cu"))
        shutil.copytree(folder, kit, dirs_exist_ok=True)


def add_workload(kit: Path, name: str, example: str, changes: dict[str, dict[str, Any]]) -> None:
    text = (ROOT / f"examples/{example}.json").read_text()
    whole = json.loads(re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE))
    config = {part: whole[part] | changes.get(part, {}) for part in ("model", "train")}
    file = kit / f"workloads/{name}.json"
    file.write_text(json.dumps(config, indent=2) + "\n")
    emit(file, ["train.precision=bf16"], kit, name)
    if not config["model"].get("attn_pdrop"):
        emit(file, ["train.precision=bf16", "cuda.cudnn=false"], kit, f"{name}-without-cudnn")


def main(kit: Path) -> None:
    (kit / "workloads").mkdir(parents=True)
    for case in FIXTURES:
        fixture = TESTS / "fixtures" / case
        shutil.copytree(fixture, kit / "fixtures" / case)
        for precision, assignments in PRECISIONS.items():
            settings = [f"train.precision={precision}", *assignments]
            emit(fixture / "train.json", settings, kit, f"{fixture.name}-{precision}")
    for name, changes in WORKLOADS.items():
        add_workload(kit, name, name, changes)
    add_workload(kit, "rehearsal", "llama-282m-8k", REHEARSAL)

    shutil.copytree(ROOT / "test/unit/cuda", kit / "test/unit/cuda")
    unneeded = shutil.ignore_patterns("test", "samples", "docs")
    shutil.copytree(GOOGLETEST, kit / "third_party/googletest", ignore=unneeded)
    (kit / "parity").mkdir()
    for source, folder in (
        *((TESTS / "parity" / name, "parity") for name in ("__init__.py", "compare.py")),
        *((ROOT / "bench" / name, ".") for name in ("gpu_peer.py", "peer_model.py")),
        *((HERE / name, ".") for name in ("check.py", "checks.py", "timings.py", "runner.py")),
        (HERE / "Extra.cmake", "cmake"),
    ):
        shutil.copy(source, kit / folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
