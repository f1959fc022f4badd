"""Runs gptc as a user would, and reads what it writes."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from parity.compare import GRADIENTS_FILE, read_result

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FIXTURES = HERE / "fixtures"
GPTC = Path(os.environ.get("GPTC", ROOT / "build/bin/gptc")).resolve()

QUICK_CXX = HERE / "quick-cxx"
# For a test of how gptc finds and runs the compiler, or of a program just as users get it.
REAL_CXX = {"GPTC_CXX": ""}
# A sweep is sampled, unless this is set.
EVERYTHING = "GPTC_ALL_LAYOUTS" in os.environ
SWEEP_ONLY = pytest.mark.skipif(not EVERYTHING, reason="runs with GPTC_ALL_LAYOUTS")

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
EMULATED = "cuda-emulated"
KINDS = ["cpu", EMULATED]
TARGETS = ["cpu", pytest.param(EMULATED, marks=pytest.mark.cuda)]

# Each character decides the next, so a model learns it in a moment. UTF-8 has four lengths.
CYCLE = "abc dé漢\n😀z."
TEXT = CYCLE * 400


def in_turns(cases, others, first=0):
    """Pairs each case with one of `others`, which take turns. A whole sweep takes every pair."""
    for index, case in enumerate(cases, first):
        for other in others if EVERYTHING else [others[index % len(others)]]:
            yield pytest.param(case, other, marks=[pytest.mark.cuda] * (other == EMULATED))


def parity_config(case):
    return FIXTURES / case / "train.json"


def expected(case):
    return read_result(FIXTURES / case / "expected")


def layout(devices, tensor=1, zero=0):
    return {
        "target.devices": devices,
        "parallel.tensor": tensor,
        "parallel.zero": zero,
        "parallel.bucket_size": 30000,
    }


def mesh(data=1, tensor=1, context=1, expert=1, pipeline=1, zero=0):
    axes = {"parallel.context": context, "parallel.expert": expert, "parallel.pipeline": pipeline}
    devices = data * tensor * context * pipeline
    return layout(devices, tensor, zero) | axes | {"target.devices_per_node": max(devices, 8)}


def write_tokens(path, ids):
    np.asarray(ids, dtype="<u2").tofile(path)
    return path


def assignments(settings):
    """The --set options for a dict of dotted keys."""
    words = []
    for key, value in (settings or {}).items():
        words += [
            "--set",
            f"{key}={value if isinstance(value, (str, Path)) else json.dumps(value)}",
        ]
    return words


def execute(*command, status=0, env=None, cwd=None):
    """Runs a command that must end with `status`, or with any if that is None."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=1200,  # Only so that a deadlock ends.
        check=False,
    )
    # Text mode would turn carriage returns into newlines.
    done.stdout = done.stdout.decode(errors="replace")
    done.stderr = done.stderr.decode(errors="replace")
    assert status in (None, done.returncode), f"{' '.join(words)}\n{done.stdout}{done.stderr}"
    return done


def evaluate(model, data, *options):
    return json.loads(execute(GPTC, "eval", model, "--data", data, "--json", *options).stdout)


def run_with_pytorch(module, *arguments, env=None):
    # Threads would only spin, waiting for the core that another test has.
    env = {"OMP_NUM_THREADS": "1", **(env or {})}
    python = os.environ["GPTC_TORCH_PYTHON"]
    return execute(python, "-m", module, *arguments, cwd=HERE, env=env).stdout


def run_with_peft(module, *arguments, transformers=5):
    paths = [os.environ["GPTC_PEFT"], *[os.environ["GPTC_TRANSFORMERS4"]] * (transformers == 4)]
    env = {"PYTHONPATH": os.pathsep.join(paths), "HF_HUB_OFFLINE": "1"}
    return run_with_pytorch(module, *arguments, env=env)


def use_folders(version, text, seq_len, folders):
    """What transformers 4 or 5 makes of each folder; see parity/random_folders.py."""
    env = {"PYTHONPATH": os.environ["GPTC_TRANSFORMERS4"]} if version == 4 else {}
    words = ["parity.random_folders", "use", text, seq_len, *folders]
    return json.loads(run_with_pytorch(*words, env=env))


def read_tokens(path):
    magic, version, count = np.fromfile(path, "<i4", 3)
    kind = {(20240520, 1): "<u2", (20240801, 7): "<u4"}[magic, version]
    ids = np.fromfile(path, kind, offset=1024)
    assert len(ids) == count
    return ids.tolist()


def use_with_transformers(folders, text, seq_lens, prompt, tokens):
    """For each folder, the loss of each of the text's samples, and a greedy continuation."""
    options = ["--text", text, "--seq-lens", *seq_lens, "--prompt", prompt, "--tokens", tokens]
    return json.loads(run_with_pytorch("parity.use_model", *folders, *options))


def path_without_nvcc():
    return os.pathsep.join(each for each in os.get_exec_path() if not Path(each, "nvcc").exists())


def build_with_cmake(source, *options):
    """Builds an emitted folder, and returns its program."""
    # This leaves only the runtime's cold parts unoptimized: a program has its recipe's flags.
    options += ("-DCMAKE_BUILD_TYPE=None",) * (not EVERYTHING)
    execute("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", *options)
    execute("cmake", "--build", source / "build", "--parallel", 2)
    return source / "build/bin/train"


@dataclass
class Run:
    """A run's folder, and what was printed while it was made."""

    folder: Path
    output: str = ""

    @property
    def records(self):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        lines = (self.folder / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line, parse_constant=refuse) for line in lines]

    def column(self, field):
        """The field's value in each optimizer step's record."""
        return [record[field] for record in self.records if "loss" in record]

    @property
    def validation_losses(self):
        return {each["step"]: each["val_loss"] for each in self.records if "val_loss" in each}

    @property
    def weights_file(self):
        return self.folder / "model.safetensors"

    @property
    def weights(self):
        return load_file(self.weights_file)

    @property
    def gradients(self):
        return load_file(self.folder / GRADIENTS_FILE)

    @property
    def result(self):
        return read_result(self.folder)


class Gptc:
    """The command, writing under one test's folder. Its target is the CPU unless one is set."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, command, config, settings=None, *options, **keywords):
        words = assignments({"target.kind": "cpu", **(settings or {})})
        return execute(GPTC, command, config, *words, *options, **keywords)

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def train(self, config, settings=None, **keywords):
        run = self.new_folder()
        settings = {"debug.gradients": run / GRADIENTS_FILE, **(settings or {})}
        done = self("train", config, settings, "--out", run, **keywords)
        return Run(run, done.stdout + done.stderr)

    def compile(self, config, settings=None, emit="exe"):
        path = self.new_folder() / "compiled"
        self("compile", config, settings, "-o", path, "--emit", emit)
        return path

    def plan(self, config, settings=None, status=0):
        return json.loads(self("plan", config, settings, "--json", status=status).stdout)

    def sample(self, run, prompt, tokens, temperature):
        """Returns the text that follows the prompt."""
        options = ["--prompt", prompt, "--tokens", tokens, "--temperature", temperature]
        text = execute(GPTC, "sample", run.folder, *options).stdout
        assert text.startswith(prompt)
        assert text[len(prompt) + tokens :] in ("", "\n")
        return text[len(prompt) : len(prompt) + tokens]
