"""Compares what two builds of gptc make of the parity fixtures, under several layouts."""

from __future__ import annotations

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[1] / "test/e2e/fixtures"
CPU, EMULATED = "target.kind=cpu", "target.kind=cuda-emulated"
BF16, FP16 = "train.precision=bf16", "train.precision=fp16"


def layout(devices: int, tensor: int, zero: int) -> str:
    ranks = f"target.devices={devices} parallel.tensor={tensor}"
    return f"{ranks} parallel.zero={zero} train.micro_batch=1"


@dataclass(frozen=True)
class Case:
    fixture: str
    settings: str

    def run(self, gptc: Path, command: str, *options: str | Path) -> None:
        words = [gptc, command, FIXTURES / self.fixture / "train.json", *options]
        words += [f"--set={setting}" for setting in self.settings.split()]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{done.stderr}error: {gptc} failed on {self.fixture} with {self.settings}")


CASES = [
    Case("gpt2-biases", f"{CPU} model.attn_pdrop=0.1 model.resid_pdrop=0.1"),
    Case("gpt2-biases", f"{EMULATED} {FP16} {layout(2, 1, 2)} train.loss_scale.initial=1024"),
    Case("gpt2-experts", f"{EMULATED} {BF16}"),
    Case("llama-grouped", f"{CPU} {layout(4, 2, 3)}"),
    Case("llama-tied", f"{CPU} {layout(2, 1, 1)} memory.recompute=full memory.tile_size=4096"),
    Case("llama-grouped", f'{EMULATED} {BF16} memory.offload=["optimizer","activations"]'),
    Case("heads-64", f"{EMULATED} {BF16} {layout(2, 1, 3)} model.attention_dropout=0.1"),
    Case("mixtral", f"{CPU} {layout(2, 1, 0)}"),
]


def source(gptc: Path, case: Case, folder: Path) -> list[str]:
    """The generated program. Its includes and its embedded JSON may differ freely."""
    case.run(gptc, "compile", "--emit", "source", "-o", folder / "emitted")
    (program,) = (folder / "emitted/programs").glob("train.c[pu]*")
    lines = program.read_text("utf-8").splitlines()
    return [line for line in lines if not line.lstrip().startswith(("#include", '"'))]


def losses(gptc: Path, case: Case, folder: Path) -> list[str]:
    """Each step's loss and gradient norm, in enough digits to tell any two floats apart."""
    case.run(gptc, "train", "--out", folder / "run")
    records = map(json.loads, (folder / "run/metrics.jsonl").read_text("utf-8").splitlines())
    return [f"{x['step']} {x['loss']!r} {x['grad_norm']!r}" for x in records if "loss" in x]


def renumber_registers(kernel: str) -> str:
    """Names the virtual registers in the order in which they first appear."""
    names: dict[str, str] = {}
    return re.sub(r"(%[a-z]+)\d+", lambda x: names.setdefault(x[0], f"{x[1]}{len(names)}"), kernel)


def attention_ptx(gptc: Path, case: Case, folder: Path) -> list[str]:
    """The PTX of the attention kernels for sm_90, without their own or their registers' names."""
    source(gptc, case, folder)
    command = ["nvcc", "-std=c++20", "-O2", "-I.", "-arch=sm_90", "-ptx", "programs/train.cu"]
    subprocess.run(command, cwd=folder / "emitted", check=True)
    entries = (folder / "emitted/train.ptx").read_text("utf-8").split(".entry ")[1:]
    kernels = [
        renumber_registers(re.sub(r"_Z\w+|(?<=\$L__BB)\d+", "", entry.partition("\n}\n")[0]))
        for entry in entries
        if re.search("flash|[aA]ttention", entry.partition("(")[0])
    ]
    return "\n".join(sorted(kernels)).splitlines()


RESULTS = {"source": source, "losses": losses, "attention-ptx": attention_ptx}


def compare(builds: list[Path], what: str, case: Case) -> bool:
    results = []
    for gptc in builds:
        with tempfile.TemporaryDirectory() as folder:
            results.append(RESULTS[what](gptc, case, Path(folder)))
    old, new = results
    same = bool(old) and old == new
    verdict = f"{len(old)} lines the same" if same else "DIFFERENT" if old else "EMPTY"
    difference = list(difflib.unified_diff(old, new, "other", "this", n=0, lineterm=""))
    print("\n".join([f"{case.fixture} {case.settings}: {verdict}", *difference[:20]]), flush=True)
    return same


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/compare-builds", description=__doc__)
    parser.add_argument("this", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("other", type=Path, help="the other build's gptc")
    parser.add_argument("what", choices=RESULTS, help="what to compare")
    options = parser.parse_args()
    builds = [options.other.resolve(), options.this.resolve()]
    cases = [x for x in CASES if options.what != "attention-ptx" or EMULATED in x.settings]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(lambda x: compare(builds, options.what, x), cases))) else 1


if __name__ == "__main__":
    sys.exit(main())
