"""GEMMs with epilogues on the CPU, on the emulator, which prefers the fused form, and in plans."""

import re

import numpy as np
import pytest
from safetensors.numpy import save_file

from driver import EMULATED, HERE, ROOT, TARGETS, expected, layout, parity_config, write_tokens
from parity.compare import mismatches

FIVE_TOKENS = HERE / "configs/five-tokens.json"
UNFUSED = {"compiler.epilogues": False}
PRECISIONS = {"cpu": "fp32", EMULATED: "bf16"}


def kernel_names(gptc, config, settings):
    rows = gptc("plan", config, settings, "--kernels").stdout.partition("The kernels of")[2]
    return {row.split()[-1] for row in rows.splitlines()[2:] if row}


def count_fused(run):
    found = re.findall(r"(\d+) matmul: .*with the epilogue fused", run.output)
    return sum(map(int, found))


@pytest.mark.slow_after_first
@pytest.mark.parametrize("settings", [layout(2, tensor=2), UNFUSED], ids=["tensor", "unfused"])
@pytest.mark.parametrize("target", TARGETS)
def test_fused_or_not_it_matches_transformers(gptc, target, settings):
    """test_parity.py and test_precision.py have the fused form on one rank."""
    chosen = {"target.kind": target, "train.precision": PRECISIONS[target]}
    run = gptc.train(parity_config("gpt2-biases"), chosen | settings)
    assert count_fused(run) == (0 if settings == UNFUSED else 4)
    assert mismatches(run.result, expected("gpt2-biases"), PRECISIONS[target]) == []


@pytest.mark.slow_after_first
@pytest.mark.parametrize("target", TARGETS)
def test_swiglu_and_a_loss_of_over_200(gptc, target, tmp_path):
    """Token 4 is ignored, and the vocabulary is padded."""
    tokens = write_tokens(tmp_path / "tokens.bin", np.random.default_rng(0).integers(21, size=201))
    settings = {"data.train": tokens, "model.vocab_size": 21, "model.intermediate_size": 40}
    settings |= {"memory.loss_chunk": 50}
    start = gptc.train(FIVE_TOKENS, settings | UNFUSED)
    weights = start.weights
    settings |= {"model.from": start.folder}
    for factor in (20, 20):
        weights["lm_head.weight"] *= factor
        save_file(weights, start.weights_file)
        exact = gptc.train(FIVE_TOKENS, settings | UNFUSED)
        run = gptc.train(FIVE_TOKENS, settings | {"target.kind": target})
        assert count_fused(run) == 3
        if target == "cpu":
            assert run.column("loss") == pytest.approx(exact.column("loss"), rel=1e-6)
            for name, gradient in exact.gradients.items():
                error = np.linalg.norm(run.gradients[name] - gradient)
                assert error < 1e-4 * np.linalg.norm(gradient), name
        else:
            assert mismatches(run.result, exact.result, "bf16") == []
    assert run.column("loss")[0] > 200


@pytest.mark.slow_after_first
@pytest.mark.parametrize("target", TARGETS)
def test_a_graphs_own_activation_and_z_loss(gptc, target, tmp_path):
    mish = """%soft = gpt.softplus %h : (!h) -> !h
    %gate = gpt.tanh %soft : (!h) -> !h
    %g = gpt.mul %h, %gate : (!h, !h) -> !h"""
    loss = """%loss, %z = gpt.cross_entropy %logits, %targets
      : (!logits, !ids) -> (tensor<f32>, tensor<f32>)
    gpt.metric "z_loss" %z weight 1.0e-2 per_target : tensor<f32>"""
    text = (HERE / "configs/mlp.mlir").read_text().replace("<64x64x", "<700x64x")
    text = text.replace("#gpt.fill<0.0>", "#gpt.normal<0.2>")
    text = text.replace("!logits = tensor<?x32x64x", "!logits = tensor<?x32x700x")
    text = re.sub(r"%loss = gpt.cross_entropy.*", loss, re.sub(r"%g = gpt.gelu.*", mish, text))
    (tmp_path / "mine.mlir").write_text(text)
    (config := tmp_path / "train.json").write_text("{}")
    tokens = write_tokens(tmp_path / "tokens.bin", np.random.default_rng(0).integers(700, size=900))
    settings = {"model.graph": tmp_path / "mine.mlir", "data.train": tokens, "train.steps": 3}
    settings |= {"train.seq_len": 32, "train.global_batch": 4, "train.micro_batch": 2}
    settings |= {"memory.loss_chunk": 64, "compiler.rematerialize": True}

    exact = gptc.train(config, settings | UNFUSED)
    settings |= {"target.kind": target}
    run, names = gptc.train(config, settings), kernel_names(gptc, config, settings)
    for fused in ("up_softplus_tanh_mul", "down_dx_.*mul_grad.*", "head_.*cross_entropy_grad"):
        assert any(re.fullmatch(fused, name) for name in names), names
    assert mismatches(run.result, exact.result, PRECISIONS[target]) == []
    assert run.column("z_loss") == pytest.approx(exact.column("z_loss"), rel=1e-3)


@pytest.mark.parametrize("example", ["gpt2-124m", "llama-282m-8k"])
def test_no_activation_or_loss_pass_remains_on_an_h100(gptc, example):
    settings = {"target.kind": "cuda", "target.device": "h100-sxm", "cuda.cutlass": True}
    config = ROOT / f"examples/{example}.json"
    names = kernel_names(gptc, config, settings)
    assert [name for name in names if name.startswith(("gelu", "swiglu"))] == []
    assert "head_cross_entropy_cross_entropy_grad" in names
    assert "cross_entropy_cross_entropy_grad" not in names
    assert gptc.plan(config, settings)["estimates"]["memory_bound_share"] < 0.12
    assert gptc.plan(config, settings | UNFUSED)["estimates"]["memory_bound_share"] > 0.19

    def seconds(more):
        return gptc.plan(config, settings | more)["estimates"]["step_seconds"]

    # Without CUTLASS, an H100 is expected to run the two apart.
    assert seconds({}) < 0.95 * seconds({"cuda.cutlass": False})
    assert seconds({"cuda.cutlass": False}) == pytest.approx(seconds(UNFUSED), rel=0.02)
