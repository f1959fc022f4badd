"""Fills a GPU kit's folder. scripts/gpu-kit runs this, with test/e2e on Python's path."""

from __future__ import annotations

import array
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock

from building import FRONT_END, NO_FRONT_END
from programs import (
    FP16_SETTINGS,
    LAYOUTS,
    LONG_ROWS,
    LONG_ROWS_CONFIG,
    ON_A_GPU,
    ON_THE_EMULATOR,
    PARITY,
    Parity,
    Settings,
    Timed,
)
from runner import KIT, assignments

TESTS = KIT.parent
ROOT = TESTS.parents[1]
GOOGLETEST = Path(os.environ.get("GOOGLETEST", "/usr/src/googletest"))
MERGING = Lock()


def emit(config: Path, settings: Settings, kit: Path, program: str) -> None:
    """Emitted folders differ only in their one program, and in parts of the runtime: they merge."""
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ["GPTC"], "compile", str(config), "--emit", "source", "-o", folder]
        # The programs are for another machine's GPU, so this one's must not shape them.
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        command += assignments({"target.kind": "cuda", "target.device": None} | settings)
        if subprocess.run(command, env=environment, check=False).returncode:
            sys.exit(f"error: could not emit {program}")
        Path(folder, "programs/parallel").mkdir()
        for suffix in (".cu", ".cmake"):
            Path(folder, f"programs/train{suffix}").rename(f"{folder}/programs/{program}{suffix}")
        with MERGING:
            shutil.copytree(folder, kit, dirs_exist_ok=True)


def add_parity(kit: Path, program: Parity) -> None:
    # CUTLASS doubles a program's build time, so only those that are there to check it have it.
    settings = {"train.precision": program.precision, "cuda.cutlass": False} | program.settings
    settings |= FP16_SETTINGS if program.precision == "fp16" else {}
    name = f"parallel/{program.name}" if program.devices > 1 else program.name
    emit(TESTS / "fixtures" / program.case / "train.json", settings, kit, name)


def add_long_rows(kit: Path, name: str, settings: Settings) -> None:
    fixture = kit / "fixtures" / name
    fixture.mkdir(parents=True)
    (fixture / "train.json").write_text(json.dumps(LONG_ROWS_CONFIG))
    # Three steps come back to the same targets, so that their losses depend on the updates.
    ids = random.Random(0).choices(range(min(settings["model.vocab_size"], 1 << 16)), k=33)
    (fixture / "tokens.bin").write_bytes(array.array("H", ids).tobytes())
    emit(fixture / "train.json", settings | {"train.precision": "bf16"}, kit, name)
    with tempfile.TemporaryDirectory() as run:
        command = [os.environ["GPTC"], "train", str(fixture / "train.json"), "--out", run]
        command += assignments(settings | {"target.kind": "cpu"})
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{done.stderr}error: could not train {name} on the CPU")
        shutil.copy(Path(run, "metrics.jsonl"), fixture)


def add_timed(kit: Path, program: Timed) -> None:
    """PyTorch's side reads the same configuration."""
    text = (ROOT / f"examples/{program.example}.json").read_text()
    config = json.loads(re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE))
    del config["data"]
    common = {"train.precision": "bf16", "memory.budget": "22GiB"}
    for key, value in (common | program.settings).items():
        section, name = key.split(".")
        config.setdefault(section, {})[name] = value
    file = kit / f"workloads/{program.name}.json"
    file.write_text(json.dumps(config, indent=2) + "\n")
    emit(file, {}, kit, program.name)


def prune_cutlass(kit: Path) -> None:
    """Keeps the headers that the runtime includes, directly or not, under any condition."""
    headers = kit / "third_party/cutlass"
    # A quarter of CUTLASS is shapes that only CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED includes.
    for header in headers.rglob("*_gmma*_ext.hpp"):
        header.unlink()
    unused = {
        file.resolve() for file in headers.rglob("*") if file.suffix in (".h", ".hpp", ".inl")
    }
    waiting = [file for file in (kit / "runtime").rglob("*") if file.is_file()]
    while waiting:
        file = waiting.pop()
        for name in re.findall(r'#\s*include\s*["<](.*?)[">]', file.read_text("latin-1")):
            found = unused & {
                (each / name).resolve() for each in (file.parent, headers / "include")
            }
            unused -= found
            waiting += found
    for header in unused:
        header.unlink()


def main(kit: Path) -> None:
    for folder in ("workloads", "parity"):
        (kit / folder).mkdir(parents=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(add_parity, kit, program) for program in PARITY + LAYOUTS]
        timed = ON_A_GPU.programs + ON_THE_EMULATOR.programs
        jobs += [pool.submit(add_timed, kit, program) for program in timed]
        jobs += [pool.submit(add_long_rows, kit, *each) for each in LONG_ROWS.items()]
        for job in jobs:
            job.result()

    prune_cutlass(kit)
    for case in {program.case for program in PARITY + LAYOUTS}:
        shutil.copytree(TESTS / "fixtures" / case, kit / "fixtures" / case)
    shutil.copytree(ROOT / "test/unit/cuda", kit / "test/unit/cuda")
    (kit / "test/unit/support").mkdir()
    shutil.copy(ROOT / "test/unit/support/Documents.h", kit / "test/unit/support")
    unneeded = shutil.ignore_patterns("test", "samples", "docs")
    shutil.copytree(GOOGLETEST, kit / "third_party/googletest", ignore=unneeded)
    for source, folder in (
        *(
            (TESTS / f"parity/{name}.py", "parity")
            for name in ("__init__", "case", "cases", "families", "compare")
        ),
        *((ROOT / "bench" / name, ".") for name in ("gpu_peer.py", "peer_model.py")),
        *((file, ".") for file in KIT.glob("*.py") if file.name != "write.py"),
        (KIT / "Extra.cmake", "cmake"),
    ):
        shutil.copy(source, kit / folder)
    if not (kit / FRONT_END.relative_to(KIT)).exists():
        print(f"\nWARNING: {NO_FRONT_END}\n", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
