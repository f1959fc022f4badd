"""`eval`, `sample` and `export`, on runs, checkpoints and Hugging Face folders."""

import json
import math
import shutil
from unittest.mock import ANY

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from driver import (
    CYCLE,
    FIXTURES,
    GPTC,
    TARGETS,
    TEXT,
    assignments,
    evaluate,
    execute,
    expected,
    parity_config,
    use_with_transformers,
)
from parity.cases import CASES, EXPORTED_CASES
from parity.compare import mismatches


def first_batch(case):
    """The options under which `eval` gives the loss of the case's first step."""
    settings = {"train.seq_len": CASES[case].seq_len, "data.ignore_token": CASES[case].ignore_token}
    tokens = CASES[case].seq_len * CASES[case].global_batch
    return [FIXTURES / case / "tokens.bin", "--tokens", tokens, *assignments(settings)]


@pytest.mark.slow_after_first
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("devices", [1, 4])
def test_eval_of_a_hugging_face_folder(target, devices):
    case = "llama-grouped"
    settings = {"target.kind": target, "train.precision": "fp32", "target.devices": devices}
    settings["parallel.tensor"] = min(devices, 2)
    result = evaluate(FIXTURES / case / "model", *first_batch(case), *assignments(settings))
    assert result["loss"] == pytest.approx(expected(case).losses[0], abs=1e-5)
    assert result["perplexity"] == pytest.approx(math.exp(result["loss"]))


def test_each_checkpoint_gives_the_loss_that_the_run_recorded(gptc, text_config, tmp_path):
    held_out = tmp_path / "held out.txt"
    held_out.write_text(TEXT[:100] + TEXT[99::-1], encoding="utf-8")
    settings = {"data.validation": held_out, "data.test": held_out, "checkpoint.every": 10}
    run = gptc.train(text_config, settings)
    losses = run.validation_losses
    assert run.records[-1] == {"step": 20, "test_loss": losses[20], "timestamp": ANY}
    assert min(losses.values()) < min(losses[10], losses[20])
    for choice, loss in {"last": losses[20], 10: losses[10], "best": min(losses.values())}.items():
        result = evaluate(run.folder, held_out, "--checkpoint", choice)
        assert result["loss"] == pytest.approx(loss, abs=1e-5)
        assert result["targets"] == 192

    # A checkpoint stands on its own, and is what an unfinished run offers.
    moved = shutil.copytree(run.folder / "checkpoints/step-00000010", tmp_path / "moved")
    run.weights_file.unlink()
    (run.folder / "checkpoints/step-00000020/weights-00000.safetensors").write_bytes(b"")
    for source in (moved, run.folder):
        done = execute(GPTC, "eval", source, "--data", held_out)
        assert f"loss {losses[10]:.4f}"[:-1] in done.stdout
        assert ("step 20 is corrupt" in done.stderr) == (source == run.folder)
        further = gptc.train(text_config, settings | {"model.from": source, "train.steps": 0})
        assert further.validation_losses[0] == losses[10]
    refusal = execute(GPTC, "eval", run.folder, "--data", held_out, "--checkpoint", 7, status=2)
    assert "can be last, 20, 10, best" in refusal.stderr


def test_top_k_and_the_seed(gptc, text_config):
    run = gptc.train(text_config, {"train.steps": 100})

    def sample(*options):
        command = [GPTC, "sample", run.folder, "--prompt", CYCLE, "--tokens", 3 * len(CYCLE)]
        return execute(*command, "--temperature", 50, *options).stdout

    assert sample("--top-k", 1) == 4 * CYCLE + "\n"
    assert sample("--seed", 1) == sample("--seed", 1) != sample("--seed", 2)
    assert sample("--top-k", 2) not in (sample("--top-k", 1), sample())


def shard(case, folder):
    """The case's model in three files."""
    shutil.copy(FIXTURES / case / "model/config.json", folder)
    tensors = load_file(FIXTURES / case / "model/model.safetensors")
    files = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file)
    return files


def test_sharded_weights(gptc):
    case, folder = "llama-grouped", gptc.new_folder()
    files = shard(case, folder)

    def train(weight_map, status):
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
        return gptc.train(parity_config(case), {"model.from": folder}, status=status)

    assert mismatches(train(files, 0).result, expected(case)) == []
    name = next(iter(files))
    outside = shutil.copy(folder / files[name], gptc.folder)
    for file, words in (
        (f"../{files[name]}", "not a file of this folder"),
        (str(outside), "not a file of this folder"),
        ("model-00002-of-00003.safetensors", "disagrees with"),
        ("absent.safetensors", "cannot read"),
    ):
        assert words in train(files | {name: file}, 2).output


def test_export_loses_nothing(gptc, text_config, tmp_path):
    run = gptc.train(text_config)
    execute(GPTC, "export", run.folder, "-o", tmp_path / "new/model")
    np.testing.assert_equal(load_file(tmp_path / "new/model/model.safetensors"), run.weights)
    for folder in (run.folder, tmp_path / "new/model", text_config):
        refusal = execute(GPTC, "export", run.folder, "-o", folder, status=2)
        assert "already holds something" in refusal.stderr
    text = tmp_path / "input.txt"
    assert evaluate(tmp_path / "new/model", text) == pytest.approx(evaluate(run.folder, text))

    # The final weights have no checksum, so they are taken from the checkpoint that has.
    weights = run.weights
    run.weights_file.write_bytes(run.weights_file.read_bytes()[:-4] + b"junk")
    execute(GPTC, "export", run.folder, "-o", tmp_path / "again")
    np.testing.assert_equal(load_file(tmp_path / "again/model.safetensors"), weights)


def test_other_tokens_than_the_models_are_noticed(gptc, text_config, tmp_path):
    run, other, tokens = gptc.train(text_config), tmp_path / "other.txt", tmp_path / "other.bin"
    other.write_text("xyz" * 100)
    execute(GPTC, "tokenize", other, "--tokenizer", "char", "-o", tokens)
    assert "other meanings" in execute(GPTC, "eval", run.folder, "--data", tokens, status=2).stderr
    export = [GPTC, "export", run.folder, "-o", tmp_path / "model", "--tokenizer", "byte"]
    assert "--tokenizer has 256 tokens" in execute(*export, status=2).stderr
    tuning = [parity_config("gpt2-plain"), {"data.train": tmp_path / "input.txt"}]
    refusal = gptc("train", *tuning, "--out", gptc.new_folder(), status=2).stderr
    assert "has weights but no tokenizer" in refusal


@pytest.mark.pytorch
def test_transformers_opens_each_export(gptc, tmp_path):
    """The tokenizer is exported too, since transformers is given only text."""
    text, folders, losses = tmp_path / "input.txt", [], []
    text.write_text(TEXT[:500], encoding="utf-8")
    for case in EXPORTED_CASES:
        settings = {"data.train": text, "data.validation": text, "data.ignore_token": None}
        settings |= {"data.tokenizer": "char", "train.steps": 3, "eval.batches": 1}
        run = gptc.train(parity_config(case), settings)
        folders.append(tmp_path / case)
        execute(GPTC, "export", run.folder, "-o", folders[-1])
        losses.append(run.validation_losses[3])
    shapes = [case.seq_len for case in EXPORTED_CASES.values()]
    results = use_with_transformers(folders, text, shapes, CYCLE, 0)
    for case, loss, result in zip(EXPORTED_CASES, losses, results):
        batch = result["losses"][: EXPORTED_CASES[case].global_batch]
        assert np.mean(batch) == pytest.approx(loss, abs=1e-5), case
        assert result["greedy"] == CYCLE
        assert result["same_ids"], case
