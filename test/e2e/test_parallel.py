"""Every arrangement of ranks trains as one device does."""

import itertools
import math

import numpy as np
import pytest

from driver import (
    CYCLE,
    EMULATED,
    EVERYTHING,
    FIXTURES,
    GPTC,
    HERE,
    KINDS,
    ROOT,
    TARGETS,
    execute,
    expected,
    in_turns,
    layout,
    mesh,
    parity_config,
    write_tokens,
)
from parity.cases import FAMILY_CASES
from parity.compare import mismatches

# Both have a prime vocabulary, ignored targets and an odd number of tokens in a micro-batch.
FAMILIES = {
    "gpt2-biases": {"model.embd_pdrop": 0.1, "model.attn_pdrop": 0.2, "model.resid_pdrop": 0.3},
    "llama-grouped": {"model.attention_dropout": 0.2},
}
COMMON = {
    "model.initializer_range": 0.2,
    "train.global_batch": 12,
    "train.micro_batch": 1,
    # The fixtures' seed was chosen so that Adam magnifies no rounding, but not under these masks.
    "optimizer.eps": 1e-5,
    "eval.batches": 1,
}


# Three ranks divide few of the matrices' rows, so their shards are padded.
LAYOUTS = {
    **{f"{n}-zero{zero}": layout(n, zero=zero) for n in (2, 3, 4) for zero in range(4)},
    "tensor2": layout(2, tensor=2),
    "tensor2-zero3": layout(4, tensor=2, zero=3),
}


def combinations():
    """Each is a compile. By default each layout meets both families and both targets once."""
    sample = ["2-zero0", "3-zero1", "4-zero2", "3-zero3", "tensor2", "tensor2-zero3"]
    for first, case in enumerate(FAMILIES):
        for pair in in_turns(LAYOUTS if EVERYTHING else sample, KINDS, first):
            yield pytest.param(case, *pair.values, marks=pair.marks)


def train(gptc, case, settings, loaded=True):
    folder = FIXTURES / case
    start = {"model.from": folder / ("model" if loaded else "model/config.json")}
    data = {"data.validation": folder / "tokens.bin"}
    return gptc.train(parity_config(case), FAMILIES[case] | COMMON | start | data | settings)


def assert_matches_one_device(gptc, case, settings, loaded=True):
    precision = settings.get("train.precision", "fp32")
    run, alone = train(gptc, case, settings, loaded), train(gptc, case, {}, loaded)
    assert mismatches(run.result, alone.result, precision) == []
    bound = {"abs": 1e-5} if precision == "fp32" else {"rel": 5e-3}
    assert run.validation_losses == pytest.approx(alone.validation_losses, **bound)
    return run


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("case", "name", "target"), list(combinations()))
def test_layout(gptc, case, name, target):
    # The emulator is slow, so there one family loads its weights and the other draws them.
    for loaded in (True, False) if EVERYTHING or target == "cpu" else [case == "gpt2-biases"]:
        assert_matches_one_device(gptc, case, LAYOUTS[name] | {"target.kind": target}, loaded)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("case", "change"),
    [
        ("gpt2-biases", {"parallel.zero": 1, "parallel.keep_whole": 0, "compiler.overlap": False}),
        ("llama-grouped", {"memory.loss_chunk": "off", "parallel.prefetch": 0}),
        (
            "gpt2-biases",
            {
                f"compiler.{switch}": False
                for switch in ("fuse", "rematerialize", "fold_accumulation", "in_place")
            },
        ),
    ],
)
def test_settings_change_only_rounding(gptc, case, change):
    assert_matches_one_device(gptc, case, LAYOUTS["tensor2-zero3"] | change, loaded=False)


def family_layouts():
    """The sample splits each norm of queries and keys, and has both targets."""
    sample = {("olmo2", "tensor2-zero3", "cpu"), ("qwen3", "tensor2", "cpu")}
    sample |= {("olmo2", "tensor2", EMULATED)}
    for each in itertools.product(FAMILY_CASES, ("tensor2", "tensor2-zero3"), ("cpu", EMULATED)):
        if EVERYTHING or each in sample:
            marks = [pytest.mark.cuda] if EMULATED in each else []
            yield pytest.param(*each, marks=marks)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "name", "target"), list(family_layouts()))
def test_layout_of_each_family(gptc, case, name, target):
    settings = LAYOUTS[name] | {"target.kind": target, "parallel.keep_whole": 0}
    run, alone = (gptc.train(parity_config(case), each) for each in (settings, {}))
    assert mismatches(run.result, alone.result) == []
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.slow
def test_three_tensor_ranks(gptc):
    shape = {"model.n_head": 6, "train.micro_batch": 2}
    run, alone = (
        train(gptc, "gpt2-biases", shape | ranks, loaded=False) for ranks in (layout(3, 3), {})
    )
    assert mismatches(run.result, alone.result) == []


@pytest.mark.slow
@pytest.mark.cuda
def test_one_stream_for_both_axes_is_not_silent(gptc):
    settings = FAMILIES["gpt2-biases"] | COMMON | LAYOUTS["tensor2-zero3"]
    settings |= {"target.kind": EMULATED, "train.steps": 2}
    two, one = (
        gptc.train(parity_config("gpt2-biases"), settings, env=env)
        for env in ({}, {"NCCL_LAUNCH_ORDER_IMPLICIT": "0"})
    )
    assert "one stream" in one.output
    assert "one stream" not in two.output
    assert one.result == two.result


@pytest.mark.slow
def test_matches_transformers_under_sanitizers(gptc):
    checked = {"debug.sanitize": True, "debug.separate_buffers": True}
    settings = LAYOUTS["tensor2-zero3"] | {"parallel.zero": 2} | checked
    run = gptc.train(parity_config("llama-tied"), settings | {"train.micro_batch": 1})
    assert mismatches(run.result, expected("llama-tied")) == []


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize(
    ("case", "precision", "name"),
    [
        ("llama-grouped", "bf16", "tensor2-zero3"),
        ("gpt2-biases", "fp16", "tensor2"),
        ("llama-grouped", "fp16", "3-zero1"),
    ],
)
def test_sixteen_bits(gptc, case, precision, name):
    half = {"target.kind": EMULATED, "train.precision": precision, "train.loss_scale.initial": 256}
    assert_matches_one_device(gptc, case, LAYOUTS[name] | half)


@pytest.mark.parametrize("target", TARGETS)
def test_two_runs_are_bit_identical(gptc, target):
    """The emulator's seed shuffles the two streams, so a missing wait would show."""
    settings = FAMILIES["gpt2-biases"] | COMMON | LAYOUTS["tensor2-zero3"]
    settings |= {"target.kind": target, "train.steps": 3}
    first, second = (
        gptc.train(parity_config("gpt2-biases"), settings, env={"GPTC_EMULATOR_SEED": seed})
        for seed in "12"
    )
    assert first.result == second.result


FIVE = HERE / "configs/five-tokens.json"
IGNORED = 4


def samples(path, *counted):
    """Samples of 100 targets, of which only so many are counted."""
    ids = [0]
    for count in counted:
        ids += [index % 4 for index in range(count)] + [IGNORED] * (100 - count)
    return write_tokens(path, ids)


@pytest.mark.slow
@pytest.mark.parametrize("counted", [(10, 100), (0, 7)], ids=["uneven", "only-the-last-rank"])
def test_targets_are_counted_over_all_ranks(gptc, tmp_path, counted):
    data = {"data.train": samples(tmp_path / "tokens.bin", *counted), "optimizer.eps": 1e-5}
    run = gptc.train(FIVE, data | {"target.devices": 2})
    assert run.column("targets") == [sum(counted)]
    assert mismatches(run.result, gptc.train(FIVE, data).result) == []


def test_a_rank_may_hold_only_padding(gptc, tmp_path):
    data = {"data.train": samples(tmp_path / "tokens.bin", 100, 100)}
    run = gptc.train(FIVE, data | layout(2, tensor=2) | {"model.initializer_range": 0})
    assert run.column("loss") == [pytest.approx(math.log(5), abs=1e-6)]
    assert run.weights["lm_head.weight"].shape == (5, 16)


@pytest.mark.cuda
def test_an_overflow_on_one_rank_is_skipped_by_all(gptc, tmp_path):
    """In the first step only rank 1 has a target, whose gradient the scale makes too large."""
    tokens = samples(tmp_path / "tokens.bin", 0, 1, 100, 100, 100, 100)
    settings = {"data.train": tokens, "target.kind": EMULATED, "train.precision": "fp16"}
    settings |= {"train.loss_scale.initial": 2**17, "train.loss_scale.hysteresis": 1}
    settings |= {"train.steps": 3, "optimizer.eps": 1e-5}
    run, alone = (gptc.train(FIVE, settings | ranks) for ranks in (layout(2, zero=3), {}))
    assert run.column("skipped") == [True, False, False]
    assert run.column("loss_scale") == [2**17, 2**16, 2**16]
    for name, tensor in alone.weights.items():
        np.testing.assert_allclose(run.weights[name], tensor, atol=2e-4, err_msg=name)


@pytest.mark.slow
def test_all_ranks_sample_what_one_does(gptc, text_config):
    """`gptc sample` takes one device, and the executable its own four."""
    program = gptc.compile(text_config, layout(4, tensor=2, zero=3) | {"train.steps": 100})
    run = gptc.new_folder()
    execute(program, "--out", run)
    words = ["sample", run, "--prompt", CYCLE, "--tokens", len(CYCLE), "--temperature", 0]
    assert execute(program, *words).stdout == execute(GPTC, *words).stdout == 2 * CYCLE + "\n"


@pytest.mark.slow
def test_check_takes_two_ranks_along_each_axis(gptc):
    settings = mesh(data=8, tensor=4, zero=3) | {"train.seq_len": 33, "target.device": None}
    one_task = {"SLURM_STEP_ID": "0", "SLURM_NTASKS": "1", "SLURM_PROCID": "0"}
    output = gptc("check", ROOT / "examples/llama3-8b.json", settings, env=one_task).stdout
    assert "2 groups of 2 devices" in output
    assert output.count(" ok ") == 3


def test_metrics_and_banner(gptc):
    run = train(gptc, "gpt2-biases", LAYOUTS["tensor2-zero3"])
    assert run.output.count("micro-batch 1 x accumulation 6 x 2 groups of 2 devices = 12 seq") == 1
    assert "ZeRO stage 3" in run.output
    assert run.column("step") == [*range(1, 11)]
    assert run.column("tokens")[-1] == 10 * 12 * 37
    for record in run.records[1:]:
        if "loss" in record:
            assert record["tokens_per_second"] == pytest.approx(12 * 37 / record["step_seconds"])
            assert record["tokens_per_second_per_device"] * 4 == record["tokens_per_second"]
            assert 0 < record["communication_wait_seconds"] < record["step_seconds"]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"target.devices": 5}, "'target.devices' to 4 or 6, or 'train.global_batch' to 10 or 15"),
        (mesh(data=24), "'target.devices' to 12, or 'train.global_batch' to 24"),
        (
            mesh(data=2) | {"train.micro_batch": 4},
            "'train.micro_batch' to 3 or 6, or 'train.global_batch' to 8 or 16",
        ),
        ({"train.micro_batch": 5}, "the nearest that does is 4 or 6"),
        (layout(6, tensor=3), "'model.num_attention_heads', 4; set 'parallel.tensor' to 2"),
        (layout(4, tensor=4), "'model.num_key_value_heads', 2; set 'parallel.tensor' to 2"),
        (layout(3, tensor=2), "'parallel.tensor' to 1, or 'target.devices' to 2 or 4"),
    ],
)
def test_refusal_names_the_nearest_values(gptc, tmp_path, settings, advice):
    run = tmp_path / "run"
    done = gptc("train", parity_config("llama-grouped"), COMMON | settings, "--out", run, status=2)
    assert advice in done.stderr
    assert "compiling" not in done.stderr
    assert not run.exists()


def plan_llama(gptc, settings=None):
    return gptc.plan(ROOT / "examples/llama3-8b.json", {"target.kind": "cuda", **(settings or {})})


def test_llama3_8b_fits_on_eight_h100s(gptc):
    plan = plan_llama(gptc)
    assert (plan["parameters"], plan["zero"], plan["tensor"]) == (8_030_261_248, 3, 1)
    assert plan["device_bytes"] <= plan["budget_bytes"] == 50 << 30


@pytest.mark.parametrize(("zero", "whole"), [(0, 18), (1, 6), (2, 2), (3, 0)])
def test_state_shrinks_as_each_stage_promises(gptc, zero, whole):
    """Of a parameter's 18 bytes, `whole` stay on every rank, and the eight share the rest."""
    plan = plan_llama(gptc, {"parallel.zero": zero, "memory.budget": "1TiB"})
    state = plan["device_bytes"] - plan["device_bytes_by_kind"]["scratch"]
    assert state / plan["parameters"] == pytest.approx(whole + (18 - whole) / 8, rel=1e-3)


def test_the_budget_leaves_room_for_nccl(gptc):
    reserves = [
        plan_llama(gptc, {"memory.budget": None, "parallel.tensor": n})["driver_reserve_bytes"]
        for n in (1, 2)
    ]
    assert reserves == [2.5 * 2**30, 5.5 * 2**30]


def test_auto_takes_the_fastest_stage_that_fits(gptc):
    """Over PCIe, with four micro-batches a step, each stage after the first sends more."""
    slow = {"target.link": "pcie", "train.global_batch": 32, "train.micro_batch": 1}
    fixed = [
        plan_llama(gptc, slow | {"parallel.zero": zero, "memory.budget": "300GiB"})
        for zero in range(4)
    ]
    chosen = []
    for budget in (300, 70, 50):
        plan = plan_llama(gptc, slow | {"parallel.zero": "auto", "memory.budget": f"{budget}GiB"})
        fitting = [each for each in fixed if each["device_bytes"] <= budget << 30]
        fastest = min(each["estimates"]["step_seconds"] for each in fitting)
        assert plan["estimates"]["step_seconds"] <= 1.02 * fastest
        chosen.append(plan["zero"])
    assert chosen == [1, 2, 3]


def test_auto_splits_layers_if_the_ranks_cannot_share_the_batch(gptc):
    settings = COMMON | {"target.devices": 2, "train.micro_batch": 4}
    assert gptc.plan(parity_config("llama-grouped"), settings)["tensor"] == 2


def test_no_rank_initialises_the_whole_model(gptc):
    """All entry points share the scratch memory, so it bounds what `init` holds."""
    plan = plan_llama(gptc, {"train.seq_len": 16})
    assert plan["device_bytes_by_kind"]["scratch"] < plan["parameters"]
