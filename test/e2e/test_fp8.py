"""FP8 on the emulator: against PyTorch's casts, under other layouts, and over a longer run."""

import re
from pathlib import Path

import pytest

from driver import EMULATED, HERE, ROOT, layout, parity_config, run_with_pytorch
from parity.compare import differences, read_result

pytestmark = pytest.mark.cuda

FP8 = {"target.kind": EMULATED, "train.precision": "fp8"}
FORTUNES = Path("/usr/share/games/fortunes")


def first_step_errors(actual, expected):
    found = differences(actual, expected, "bf16")
    gradients = [each.error for each in found if each.quantity == "first gradient"]
    return found[0].error, max(gradients)


@pytest.mark.pytorch
def test_matches_pytorch_that_casts_alike(gptc, tmp_path):
    """One different rounding to bf16 moves some values by a whole FP8 step, which is 12%. So only
    the first step can match closely, and only with the loss in the form that the twin has."""
    run_with_pytorch("parity.fp8", tmp_path)
    config, expected = tmp_path / "train.json", read_result(tmp_path / "expected")
    settings = FP8 | {"model.graph": HERE / "configs/mlp.mlir", "compiler.epilogues": False}
    gathered = layout(2, zero=3) | {"train.micro_batch": 1, "parallel.keep_whole": 0}
    for more in ({}, gathered | {"memory.offload": ["optimizer"], "memory.recompute": "full"}):
        run = gptc.train(config, settings | more)
        loss, gradient = first_step_errors(run.result, expected)
        assert loss < 1e-5
        assert gradient < 1e-3
        assert run.result.losses == pytest.approx(expected.losses, rel=5e-3)
    assert "transposing FP8 weights" in run.output

    wider = gptc.train(config, settings | {"train.precision": "bf16"})
    loss, gradient = first_step_errors(wider.result, expected)
    assert loss > 1e-3
    assert gradient > 0.05


@pytest.mark.slow
def test_tensor_ranks_pass_the_check(gptc):
    settings = FP8 | layout(4, tensor=2, zero=3) | {"train.seq_len": 32, "train.micro_batch": 1}
    settings |= {"train.global_batch": 4, "model.from": None, "model.model_type": "gpt2"}
    settings |= {"model.hidden_size": 64, "model.num_attention_heads": 2, "model.vocab_size": 101}
    output = gptc("check", parity_config("gpt2-biases"), settings).stdout
    assert re.search(r"12 matmul: cuBLASLt [\d.]+, fp8", output)
    assert "the target agrees with the CPU" in output


@pytest.mark.slow
def test_two_hundred_steps_of_text_end_within_one_percent_of_bf16(gptc):
    settings = {"data.train": FORTUNES / "literature", "data.tokenizer": "byte"}
    settings |= {"model.model_type": "llama", "model.num_hidden_layers": 2}
    settings |= {"model.hidden_size": 32, "model.intermediate_size": 64}
    settings |= {"model.num_attention_heads": 2, "train.seq_len": 32, "train.global_batch": 4}
    settings |= {"train.steps": 200, "optimizer.lr": 5e-3, "eval.batches": 30, "eval.every": 200}
    (empty := gptc.new_folder() / "config.json").write_text("{}")
    narrow, wide = (
        gptc.train(empty, FP8 | settings | {"train.precision": precision}).validation_losses
        for precision in ("fp8", "bf16")
    )
    assert wide[200] < 3
    assert narrow[200] != wide[200]
    assert narrow[200] == pytest.approx(wide[200], rel=0.01)


def test_says_what_stays_in_bf16(gptc):
    odd = gptc("plan", parity_config("gpt2-biases"), FP8).stdout
    assert "FP8 needs 16 to divide" in odd
    assert "attn_out, attn_qkv, mlp_down, mlp_up" in odd
    experts = gptc("plan", ROOT / "examples/megatron-small-experts.json", FP8).stdout
    assert "the experts' products have no FP8 kernel" in experts
    assert "16 to divide" not in experts


def test_older_gpus_are_refused(gptc):
    settings = FP8 | {"target.device": "a100-40gb"}
    error = gptc("plan", ROOT / "examples/gpt2-124m.json", settings, status=2).stderr
    assert "fp8 needs sm_89 or later, but the GPU is sm_80; set 'train.precision' to bf16" in error
