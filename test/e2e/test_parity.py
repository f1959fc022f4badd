"""From the same weights and batches, gptc computes what transformers does."""

import json
import os
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from driver import FIXTURES, HERE, TARGETS, execute, expected, parity_config
from parity.cases import CASES
from parity.compare import mismatches, read_result


def run_with_pytorch(module, *arguments):
    return execute(os.environ["GPTC_TORCH_PYTHON"], "-m", module, *arguments, cwd=HERE).stdout


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_ten_steps(gptc, case, target):
    run = gptc.train(parity_config(case), {"target.kind": target})
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_evaluation(gptc, case, target):
    """Before any update, the loss of the leading batch is the first step's."""
    settings = {"data.validation": FIXTURES / case / "tokens.bin", "eval.batches": 1}
    run = gptc.train(parity_config(case), {"target.kind": target, "train.steps": 1, **settings})
    assert run.validation_losses[0] == pytest.approx(expected(case).losses[0], abs=1e-5)


def test_original_gpt2_checkpoint(gptc, tmp_path):
    """OpenAI's files have no prefix, and hold each layer's causal mask."""
    case = "gpt2-biases"
    model = shutil.copytree(FIXTURES / case / "model", tmp_path / "model")
    tensors = {
        name.removeprefix("transformer."): tensor.astype(np.float32)
        for name, tensor in load_file(model / "model.safetensors").items()
    }
    tensors["h.0.attn.bias"] = np.tril(np.ones((1, 1, 37, 37), np.float32))
    tensors["h.0.attn.masked_bias"] = np.array(-1e4, np.float32)
    save_file(tensors, model / "model.safetensors")
    run = gptc.train(parity_config(case), {"model.from": model})
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.pytorch
def test_fixtures_are_current(tmp_path):
    run_with_pytorch("parity.make_fixtures", tmp_path)
    assert sorted(folder.name for folder in FIXTURES.iterdir()) == sorted(CASES)
    for case in CASES:
        for name in ("train.json", "tokens.bin", "model/config.json", "model/model.safetensors"):
            assert (tmp_path / case / name).read_bytes() == (FIXTURES / case / name).read_bytes()
        assert mismatches(read_result(tmp_path / case / "expected"), expected(case)) == []


@pytest.mark.pytorch
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", ["gpt2-biases", "llama-grouped", "llama-tied"])
def test_transformers_opens_the_weights_and_samples_the_same(gptc, tmp_path, case, target):
    # The char tokenizer numbers its alphabet in order, so this text's ids are known.
    alphabet = [chr(0x100 + token) for token in range(CASES[case].model["vocab_size"])]
    text = tmp_path / "input.txt"
    text.write_text("".join(alphabet) * 20, encoding="utf-8")
    settings = {"target.kind": target, "data.train": text, "train.steps": 2}
    run = gptc.train(parity_config(case), settings)

    model = shutil.copytree(FIXTURES / case / "model", tmp_path / "model")
    shutil.copy(run.weights_file, model)
    prompt = [5, 1, 41, 20]
    ids = json.loads(run_with_pytorch("parity.greedy", model, "--prompt", *prompt, "--tokens", 30))
    assert len(set(ids)) > 1, "a constant continuation would show little"
    sampled = gptc.sample(run, "".join(alphabet[token] for token in prompt), 30, temperature=0)
    assert [alphabet.index(character) for character in sampled] == ids
