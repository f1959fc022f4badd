"""Damaged inputs and failed writes are noticed."""

import os
import shutil
import signal

import numpy as np
import pytest

from driver import GPTC, Run, assignments, execute, write_tokens
from processes import Background

CPU = assignments({"target.kind": "cpu"})


def flip_bit(file, offset):
    with file.open("r+b") as opened:
        opened.seek(offset, os.SEEK_SET if offset >= 0 else os.SEEK_END)
        byte = opened.read(1)[0]
        opened.seek(-1, os.SEEK_CUR)
        opened.write(bytes([byte ^ 1]))


def redirected(redirection, *command, status):
    return execute("bash", "-c", f'"$@" {redirection}', "-", *command, status=status)


@pytest.mark.parametrize("name", ["large.txt", "large.bin"])
def test_a_small_edit_to_large_data_is_noticed(gptc, text_config, tmp_path, name):
    data = tmp_path / name
    if name.endswith(".txt"):
        data.write_text("abcdefghijk" * 2_000_000)
    else:
        write_tokens(data, np.arange(22_000_000) % 99)
    settings = {"data.train": data, "data.tokenizer": "byte", "train.steps": 1}
    run = gptc.train(text_config, settings)
    flip_bit(data, 7_003_000)
    refusal = gptc(
        "train", text_config, settings | {"train.steps": 2}, "--out", run.folder, status=2
    )
    assert "the contents of 'data.train' have changed" in refusal.stderr


@pytest.mark.parametrize("change", ["truncated", "overwritten", "replaced"])
def test_a_token_file_that_changes_during_a_run(text_config, tmp_path, change):
    ids, run = np.arange(500_000) % 99, tmp_path / "run"
    tokens = write_tokens(tmp_path / "a.bin", ids)
    settings = {"data.train": tokens, "data.tokenizer": "byte", "train.steps": 10**8}
    job = Background(
        [GPTC, "train", text_config, *CPU, *assignments(settings), "--out", run], tmp_path
    )
    try:
        job.wait_for(lambda: "loss" in job.output.partition("\nstep")[2])
        if change == "replaced":  # The run goes on with the file that it opened.
            write_tokens(tmp_path / "b.bin", ids[::-1]).replace(tokens)
            steps = job.output.count("\nstep")
            job.wait_for(lambda: job.output.count("\nstep") > steps + 2)
            job.process.send_signal(signal.SIGTERM)
            job.finish(75)
            return
        if change == "truncated":
            os.truncate(tokens, 0)
        else:
            flip_bit(tokens, 1000)
        assert f"error: {tokens} was" in job.finish(1)
    finally:
        job.kill()


def test_a_run_starts_from_verified_weights(gptc, text_config):
    run = gptc.train(text_config)
    weights, settings = run.weights, {"model.from": run.folder, "train.steps": 0}
    flip_bit(run.weights_file, -3)
    np.testing.assert_equal(gptc.train(text_config, settings).weights, weights)
    shutil.rmtree(run.folder / "checkpoints")
    assert "do not match its checksum" in gptc.train(text_config, settings, status=2).output
    flip_bit(run.weights_file, -3)
    np.testing.assert_equal(gptc.train(text_config, settings).weights, weights)


def test_output_that_cannot_be_written_is_a_failure(gptc, text_config, tmp_path):
    run = gptc.train(text_config)
    evaluation = ["eval", run.folder, "--data", tmp_path / "input.txt", "--json"]
    for words in (
        ["import", "nanogpt"],
        ["schema"],
        ["--version"],
        ["plan", text_config, "--json"],
        ["compile", text_config, "--emit", "mlir", "-o", "-"],
        ["sample", run.folder, "--prompt", "a", "--tokens", 2],
        evaluation,
        [*evaluation, "--set", "target.devices=2"],
    ):
        assert "standard output" in redirected("> /dev/full", GPTC, *words, status=1).stderr, words


@pytest.mark.parametrize("closed", ["<&- >&-", "<&- >&- 2>&-"])
def test_closed_streams_leave_the_metrics_alone(gptc, text_config, tmp_path, closed):
    redirected(closed, GPTC, "train", text_config, *CPU, "--out", tmp_path / "run", status=0)
    assert Run(tmp_path / "run").column("loss") == gptc.train(text_config).column("loss")


def test_a_damaged_executable_in_the_cache_is_compiled_again(gptc, text_config, tmp_path):
    env = {"GPTC_CACHE": str(tmp_path / "cache")}
    wanted = gptc.train(text_config, env=env).column("loss")
    (executable,) = (tmp_path / "cache").glob("?" * 32)
    os.truncate(executable, executable.stat().st_size // 2)
    run = gptc.train(text_config, env=env)
    assert "compiling" in run.output
    assert run.column("loss") == wanted


def test_a_run_goes_back_to_an_earlier_checkpoint(gptc, text_config):
    settings = {"checkpoint.every": 10}
    wanted, run = (gptc.train(text_config, settings) for _ in range(2))
    ruin = ["--out", run.folder, "--allow-change", "optimizer"]
    settings |= {"checkpoint.keep": 5}
    gptc("train", text_config, settings | {"train.steps": 30, "optimizer.lr": 9}, *ruin)
    ruined = run.weights_file.read_bytes()

    def resume(choice, status=0):
        return gptc(
            "train",
            text_config,
            settings,
            "--out",
            run.folder,
            "--checkpoint",
            choice,
            status=status,
        )

    assert "can be last, 30, 20, 10" in resume(15, 2).stderr
    assert "'model.from'" in resume("best", 2).stderr
    assert "resuming at step 10" in resume(10).stdout
    assert run.column("loss") == wanted.column("loss")
    np.testing.assert_equal(run.weights, wanted.weights)
    assert (run.folder / "model.1.safetensors").read_bytes() == ruined
    assert (run.folder / "checkpoints/step-00000030.abandoned").is_dir()
    assert '"step": 30' in (run.folder / "metrics.1.jsonl").read_text()


def test_a_job_that_loses_its_folder_saves_nothing(text_config, tmp_path):
    run = tmp_path / "run"
    job = Background(
        [GPTC, "train", text_config, *CPU, "--set", "train.steps=100000000", "--out", run], tmp_path
    )
    try:
        job.wait_for(lambda: "loss" in job.output.partition("\nstep")[2])
        (run / ".lock").write_text("process 1 on another\n")
        job.process.send_signal(signal.SIGTERM)
        assert "another job has taken" in job.finish(1)
        assert not list(run.glob("checkpoints/step-*"))
    finally:
        job.kill()
