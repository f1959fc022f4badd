"""The comparison that every parity test relies on refuses wrong results."""

import math

import pytest

from driver import expected
from parity.compare import mismatches

CASE = "gpt2-biases"
MATRIX = "transformer.h.1.attn.c_proj.weight"
QKV_BIAS = "transformer.h.0.attn.c_attn.bias"


@pytest.fixture
def result():
    return expected(CASE)


def only_mismatch(result):
    (line,) = mismatches(result, expected(CASE))
    return line


def test_rounding_is_accepted(result):
    result.losses[9] += 5e-6
    result.norms[9] *= 1 + 5e-5
    assert mismatches(result, expected(CASE)) == []


@pytest.mark.parametrize("error", [2e-5, -2e-5, math.nan, math.inf])
def test_wrong_loss(result, error):
    result.losses[9] += error
    assert only_mismatch(result).startswith("loss, step 10")


def test_wrong_norm(result):
    result.norms[4] *= 1 + 2e-4
    assert only_mismatch(result).startswith("gradient norm, step 5")


def test_missing_step(result):
    result.losses.pop()
    assert "9 steps" in only_mismatch(result)


@pytest.mark.parametrize("factor", [1 + 2e-4, math.nan])
@pytest.mark.parametrize("part", ["gradients", "weights"])
def test_wrong_tensor(result, part, factor):
    tensor = getattr(result, part)[MATRIX]
    tensor.values = [value * factor for value in tensor.values]
    assert MATRIX in only_mismatch(result)


def test_missing_tensor(result):
    del result.gradients[MATRIX]
    assert MATRIX in only_mismatch(result)


def test_extra_tensor(result):
    result.weights["lm_head.weight"] = result.weights["transformer.wte.weight"]
    assert "lm_head.weight" in only_mismatch(result)


def test_wrong_shape(result):
    result.weights["transformer.wte.weight"].shape.reverse()
    assert "shape" in only_mismatch(result)


# The width is 48, so the key bias is elements 48 to 95. Ten steps at 1e-3 can move it by 0.01.
@pytest.mark.parametrize(
    ("index", "error", "accepted"),
    [(47, 5e-3, False), (48, 5e-3, True), (95, 5e-3, True), (96, 5e-3, False), (48, 2e-2, False)],
)
def test_only_the_key_bias_may_drift(result, index, error, accepted):
    result.weights[QKV_BIAS].values[index] += error
    assert (mismatches(result, expected(CASE)) == []) == accepted
