"""Bad input gets exit status 2 and a message that names the cause."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from driver import FIXTURES, GPTC, execute, parity_config, write_tokens

CASE = "gpt2-biases"
TENSOR = "transformer.h.1.mlp.c_fc.weight"


@pytest.fixture
def refusal(gptc):
    """Returns the message of a run that must be refused before it writes any weights."""

    def message(config, settings=None):
        run = gptc.new_folder()
        done = gptc("train", config, settings, "--out", run, status=2)
        assert not (run / "model.safetensors").exists()
        return done.stderr

    return message


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(FIXTURES / CASE / "model", tmp_path / "model")


def assert_names(message, *words):
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"optimizer.warmup_step": 5}, ["'optimizer.warmup_step'", "optimizer.warmup_steps"]),
        ({"model.n_layers": 2}, ["'model.n_layers'", "'model.n_layer'"]),
        ({"train.block_size": 8}, ["'train.block_size'", "'train.seq_len'"]),
        ({"target.device": "cuda"}, ["'target.device'", "'target.kind'"]),
        ({"data.validation": "caf\udce9.txt"}, ["caf", "UTF-8"]),
        ({"model.n_embd": 528, "target.kind": "cuda"}, ["264", "model.num_attention_heads"]),
        (
            {"train.precision": "bf16", "target.kind": "cuda", "target.device": "t4"},
            ["bf16", "sm_75", "fp16"],
        ),
        ({"train.tf32": True, "target.kind": "cuda"}, ["train.tf32", "train.precision"]),
        ({"train.loss_scale.min": 1e6}, ["train.loss_scale.min", "train.loss_scale.initial"]),
        ({"train.steps": "many"}, ["train.steps", "integer", "many"]),
        ({"optimizer.betas": 0.9}, ["optimizer.betas", "two numbers"]),
        ({"model.n_head": 5}, ["heads", "5", "divide", "32"]),
        ({"train.micro_batch": 3}, ["train.micro_batch", "train.global_batch"]),
        ({"train.seq_len": 0}, ["train.seq_len", "0"]),
        ({"train.seq_len": 5000}, ["input.txt", "shorter", "train.seq_len"]),
        ({"model.vocab_size": 4}, ["input.txt", "model.vocab_size"]),
        ({"model.model_type": "bert"}, ["bert", "gpt2", "llama"]),
        ({"data.train": "absent.txt"}, ["absent.txt"]),
        ({"model.from": "absent-model"}, ["model.from", "absent-model"]),
        ({"train.freeze": ["a"]}, ["train.freeze", "matches no parameter"]),
        ({"memory.budget": "10KiB"}, ["memory.budget"]),
        # About 40 TiB, against whatever this machine has.
        ({"model.n_embd": 2**18, "model.n_head": 2**12, "model.n_layer": 3}, ["memory", "TiB"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_setting(refusal, text_config, settings, words):
    assert_names(refusal(text_config, settings), *words)


def test_misspelt_key_in_the_file(refusal, text_config):
    text_config.write_text(text_config.read_text().replace("seq_len", "seq_length"))
    assert_names(refusal(text_config), "text.json", "train.seq_length", "'train.seq_len'")


def test_broken_json(refusal, tmp_path):
    config = tmp_path / "broken.json"
    config.write_text('{\n  "train": {"steps": 5\n  "seq_len": 8}\n}\n')
    assert_names(refusal(config), "broken.json:3")


def test_text_that_is_not_utf8(refusal, text_config, tmp_path):
    (tmp_path / "input.txt").write_bytes(b"a" * 1234 + b"\xe9 " * 500)
    assert_names(refusal(text_config), "input.txt", "UTF-8", "1234")


def test_data_one_token_short_of_a_sample(refusal, tmp_path):
    tokens = write_tokens(tmp_path / "short.bin", [1] * 37)
    assert_names(refusal(parity_config(CASE), {"data.train": tokens}), "short.bin", "37", "38")


def test_token_outside_the_vocabulary(refusal, tmp_path):
    tokens = write_tokens(tmp_path / "wide.bin", [100] * 777 + [101] + [1] * 3000)
    message = refusal(parity_config(CASE), {"data.train": tokens})
    assert_names(message, "wide.bin", "101", "777", "vocabulary")


def test_missing_weights_file(refusal, model):
    (model / "model.safetensors").unlink()
    assert_names(refusal(parity_config(CASE), {"model.from": model}), "model.safetensors")


def test_truncated_weights_file(refusal, model):
    file = model / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    message = refusal(parity_config(CASE), {"model.from": model})
    assert_names(message, "model.safetensors", "truncated")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        pytest.param({TENSOR: None}, [TENSOR], id="missing"),
        pytest.param({TENSOR: np.ones((192, 48), "f")}, [TENSOR, "192, 48", "48, 192"], id="shape"),
        pytest.param({TENSOR: np.ones((48, 192), "i")}, [TENSOR, "I32"], id="type"),
        pytest.param({"transformer.h.2.ln_1.weight": np.ones(48, "f")}, ["h.2.ln_1"], id="extra"),
    ],
)
def test_wrong_tensor(refusal, model, change, words):
    tensors = load_file(model / "model.safetensors") | change
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    save_file(kept, model / "model.safetensors")
    assert_names(refusal(parity_config(CASE), {"model.from": model}), *words)


@pytest.mark.parametrize("victim", ["text.json", "input.txt", "model/model.safetensors"])
def test_compile_overwrites_no_input(gptc, text_config, model, tmp_path, victim):
    before = (tmp_path / victim).read_bytes()
    gptc("compile", text_config, {"model.from": model}, "-o", tmp_path / victim, status=2)
    assert (tmp_path / victim).read_bytes() == before


def test_prompt_outside_the_alphabet(gptc, text_config):
    run = gptc.train(text_config)
    assert_names(execute(GPTC, "sample", run.folder, "--prompt", "aQ", status=2).stderr, "'Q'")


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["trian"], "trian"),
        (["train", "absent.json", "--out", "run"], "absent.json"),
        (["train", parity_config(CASE)], "--out"),
        (["plan", parity_config(CASE), "--jsn"], "--json"),
        (["compile", parity_config(CASE), "-o", "-", "--emit", "source"], "--emit mlir"),
        (["sample", "absent-run", "--prompt", "a"], "absent-run"),
    ],
    ids=["command", "config", "no-out", "option", "stdout", "run"],
)
def test_bad_command_line(tmp_path, arguments, word):
    assert_names(execute(GPTC, *arguments, status=2, cwd=tmp_path).stderr, word)
