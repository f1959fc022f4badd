"""The loss at its edges: ignored targets, a padded vocabulary, and very large logits."""

import math

import numpy as np
import pytest
from safetensors.numpy import save_file

from driver import EMULATED, HERE, TARGETS, write_tokens
from parity.compare import mismatches

FIVE_TOKENS = HERE / "configs/five-tokens.json"
WIDE_VOCABULARY = HERE / "configs/wide-vocabulary.json"
IGNORED = 4


def sample(counted, seed):
    """100 targets, of which the first `counted` count. The rest fill whole chunks."""
    return [*np.random.default_rng(seed).integers(IGNORED, size=counted), *[IGNORED] * 100][:100]


@pytest.fixture(params=TARGETS)
def train(request, gptc):
    """Trains the five-token model on these samples, two a step."""

    def on(samples, settings=None):
        tokens = write_tokens(gptc.new_folder() / "tokens.bin", [IGNORED, *np.ravel(samples)])
        base = {"target.kind": request.param, "train.precision": "fp32", "data.train": tokens}
        return gptc.train(FIVE_TOKENS, base | {"train.steps": len(samples) // 2} | (settings or {}))

    return on


@pytest.mark.slow_after_first
@pytest.mark.parametrize("micro_batch", [1, 2])
def test_divisor_is_the_count_of_the_global_batch(train, micro_batch):
    short, full, empty = sample(10, seed=1), sample(100, seed=2), sample(0, seed=3)
    both, first, second = (
        train(samples, {"train.micro_batch": micro_batch})
        for samples in ([short, full], [short, empty], [empty, full])
    )
    loss = (10 * first.column("loss")[0] + 100 * second.column("loss")[0]) / 110
    assert both.column("loss") == pytest.approx([loss], abs=1e-5)
    for name, gradient in both.gradients.items():
        wanted = (10 * first.gradients[name] + 100 * second.gradients[name]) / 110
        assert 0 < np.linalg.norm(wanted) < math.inf, name
        assert np.linalg.norm(gradient - wanted) <= 1e-4 * np.linalg.norm(wanted), name


def test_empty_step_changes_no_weight_and_says_so(train):
    step = [sample(50, seed=1), sample(50, seed=2)]
    one, two = train(step), train([*step, sample(0, seed=3), sample(0, seed=4)])
    assert two.column("step") == [1, 2]
    assert two.result.weights == one.result.weights
    notice = "every target is ignored"
    assert notice in two.output
    assert notice not in one.output


def test_training_goes_on_after_an_empty_step(train):
    step = [sample(50, seed=1), sample(50, seed=2)]
    direct, late = train(step), train([sample(0, seed=3), sample(0, seed=4), *step])
    assert late.column("loss")[1] == direct.column("loss")[0]
    assert late.result.weights == direct.result.weights


def test_padding_stays_out_of_the_softmax(train):
    step = [sample(100, seed=1), sample(100, seed=2)]
    start = train(step)
    weights = start.weights
    weights["lm_head.weight"][:] = 0
    save_file(weights, start.weights_file)

    run = train(step, {"model.from": start.folder})
    assert run.column("loss") == pytest.approx([math.log(5)], abs=1e-6)
    head = run.gradients["lm_head.weight"]
    assert head.shape == (5, 16)
    # Behind a zero head only the head has a gradient, so any in the padding would add to the norm.
    assert run.column("grad_norm") == pytest.approx([np.linalg.norm(head)], rel=1e-5)
    np.testing.assert_allclose(head.sum(axis=0), 0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize(("device", "tensor"), [("h100-sxm", 1), ("rtx-4090", 2)])
def test_long_rows_are_held_on_the_chip(gptc, tmp_path, device, tensor):
    """The targets include the first and the last column, and an ignored one."""
    data = write_tokens(tmp_path / "tokens.bin", [5, 0, 65535, 32767, 32768, 4, 60001, 1, 9999])
    settings = {"model.vocab_size": 65536, "data.train": data, "train.seq_len": 4}
    settings |= {"train.steps": 1, "model.initializer_range": 0.3}
    gpu = {"target.kind": EMULATED, "target.device": device, "train.precision": "fp16"}
    gpu |= {"train.loss_scale.initial": 256, "target.devices": tensor, "parallel.tensor": tensor}
    run = gptc.train(FIVE_TOKENS, settings | gpu)
    assert mismatches(run.result, gptc.train(FIVE_TOKENS, settings).result, "fp16") == []
    # Tensor ranks exchange sums between the sweeps, which are then kernels of their own.
    assert ("holding each row on the chip" in run.output) == (tensor == 1)


def test_largest_token_id(gptc, tmp_path):
    tokens = write_tokens(tmp_path / "tokens.bin", [65535, 32768] * 65)
    gradients = gptc.train(WIDE_VOCABULARY, {"data.train": tokens}).gradients
    looked_up = gradients["model.embed_tokens.weight"].any(axis=1)
    assert np.flatnonzero(looked_up).tolist() == [32768, 65535]


@pytest.mark.slow
def test_logits_of_over_two_billion_elements(gptc, tmp_path):
    """256 samples of 128 tokens have exactly 2^31 logits, and only the sample after them counts."""
    last = [0, *np.random.default_rng(0).integers(1, 65536, size=128)]
    whole = {
        "data.train": write_tokens(tmp_path / "all.bin", [0] * 256 * 128 + last),
        "train.global_batch": 257,
        "train.micro_batch": 257,
        "memory.loss_chunk": "off",
    }
    needed = gptc.plan(WIDE_VOCABULARY, whole | {"memory.budget": "1TiB"})["device_bytes"]
    assert needed > 4 * 2**31
    if not gptc.plan(WIDE_VOCABULARY, whole, status=None)["fits"]:
        pytest.skip(f"needs {needed / 2**30:.0f} GiB of free memory")

    alone = gptc.train(WIDE_VOCABULARY, {"data.train": write_tokens(tmp_path / "last.bin", last)})
    assert mismatches(gptc.train(WIDE_VOCABULARY, whole).result, alone.result) == []
