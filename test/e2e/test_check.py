"""`gptc check` passes on a sound target, and fails on a faulty one."""

import json
import shutil

import pytest

from driver import EMULATED, NO_GPU, ROOT, parity_config

CHAR = ROOT / "examples/shakespeare-char.json"


@pytest.mark.slow
def test_needs_no_data_or_weights_and_shrinks_any_model(gptc):
    output = gptc("check", ROOT / "bench/plan-126-layers.json", {"train.seq_len": 32}).stdout
    assert "llama, 2 layers" in output
    assert output.count(" ok ") == 3


@pytest.mark.slow
def test_shrinks_the_keys_that_follow_the_depth(gptc, tmp_path):
    model = {"model_type": "qwen3", "layer_types": ["full_attention"] * 32, "eos_token_id": [9999]}
    config = tmp_path / "config.json"
    train = {"seq_len": 16, "global_batch": 1, "epochs": 1}
    config.write_text(json.dumps({"model": model | {"vocab_size": 10000}, "train": train}))
    output = gptc("check", config).stdout
    assert "qwen3, 2 layers" in output
    assert output.count(" ok ") == 3


@pytest.mark.slow
def test_keeps_a_layer_of_each_kind(gptc):
    output = gptc("check", parity_config("qwen3.5-text")).stdout
    assert "delta rule" in output.replace("_", " ")
    assert output.count(" ok ") == 3


@pytest.mark.slow
def test_keeps_adapters_and_nf4(gptc):
    settings = {"model.quantize": "nf4", "lora.targets": ["layers.31.*"], "train.seq_len": 32}
    settings |= {"model.from": None, "target.device": None}
    settings |= {"train.precision": "bf16", "target.bf16": "avx512"}
    output = gptc("check", ROOT / "examples/llama3-8b-lora.json", settings).stdout
    assert "NF4, expanded" in output
    assert output.count(" ok ") == 3


@pytest.mark.slow
@pytest.mark.cuda
def test_shows_the_targets_choices(gptc):
    output = gptc("check", CHAR, {"target.kind": EMULATED, "train.seq_len": 40}).stdout
    for words in ("bf16 activations", "flash tiles", "model.attn_pdrop 0.2", "agrees"):
        assert words in output


@pytest.mark.cuda
def test_finds_a_planted_fault(gptc, tmp_path):
    """This compiler scales the emulated attention's scores by a tenth too much."""
    compiler = tmp_path / "faulty"
    compiler.write_text(
        "#!/bin/sh\n"
        "for word; do case $word in *program.cpp) source=$word;; esac; done\n"
        "sed -i '/makeFlashAttention/s/scale = /scale = 1.1F * /' \"$source\"\n"
        f'exec {shutil.which("clang++-22") or "c++"} "$@"\n'
    )
    compiler.chmod(0o755)
    settings = {"target.kind": EMULATED, "train.precision": "fp16", "train.seq_len": 40}
    done = gptc("check", CHAR, settings, status=1, env={"GPTC_CXX": str(compiler)})
    assert "FAILED" in done.stdout
    assert "does not agree" in done.stderr


@pytest.mark.cuda
def test_without_a_gpu(gptc):
    done = gptc("check", parity_config("llama-tied"), {"target.kind": "cuda"}, status=1, env=NO_GPU)
    assert "no GPU" in done.stderr
