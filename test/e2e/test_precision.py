"""Mixed precision on the emulator: what stays fp32, and how the loss scale moves."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from driver import EMULATED, FIXTURES, HERE, ROOT, expected, in_turns, parity_config, write_tokens
from parity.cases import CASES
from parity.compare import TOLERANCES, mismatches, read_tensors

pytestmark = pytest.mark.cuda

HALVES = ["bf16", "fp16"]
FIVE_TOKENS = HERE / "configs/five-tokens.json"


def in_precision(precision, settings=None):
    # The default scale would overflow with the fixtures' large weights, and skip steps.
    base = {"target.kind": EMULATED, "train.precision": precision, "train.loss_scale.initial": 1024}
    return base | (settings or {})


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("case", "precision"), list(in_turns(CASES, HALVES)))
def test_ten_steps(gptc, case, precision):
    run = gptc.train(parity_config(case), in_precision(precision))
    assert "flash tiles on tensor cores" in run.output
    assert mismatches(run.result, expected(case), precision) == []
    assert mismatches(run.result, expected(case), "fp32") != []


@pytest.mark.parametrize("case", CASES)
def test_bounds_notice_weights_that_did_not_move(case):
    result = expected(case)
    start = load_file(FIXTURES / case / "model/model.safetensors")
    for name, tensor in result.weights.items():
        tensor.values = start[name].astype(float).ravel().tolist()
    for precision in TOLERANCES:
        assert len(mismatches(result, expected(case), precision)) > len(start) / 3


def test_older_gpu_takes_fp16_and_plain_tiles_and_says_so(gptc):
    settings = in_precision(None, {"target.device": "t4"})
    run = gptc.train(parity_config("llama-grouped"), settings)
    assert "fp16 activations" in run.output
    assert "built for sm_75" in run.output
    assert mismatches(run.result, expected("llama-grouped"), "fp16") == []


def test_tf32_is_used_only_when_asked_for(gptc):
    """test_parity.py shows that fp32 is exact by default. TF32 has fp16's fraction."""
    run = gptc.train(parity_config("llama-tied"), in_precision("fp32", {"train.tf32": True}))
    assert "TF32 in matrix products" in run.output
    assert mismatches(run.result, expected("llama-tied"), "fp16") == []
    assert mismatches(run.result, expected("llama-tied"), "fp32") != []


def test_default_is_bf16(gptc):
    for settings in ({}, {"target.device": "a100-40gb"}):
        plan = gptc.plan(ROOT / "examples/gpt2-124m.json", {"target.kind": "cuda", **settings})
        assert plan["precision"] == "bf16"


@pytest.mark.slow
def test_dropout_evaluation_and_sanitizers_in_bf16(gptc):
    config = parity_config("gpt2-biases")
    settings = {f"model.{site}_pdrop": 0.2 for site in ("embd", "attn", "resid")}
    settings |= {"train.steps": 2, "data.validation": FIXTURES / "gpt2-biases/tokens.bin"}
    settings |= {"eval.batches": 1}
    exact = gptc.train(config, settings)
    checked = {"debug.sanitize": True, "debug.separate_buffers": True}
    run = gptc.train(config, in_precision("bf16", settings | checked))
    assert mismatches(run.result, exact.result, "bf16") == []
    assert run.validation_losses == pytest.approx(exact.validation_losses, rel=5e-3)


@pytest.mark.slow
def test_fusion_changes_no_rounding_of_activations(gptc):
    switches = {"compiler.fuse": False, "compiler.rematerialize": False, "train.steps": 1}
    config = parity_config("llama-grouped")
    fused = gptc.train(config, in_precision("bf16", {"train.steps": 1}))
    plain = gptc.train(config, in_precision("bf16", switches))
    assert plain.column("loss") == pytest.approx(fused.column("loss"), rel=1e-4)
    assert mismatches(plain.result, fused.result, "fp16") == []


@pytest.mark.slow
def test_learns_and_samples_in_bf16(gptc, text_config):
    run = gptc.train(text_config, {"target.kind": EMULATED, "train.steps": 60})
    assert "bf16 activations" in run.output
    assert gptc.sample(run, "ab", 6, temperature=0) == "c dé漢\n"


@pytest.fixture
def constant_data(tmp_path):
    return {"data.train": write_tokens(tmp_path / "same.bin", [0, 1, 2, 3] * 26)}


def test_master_weights_take_steps_that_bf16_cannot_hold(gptc, constant_data):
    """Below 1, bf16 has steps of 2^-8. Adam moves a gain by the rate while its gradient lasts."""
    settings = {"train.steps": 20, "optimizer.lr": 1e-5}
    gains = gptc.train(FIVE_TOKENS, in_precision("bf16", constant_data | settings)).weights
    assert np.median(abs(gains["model.norm.weight"] - 1)) == pytest.approx(20e-5, rel=0.05)


@pytest.mark.slow
def test_gradients_of_512_micro_batches_add_up(gptc, constant_data):
    """A bf16 sum of equal terms would stick at half of this."""
    short = constant_data | {"train.seq_len": 4}
    one, many = (
        gptc.train(FIVE_TOKENS, in_precision("bf16", short | {"train.global_batch": batch}))
        for batch in (1, 512)
    )
    for name, gradient in one.gradients.items():
        np.testing.assert_allclose(many.gradients[name], gradient, rtol=1e-4, atol=1e-9)


def scales_by_the_rule(skips, initial, window, hysteresis, least):
    scale, clean, overflows = initial, 0, 0
    for skipped in skips:
        yield scale
        clean, overflows = (0, overflows + 1) if skipped else (clean + 1, overflows)
        if skipped and overflows >= hysteresis:
            scale = max(scale / 2, least)
        elif clean == window:
            scale, clean, overflows = 2 * scale, 0, 0


def test_loss_scale_falls_on_overflow_and_rises_again(gptc, constant_data):
    rule = {"initial": 2.0**24, "window": 3, "hysteresis": 2, "min": 1}
    settings = {f"train.loss_scale.{key}": value for key, value in rule.items()}
    settings |= {"train.steps": 40, "optimizer.warmup_steps": 99, "optimizer.lr": 1e-4}
    run = gptc.train(FIVE_TOKENS, in_precision("fp16", constant_data | settings))
    skips, scales = run.column("skipped"), run.column("loss_scale")
    assert scales == list(scales_by_the_rule(skips, *rule.values()))
    first = skips.index(False)
    assert first > 2
    assert any(skips[first:]), "the scale never grew back into overflow"
    assert "skipped: the gradients overflowed at loss scale 1.67772e+07" in run.output

    # A skipped step takes its data, but moves no weight and does not advance the schedule.
    assert run.column("tokens") == [200 * step for step in range(1, 41)]
    assert len(set(run.column("loss")[: first + 1])) == 1
    assert [norm is None for norm in run.column("grad_norm")] == skips
    taken = [rate for rate, skipped in zip(run.column("lr"), skips) if not skipped]
    assert taken == pytest.approx([1e-6 * (count + 1) for count in range(len(taken))])


def test_skipped_steps_leave_adam_as_it_was(gptc, constant_data):
    settings = constant_data | {"train.loss_scale.initial": 2.0**24, "train.steps": 20}
    late = gptc.train(FIVE_TOKENS, in_precision("fp16", settings))
    first = late.column("skipped").index(False)
    settings["train.loss_scale.initial"] = late.column("loss_scale")[first]
    settings |= {"train.steps": 20 - first, "train.loss_scale.hysteresis": 1}
    early = gptc.train(FIVE_TOKENS, in_precision("fp16", settings))
    assert read_tensors(early.weights_file) == read_tensors(late.weights_file)
    assert "gradients are not finite" in late.output


def test_scale_enters_before_small_gradients_are_rounded(gptc, constant_data):
    """The scale of 2^-20 stands in for a batch of millions of tokens, and loses the gradient."""
    norms = [
        gptc.train(FIVE_TOKENS, in_precision("fp16", constant_data | scale)).column("grad_norm")[0]
        for scale in ({}, {"train.loss_scale.initial": 2.0**-20, "train.loss_scale.min": 2.0**-20})
    ]
    exact = gptc.train(FIVE_TOKENS, constant_data).column("grad_norm")[0]
    assert norms == [pytest.approx(exact, rel=5e-3), 0]


def test_overflow_at_the_smallest_scale_ends_the_run(gptc, constant_data):
    settings = {"train.loss_scale.initial": 2.0**31, "train.loss_scale.min": 2.0**30}
    run = gptc.train(
        FIVE_TOKENS, in_precision("fp16", constant_data | settings | {"train.steps": 50}), status=1
    )
    assert "train.loss_scale.min" in run.output
    assert set(run.column("loss_scale")) == {2.0**31, 2.0**30}
    assert not run.weights_file.exists()


def test_a_run_that_skips_every_step_is_no_success(gptc, constant_data):
    settings = constant_data | {"train.loss_scale.initial": 2.0**31, "train.steps": 3}
    run = gptc.train(FIVE_TOKENS, in_precision("fp16", settings), status=1)
    assert "train.loss_scale.initial" in run.output
    assert not run.weights_file.exists()
