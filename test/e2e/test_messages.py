"""A message names the cause, and its advice works when followed."""

import re

import pytest

from driver import GPTC, execute


@pytest.mark.parametrize(
    ("key", "value", "candidates"),
    [
        ("target.device", "h100", ["h100-pcie", "h100-nvl", "h100-sxm"]),
        ("target.device", "A100", ["a100-40gb", "a100-80gb"]),
        ("target.device", "L4", ["l4"]),
        ("target.device", "4090", ["rtx-4090"]),
        ("target.device", "h800", []),
        ("train.precision", "bfloat16", ["bf16"]),
        ("train.precision", "torch.float16", ["fp16"]),
        ("train.precision", "fp4", []),
        ("model.model_type", "qwen1", []),
    ],
)
def test_only_real_candidates_are_suggested(text_config, key, value, candidates):
    refusal = execute(GPTC, "plan", text_config, "--set", f"{key}={value}", status=2).stderr
    assert re.findall(r"'([\w-]+)'", refusal.partition("did you mean")[2]) == candidates


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--resume"], "resumes by itself"),
        (["--lr", "1e-4"], "--set optimizer.lr=1e-4"),
        (["--learning-rate=1e-4"], "--set optimizer.lr=1e-4"),
        (["--train.steps", "5"], "--set train.steps=5"),
        (["--device", "cpu"], "--set target.kind=cpu"),
    ],
)
def test_other_trainers_options(gptc, text_config, options, advice):
    assert advice in gptc("train", text_config, {}, "--out", "run", *options, status=2).stderr


@pytest.mark.parametrize(
    ("name", "words"), [("a.yaml", "import axolotl"), ("a.py", "import nanogpt")]
)
def test_a_configuration_in_another_language(gptc, tmp_path, name, words):
    (tmp_path / name).write_text("model:\n  n_layer: 2\n")
    assert words in gptc("plan", tmp_path / name, status=2).stderr


def test_the_home_folder_in_a_file_and_after_an_option(gptc, text_config, tmp_path):
    text_config.write_text(text_config.read_text().replace("input.txt", "~/input.txt"))
    gptc("train", text_config, {}, "--out=~/run", env={"HOME": str(tmp_path)}, cwd=tmp_path)
    assert (tmp_path / "run/model.safetensors").exists()


def test_the_glob_for_a_folder_finds_its_data(gptc, text_config, tmp_path):
    (tmp_path / "corpus/part").mkdir(parents=True)
    (tmp_path / "input.txt").rename(tmp_path / "corpus/part/a.txt")
    refusal = gptc.train(text_config, {"data.train": tmp_path / "corpus"}, status=2).output
    gptc.train(text_config, {"data.train": refusal.partition("such as ")[2].strip()})


def test_advice_on_devices_knows_the_tensor_axis(gptc, text_config):
    settings = {"model.n_head": 8, "train.global_batch": 2, "train.micro_batch": "auto"}
    settings |= {"memory.budget": "1GiB"}
    refusal = gptc("plan", text_config, settings | {"target.devices": 64}, status=2).stderr
    assert "set 'target.devices' to 16," in refusal
    gptc.plan(text_config, settings | {"target.devices": 16})


def test_a_float_without_a_point(gptc, text_config):
    graph = gptc.compile(text_config, emit="mlir")
    graph.write_text(re.sub(r"epsilon = [\d.e-]+", "epsilon = 1e-6", graph.read_text(), flags=re.I))
    assert "write 1.0e-6" in gptc("plan", text_config, {"model.graph": graph}, status=2).stderr
    graph.write_text(graph.read_text().replace("1e-6", "1.0e-6"))
    gptc.plan(text_config, {"model.graph": graph})


def test_the_log_has_plain_words(gptc, text_config):
    settings = {"eval.every": 1, "eval.batches": 1, "log.every": 1}
    run = gptc.train(text_config, settings)
    assert "; 4 of them evaluated after each step" in run.output
    assert re.search(r" (under 1|\d+) s left", run.output)
    assert "ms left" not in run.output
    again = gptc("train", text_config, settings | {"train.steps": 4}, "--out", run.folder)
    assert "at step 20, which is beyond the 4 steps asked for" in again.stdout
