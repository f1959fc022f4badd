"""The GPU kit builds away from the checkout, and its checks pass and fail as they should."""

import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from driver import EVERYTHING, GPTC, ROOT, execute, path_without_nvcc
from parity.cases import ADAPTER_CASES, ALL_CASES, OBJECTIVE_CASES
from processes import wait_until

# Other tests run the same kernels and programs, so by default the kit runs a sample of its rows.
SAMPLE = [
    *("kernels heldrow", "parity heads-*-bf16", "parity llama-grouped-fp16", "parity resume"),
    *(
        "parity vocabulary-50304",
        "speed *",
        "pytorch *",
        "sanitizer memcheck",
        "parallel *-4-tensor*",
    ),
    *("choices *-untuned", "choices *-dpo", "parity qlora-gpt2-*", "parity distill-*"),
]
# It notes its options and runs the program, as compute-sanitizer would.
SANITIZER = """#!/bin/sh
echo "$@" >>"$0.calls"
while case $1 in --*) ;; *) false ;; esac; do shift 2; done
if [ -e "$0.finds" ]; then echo "========= Invalid __global__ write"; exit 1; fi
exec "$@"
"""


@pytest.fixture
def kit_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "test/e2e/kit")
    return importlib.import_module


def test_table_tells_each_directions_attention(kit_module):
    judge = kit_module("checks").judge_kernels
    banner = (
        "kernels     1 attention: backward flash tiles on tensor cores; not cuDNN: {}\n"
        "            1 attention: forward by cuDNN 9.19, checked against the generated kernel\n"
    )
    notes = "; forward by cuDNN; backward not by cuDNN: it needs 3 GiB"
    assert judge(banner.format("it needs 3 GiB")) == ("ok", notes)
    assert judge(banner.format("it disagreed with the fallback by 0.2"))[0] == "FAILED"
    assert judge("2 matmul: bf16; not algorithm 0: it disagreed with the fallback")[0] == "FAILED"
    assert judge(banner.format("it crashed (Aborted)"))[0] == "FAILED"
    assert judge("the trial stopped, so untried kernels keep their fallbacks")[0] == "FAILED"
    assert judge("", "warning: rank 1: the trial stopped, so untried kernels")[0] == "FAILED"


def test_parity_covers_every_family_and_head_size(kit_module):
    cases = ALL_CASES | ADAPTER_CASES | OBJECTIVE_CASES
    models = [cases[each.case].model for each in kit_module("programs").PARITY]
    assert {x["model_type"] for x in models} == {x.model["model_type"] for x in ALL_CASES.values()}
    assert {model.get("head_dim") for model in models} >= {64, 128, 256}


def test_every_suite_of_kernel_tests_has_a_row(kit_module):
    text = "".join(file.read_text() for file in (ROOT / "test/unit/cuda").glob("*.cpp"))
    suites = tuple(kit_module("checks").SUITES)
    assert [x for x in re.findall(r"TEST_F\((\w+)", text) if not x.startswith(suites)] == []


def verdicts_in(table):
    return dict(re.findall(r"^(\w+ \S+) +(ok|FAILED|skipped|not run)\b", table, re.MULTILINE))


def passed_in(table):
    return [row for row, verdict in verdicts_in(table).items() if verdict == "ok"]


def archived_table(folder, title):
    with tarfile.open(folder / f"gptc-kit-{title}.tar.gz") as archive:
        return archive.extractfile(f"results-emulated/table-{title}.txt").read().decode()


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.pytorch
def test_gpu_kit_on_the_emulator(gptc, tmp_path):
    execute(ROOT / "scripts/gpu-kit", tmp_path / "written", env={"GPTC": str(GPTC)})
    kit = Path(shutil.move(tmp_path / "written", tmp_path / "moved kit"))
    assert sum(file.stat().st_size for file in kit.rglob("*")) < 60 * 2**20
    sanitizer, out = tmp_path / "sanitizer", tmp_path / "out"
    sanitizer.write_text(SANITIZER)
    sanitizer.chmod(0o755)
    # -S hides every installed package, as on the machine that the kit is for.
    check = [sys.executable, "-S", kit / "check.py", "--emulated", "--archive", out]
    check += ["--sanitizer", sanitizer]
    # Inductor takes a minute over the CPU's kernels.
    env = {"PATH": path_without_nvcc(), "TORCHDYNAMO_DISABLE": "0" if EVERYTHING else "1"}
    if not EVERYTHING:
        env |= {"CMAKE_BUILD_TYPE": "None", "CXX": os.environ.get("GPTC_CXX", "")}

    def table_of(*options, status=0):
        return execute(*check, "--minutes", 19, *options, status=status, env=env).stdout

    only = [] if EVERYTHING else [word for row in SAMPLE for word in ("--only", row)]
    table = table_of(*only, "--text", ROOT / "docs/guide/gpu-kit.md")
    verdicts = verdicts_in(table)
    assert set(verdicts.values()) == {"ok"}
    stages = dict.fromkeys(row.split()[0] for row in verdicts if not row.startswith("build"))
    assert " ".join(stages) == "kernels parity speed pytorch sanitizer parallel choices"
    assert verdicts_in(archived_table(out, "all")) == verdicts
    assert "tokens/s" not in table
    assert "CUDNN" not in table
    assert f"with {gptc.plan(kit / 'workloads/rehearsal.json')['parameters']:,} param" in table
    assert list(kit.glob("build-emulated/runs/rehearsal*/**/*.safetensors")) == []
    # Five models, and the kernels' tests.
    assert Path(f"{sanitizer}.calls").read_text().count("--tool memcheck") == 6

    # These fail only if the kit reads its own copy of the data, and really compares.
    tokens = kit / "fixtures/llama-grouped/tokens.bin"
    tokens.write_bytes(tokens.read_bytes()[2:] + tokens.read_bytes()[:2])
    Path(f"{sanitizer}.finds").touch()
    (kit / "build-emulated/bin/heads-256-bf16").unlink()
    wanted = {"parity llama-grouped-fp16": "FAILED", "sanitizer memcheck": "FAILED"}
    wanted |= {"parity heads-256-bf16": "ok", "build main": "ok"}
    assert verdicts_in(table_of(*(f"--only={row}" for row in wanted), status=1)) == wanted
    assert verdicts_in(archived_table(out, "all")) == verdicts

    # What is known survives an early end, even one without warning.
    rest = table_of("speed", "--minutes", 0, status=1).partition("For the rest, run:")[2]
    assert " speed --emulated --archive " in rest
    assert set(verdicts_in(archived_table(out, "speed")).values()) == {"not run"}
    sanitizer.write_text('#!/bin/sh\ntouch "$0.waits"; until [ -e "$0.go" ]; do sleep 0.1; done')
    stages = ["kernels", "sanitizer", "--only=* heldrow", "--only=* memcheck"]
    with subprocess.Popen([*check, *stages], stdout=subprocess.DEVNULL) as process:
        wait_until(Path(f"{sanitizer}.waits").exists)
        # The second row starts while the first one's result is being archived.
        wait_until(lambda: "kernels heldrow" in passed_in(archived_table(out, "kernels-sanitizer")))
        process.send_signal(signal.SIGKILL)
    Path(f"{sanitizer}.go").touch()
    verdicts = verdicts_in(archived_table(out, "kernels-sanitizer"))
    assert (verdicts["kernels heldrow"], verdicts["sanitizer memcheck"]) == ("ok", "not run")

    shutil.rmtree(kit / "third_party/cudnn-frontend")
    assert "MADE WITHOUT CUDNN" in table_of("speed", "--minutes", 0, status=1)
