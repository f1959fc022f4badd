"""What gptc does on machines that lack something: a GPU, nvcc, an instruction."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from driver import GPTC, NO_GPU, execute


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.cuda
def test_a_gpu_is_the_default_target(text_config, with_gpu):
    plan = json.loads(execute(GPTC, "plan", text_config, "--json", env=with_gpu).stdout)
    assert (plan["target"], plan["budget_bytes"]) == ("cuda", 39 * 2**30)


@pytest.mark.cuda
def test_precision_follows_the_gpu(text_config, with_gpu):
    for sm, precision in (("75", "fp16"), ("80", "bf16")):
        done = execute(GPTC, "plan", text_config, "--json", env={**with_gpu, "FAKE_SM": sm})
        assert json.loads(done.stdout)["precision"] == precision


def test_a_gpu_without_nvcc_is_not_passed_over_in_silence(text_config, with_gpu):
    done = execute(GPTC, "plan", text_config, "--json", env={**with_gpu, "GPTC_NVCC": "absent"})
    assert json.loads(done.stdout)["target"] == "cpu"
    assert "no nvcc" in done.stderr


@pytest.mark.cuda
def test_a_gpu_that_nvcc_does_not_know(text_config, with_gpu, tmp_path):
    env = {**with_gpu, "FAKE_SM": "999"}
    done = execute(GPTC, "compile", text_config, "-o", tmp_path / "model", status=2, env=env)
    assert "sm_999" in done.stderr


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("banner", "words"), [("release 11.8, V11.8.89", "is CUDA 11"), ("", "does not say")]
)
def test_an_nvcc_of_another_version_is_refused(gptc, text_config, tmp_path, banner, words):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, {banner}'\n")
    nvcc.chmod(0o755)
    options = [{"target.kind": "cuda"}, "-o", tmp_path / "model"]
    done = gptc("compile", text_config, *options, status=2, env={"GPTC_NVCC": str(nvcc)})
    assert words in done.stderr


def test_a_run_from_a_gpu_samples_on_the_cpu(gptc, text_config):
    run = gptc.train(text_config)
    command = [GPTC, "sample", run.folder, "--prompt", "a", "--tokens", 20, "--temperature", 0]
    text = execute(*command).stdout
    config = json.loads((run.folder / "run.json").read_text())
    config["target"] = {"kind": "cuda", "device": "h100-sxm"}
    (run.folder / "run.json").write_text(json.dumps(config))
    shutil.rmtree(run.folder / "checkpoints")  # They still name the CPU.
    done = execute(*command, env=NO_GPU)
    assert done.stdout == text
    assert "so the CPU is used" in done.stderr


def test_an_illegal_instruction_is_explained(gptc, text_config):
    run = gptc.new_folder()
    command = [GPTC, "train", text_config, "--out", run]
    command += ["--set", "target.kind=cpu", "--set", "train.steps=1000000"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        wait_for((run / "metrics.jsonl").exists, process)
        process.send_signal(signal.SIGILL)
        assert b"compile it here" in process.communicate()[1]
    assert process.returncode == 1


def test_an_interrupted_compilation_leaves_nothing(text_config, tmp_path):
    folder = tmp_path / "output"
    folder.mkdir()
    command = [GPTC, "compile", text_config, "--set", "target.kind=cpu", "-o", folder / "model"]
    with subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(folder)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_for(lambda: any(folder.glob("*/log")), process)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert list(folder.iterdir()) == []
