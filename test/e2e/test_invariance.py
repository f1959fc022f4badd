"""Layout and optimization change speed and memory, never the training."""

import math

import numpy as np
import pytest

from driver import (
    EMULATED,
    FIXTURES,
    KINDS,
    TARGETS,
    expected,
    in_turns,
    parity_config,
    write_tokens,
)
from parity.compare import mismatches

SWITCHES = ["fuse", "rematerialize", "fold_accumulation", "in_place", "reuse_memory"]
UNOPTIMIZED = {f"compiler.{switch}": False for switch in SWITCHES} | {"memory.loss_chunk": "off"}
CHANGES = {
    "micro-batch-1": {"train.micro_batch": 1},
    "chunk-7": {"memory.loss_chunk": 7},
    "chunk-off": {"memory.loss_chunk": "off"},
    **{f"no-{switch}": {f"compiler.{switch}": False} for switch in SWITCHES},
    "unoptimized": UNOPTIMIZED,
    "auto": {"train.micro_batch": "auto", "memory.loss_chunk": "auto", "target.threads": 3},
}

DROPOUT_CONFIG = parity_config("gpt2-biases")
DROPOUT = {
    "model.embd_pdrop": 0.1,
    "model.attn_pdrop": 0.2,
    "model.resid_pdrop": 0.3,
    "train.steps": 3,
    # The fixtures' seed was chosen so that Adam magnifies no rounding, but not under these masks.
    "optimizer.eps": 1e-5,
}


def variants(first):
    """Each is a compile. The two tests share them out, so that each change meets both targets."""
    return list(in_turns(CHANGES, KINDS, first))


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("change", "target"), variants(0))
def test_variant_matches_transformers(gptc, change, target):
    run = gptc.train(parity_config("llama-grouped"), CHANGES[change] | {"target.kind": target})
    assert mismatches(run.result, expected("llama-grouped")) == []


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("change", "target"), variants(1))
def test_variant_has_the_same_dropout_as_the_cpu(gptc, change, target):
    baseline = gptc.train(DROPOUT_CONFIG, DROPOUT)
    run = gptc.train(DROPOUT_CONFIG, DROPOUT | CHANGES[change] | {"target.kind": target})
    assert mismatches(run.result, baseline.result) == []


@pytest.mark.parametrize("switch", SWITCHES)
def test_switch_changes_the_program(gptc, switch):
    """Otherwise the tests above would compare a program with itself."""
    config = parity_config("llama-grouped")
    on, off = (
        gptc.compile(config, {f"compiler.{switch}": value}, emit="source") / "programs/train.cpp"
        for value in (True, False)
    )
    changed = set(on.read_text().splitlines()) ^ set(off.read_text().splitlines())
    assert [line for line in changed if switch not in line]


def test_dropout_acts_in_training_only(gptc):
    settings = {"data.validation": FIXTURES / "gpt2-biases/tokens.bin", "eval.batches": 1}
    run = gptc.train(DROPOUT_CONFIG, DROPOUT | settings)
    without = expected("gpt2-biases").losses[0]
    assert run.validation_losses[0] == pytest.approx(without, abs=1e-5)
    assert run.column("loss")[0] != pytest.approx(without, abs=1e-3)


def test_each_step_and_seed_has_its_own_masks(gptc, tmp_path):
    tokens = write_tokens(tmp_path / "same.bin", [*range(37)] * 20)
    frozen = DROPOUT | {"data.train": tokens, "optimizer.lr": 0}
    runs = [gptc.train(DROPOUT_CONFIG, frozen | {"train.seed": seed}) for seed in (1, 2)]
    assert len({loss for run in runs for loss in run.column("loss")}) == 6


@pytest.mark.parametrize("target", TARGETS)
def test_two_runs_are_bit_identical(gptc, target):
    """The emulator's seed shuffles threads, blocks and streams, as a GPU might."""
    settings = DROPOUT | {"target.kind": target, "data.order": "shuffled"}
    first, second = (
        gptc.train(DROPOUT_CONFIG, settings, env={"GPTC_EMULATOR_SEED": seed}) for seed in "12"
    )
    assert first.result == second.result


def initial_weights(gptc, case, settings=None):
    untrained = {"model.from": FIXTURES / case / "model/config.json", "train.steps": 0}
    return gptc.train(parity_config(case), untrained | (settings or {})).weights


@pytest.mark.cuda
@pytest.mark.parametrize("case", ["gpt2-biases", "llama-grouped"])
def test_initialisation_is_the_same_on_both_targets(gptc, case):
    cpu = initial_weights(gptc, case)
    emulated = initial_weights(gptc, case, {"target.kind": EMULATED})
    assert emulated.keys() == cpu.keys()
    for name, tensor in cpu.items():
        np.testing.assert_allclose(emulated[name], tensor, rtol=0, atol=1e-6, err_msg=name)


def test_initialisation_is_gpt2s(gptc):
    weights = initial_weights(gptc, "gpt2-biases")
    for name, tensor in weights.items():
        if tensor.ndim == 1:
            assert (tensor == float(name.endswith(".weight"))).all(), name
        else:
            # Projections into the residual stream shrink with the two layers' four branches.
            deviation = 0.02 / math.sqrt(4) if "c_proj" in name else 0.02
            assert tensor.std() == pytest.approx(deviation, rel=0.08), name
            assert abs(tensor.mean()) < 5 * deviation / math.sqrt(tensor.size), name

    first, second = (f"transformer.h.{layer}.mlp.c_fc.weight" for layer in (0, 1))
    reseeded = initial_weights(gptc, "gpt2-biases", {"train.seed": 2})
    for other in (weights[second], reseeded[first]):
        assert abs(np.corrcoef(weights[first].ravel(), other.ravel())[0, 1]) < 0.05
