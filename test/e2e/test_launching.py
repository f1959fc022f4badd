"""How work reaches the device: CUDA graphs, algorithms chosen by timing, and `--profile`."""

import json
import re

import pytest

from driver import EMULATED, TARGETS, Run, parity_config

CONFIG = parity_config("gpt2-biases")


@pytest.mark.slow_after_first
@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_graphs_change_no_bit(gptc, precision):
    """Whatever changes between steps here would show if a graph had frozen it."""
    settings = {"target.kind": EMULATED, "train.precision": precision, "train.steps": 6}
    settings |= {"optimizer.schedule": "cosine", "optimizer.warmup_steps": 2}
    settings |= {"train.loss_scale.initial": 64, "train.loss_scale.window": 2}
    on, off = (gptc.train(CONFIG, settings | {"cuda.graphs": flag}) for flag in (True, False))
    assert on.result == off.result
    assert len(set(on.column("lr"))) == 6
    assert "warning" not in on.output
    assert "one CUDA graph" in on.output
    assert "'cuda.graphs' is off" in off.output


def weights_of(run):
    return {name: tensor.tobytes() for name, tensor in run.weights.items()}


@pytest.mark.cuda
def test_timed_choices_are_saved_and_repeated(gptc):
    settings = {"target.kind": EMULATED, "train.steps": 2}
    untuned = gptc.train(CONFIG, settings)
    assert "chosen by timing" not in untuned.output
    timed = gptc.train(CONFIG, settings | {"cuda.tune": True})
    assert "chosen by timing" in timed.output
    choices = json.loads((timed.folder / "algorithms.json").read_text())

    def weights_after_restart(saved):
        run = Run(gptc.new_folder())
        (run.folder / "algorithms.json").write_text(json.dumps(saved))
        done = gptc("train", CONFIG, settings | {"cuda.tune": True}, "--out", run.folder)
        assert "chosen by timing" not in done.stdout
        return weights_of(run)

    assert weights_after_restart(choices) == weights_of(timed) != weights_of(untuned)
    # The emulator's second algorithm adds in the opposite order.
    assert weights_after_restart(dict.fromkeys(choices, 0)) == weights_of(untuned)
    assert weights_after_restart(dict.fromkeys(choices, 1)) != weights_of(untuned)


@pytest.mark.cuda
@pytest.mark.parametrize("damage", ["", "[]", '{"a": -1}', '{"a": "first"}'])
def test_damaged_choices_are_refused_and_kept(gptc, damage):
    file = gptc.new_folder() / "algorithms.json"
    file.write_text(damage)
    settings = {"target.kind": EMULATED, "cuda.tune": True}
    done = gptc("train", CONFIG, settings, "--out", file.parent, status=2)
    assert "algorithms.json" in done.stderr
    assert file.read_text() == damage


@pytest.mark.cuda
def test_the_banner_says_when_a_run_may_not_repeat(gptc):
    settings = {"target.kind": EMULATED, "train.steps": 1}
    assert "atomic sums" not in gptc.train(CONFIG, settings).output
    assert "atomic sums" in gptc.train(CONFIG, settings | {"train.deterministic": False}).output


@pytest.mark.parametrize("target", TARGETS)
def test_profile(gptc, target):
    settings = {"target.kind": target, "train.steps": 5}
    run = Run(gptc.new_folder() / "new")
    trace = run.folder / "trace.json"
    output = gptc("train", CONFIG, settings, "--out", run.folder, "--profile", trace).stdout
    assert run.column("loss") == gptc.train(CONFIG, settings).column("loss")

    planned = {row["name"]: row for row in gptc.plan(CONFIG, settings)["estimates"]["kernels"]}
    events = json.loads(trace.read_text())["traceEvents"]
    assert [x["name"] for x in events if x["cat"] == "entry"] == ["micro", "micro", "last"]
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    rows = re.findall(r"^ +(\d+)(?: +[\d.]+){4} +[\d.-]+%? +[\d.]+%  (\w+)$", output, re.MULTILINE)
    launches = {name: int(count) for count, name in rows}
    assert launches.pop("total") == sum(launches.values())
    assert launches == {name: row["launches"] for name, row in planned.items()}
    for name, count in launches.items():
        assert sum(event["name"] == name for event in events) == count


@pytest.mark.parametrize("name", ["input.txt", "run/model.safetensors", "absent/trace.json", "."])
def test_profile_overwrites_nothing_else(gptc, text_config, tmp_path, name):
    before = (tmp_path / "input.txt").read_bytes()
    options = ["--out", tmp_path / "run", "--profile", tmp_path / name]
    assert "--profile" in gptc("train", text_config, {}, *options, status=2).stderr
    assert (tmp_path / "input.txt").read_bytes() == before
    assert not (tmp_path / "run").exists()
