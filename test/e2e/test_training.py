"""The training loop as a user sees it: schedules, metrics, the console, failure and sampling."""

import contextlib
import json
import math
import os
import pty
import re
import subprocess
import termios

import numpy as np
import pytest

from driver import CYCLE, GPTC, TARGETS, TEXT, assignments, parity_config

TOKENS_PER_STEP = 4 * 16


def scheduled_rate(schedule, t, peak, least, warmup, decay):
    """nanoGPT's schedule at step t, from 0, with other shapes of decay."""
    if t < warmup:
        return peak * (t + 1) / (warmup + 1)
    progress = min(1, (t - warmup) / (decay - warmup))
    shapes = {"cosine": (1 + math.cos(math.pi * progress)) / 2, "linear": 1 - progress}
    return least + (peak - least) * shapes.get(schedule, 1)


@pytest.mark.parametrize("schedule", ["cosine", "linear", "constant"])
def test_schedule(gptc, text_config, schedule):
    optimizer = {"schedule": schedule, "min_lr": 2e-3, "warmup_steps": 4, "decay_steps": 15}
    run = gptc.train(text_config, {f"optimizer.{key}": value for key, value in optimizer.items()})
    rates = [scheduled_rate(schedule, t, 1e-2, 2e-3, 4, 15) for t in range(20)]
    assert run.column("lr") == pytest.approx(rates, rel=1e-6)


def test_default_schedule(gptc, text_config):
    rates = [scheduled_rate("cosine", t, 1e-2, 1e-3, 0, 20) for t in range(20)]
    assert gptc.train(text_config).column("lr") == pytest.approx(rates, rel=1e-6)


def test_scheduled_rate_is_the_one_applied(gptc, text_config):
    """Adam's first update moves a weight by the rate, whatever its gradient's size."""
    settings = {"optimizer.warmup_steps": 3, "optimizer.decay_steps": 9}
    before, after = (gptc.train(text_config, settings | {"train.steps": n}) for n in (0, 1))
    gain = "transformer.ln_f.weight"
    moved = np.abs(after.weights[gain] - before.weights[gain])
    assert np.median(moved) == pytest.approx(1e-2 / 4, rel=1e-3)


def test_metrics(gptc, text_config):
    run, plan = gptc.train(text_config), gptc.plan(text_config)
    assert run.column("step") == list(range(1, 21))
    for record in (each for each in run.records if "loss" in each):
        assert record["tokens"] == record["step"] * TOKENS_PER_STEP
        assert record["epoch"] == pytest.approx(record["tokens"] / (0.9 * len(TEXT)), rel=0.02)
        assert min(record["loss"], record["grad_norm"], record["device_bytes_used"]) > 0
        assert 0 <= record["data_wait_seconds"] <= record["step_seconds"]
        assert record["communication_wait_seconds"] == 0
        rate = TOKENS_PER_STEP / record["step_seconds"]
        assert record["tokens_per_second"] == pytest.approx(rate, rel=1e-3)
        assert record["tokens_per_second_per_device"] == record["tokens_per_second"]
        assert record["mfu"] > 0
        ratio = plan["flops_per_token_full_attention"] / plan["flops_per_token"]
        assert record["mfu_full_attention"] == pytest.approx(record["mfu"] * ratio, rel=1e-3)


def test_evaluation_steps_and_samples(gptc, text_config):
    losses = gptc.train(text_config, {"eval.every": 8, "optimizer.lr": 0}).validation_losses
    assert list(losses) == [0, 8, 16, 20]
    assert len(set(losses.values())) == 1


def test_evaluation_leaves_training_alone(gptc, text_config):
    often, seldom = (gptc.train(text_config, {"eval.every": n}) for n in (1, 100))
    assert often.result == seldom.result


def test_seed_shuffles_the_data(gptc):
    def losses(order, seed):
        settings = {"data.order": order, "train.seed": seed}
        return gptc.train(parity_config("llama-tied"), settings).column("loss")

    assert losses("sequential", 1) == losses("sequential", 2) != losses("shuffled", 1)
    assert losses("shuffled", 1) != losses("shuffled", 2)


def test_resolved_configuration_repeats_the_run(gptc, text_config):
    first = gptc.train(text_config, {"train.seed": 5})
    resolved = first.folder / "run.json"
    assert json.loads(resolved.read_text())["model"]["vocab_size"] == len(set(TEXT))
    assert gptc.train(resolved).result == first.result


def test_log_has_a_banner_and_plain_lines(gptc, text_config):
    output = gptc.train(text_config, {"log.every": 5, "eval.batches": 0}).output
    assert not re.search("[\r\x1b]", output)
    for topic in ("batch", "memory", "matmul", "attention", "loss"):
        assert topic in output.lower()
    logged = {int(step) for step in re.findall(r"^step +(\d+)", output, re.MULTILINE)}
    assert logged - {1} == {5, 10, 15, 20}


def test_terminal_has_a_progress_bar(gptc, text_config):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    settings = assignments({"target.kind": "cpu", "train.steps": 2000})
    command = [GPTC, "train", text_config, "--out", gptc.new_folder(), *settings]
    environment = os.environ | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # How a terminal says that its other end has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    assert re.search(rb"\r[^\r\n]*\bleft\b", shown), shown


@pytest.mark.parametrize("target", TARGETS)
def test_diverging_run_fails_and_keeps_good_weights(gptc, target):
    config, base = parity_config("llama-tied"), {"target.kind": target}
    good = gptc.train(config, base | {"train.steps": 1})
    saved = good.weights_file.read_bytes()
    diverge = base | {"model.from": good.folder, "optimizer.lr": 1e30}

    bad = gptc.train(config, diverge, status=1)
    assert "finite" in bad.output
    assert len(bad.records) < 10
    assert not bad.weights_file.exists()

    assert gptc("train", config, diverge, "--out", good.folder, status=None).returncode != 0
    assert good.weights_file.read_bytes() == saved


def test_learns_a_text_and_continues_it(gptc, text_config):
    run = gptc.train(text_config, {"train.steps": 200})
    assert run.validation_losses[0] == pytest.approx(math.log(len(CYCLE)), abs=0.3)
    assert run.validation_losses[200] < 0.05
    # The sample outgrows the model's 16 positions, and the second prompt starts beyond them.
    assert gptc.sample(run, TEXT[:3], 50, temperature=0) == TEXT[3:53]
    assert gptc.sample(run, TEXT[:40], 10, temperature=0) == TEXT[40:50]


def test_hot_sampling_gives_every_token_and_no_padding(gptc, text_config):
    text = gptc.sample(gptc.train(text_config), "a", 500, temperature=100)
    assert len(text) == 500
    assert set(text) == set(CYCLE)


def test_byte_tokenizer_takes_any_file(gptc, text_config, tmp_path):
    (tmp_path / "input.txt").write_bytes(b"\xff\x00abcdefg" * 500)
    run = gptc.train(text_config, {"data.tokenizer": "byte", "train.steps": 200})
    assert run.weights["transformer.wte.weight"].shape == (256, 32)
    assert gptc.sample(run, "ab", 4, temperature=0) == "cdef"


def test_run_continues_from_another_runs_weights(gptc, text_config):
    first = gptc.train(text_config)
    second = gptc.train(text_config, {"model.from": first.folder})
    assert second.validation_losses[0] == first.validation_losses[20]
