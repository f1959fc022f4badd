"""Mixtures of experts match transformers and PyTorch, under every layout."""

import numpy as np
import pytest

from driver import (
    EMULATED,
    FIXTURES,
    GPTC,
    KINDS,
    ROOT,
    Run,
    execute,
    expected,
    in_turns,
    layout,
    parity_config,
)
from parity.cases import EXPERT_CASES
from parity.compare import mismatches

CUDA = [pytest.mark.cuda, pytest.mark.slow]
ROUTER = "model.layers.1.block_sparse_moe.gate.weight"
METRICS = ("aux_loss", "router_z_loss", "expert_load", "expert_load_min", "expert_load_max")


def assert_matches(run, case):
    assert mismatches(run.result, expected(case)) == []
    theirs = Run(FIXTURES / case / "expected")
    for field in METRICS:
        assert (field in run.records[0]) == (field in theirs.records[0])
        if field in theirs.records[0]:
            np.testing.assert_allclose(run.column(field), theirs.column(field), rtol=1e-5)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("case", "target"), list(in_turns(EXPERT_CASES, KINDS)))
def test_ten_steps(gptc, case, target):
    run = gptc.train(parity_config(case), {"target.kind": target})
    assert_matches(run, case)
    if EXPERT_CASES[case].crowded:
        # Half of the choices are one from every token.
        assert {(load[0], load[-1]) for load in run.column("expert_load")} == {(0.5, 0)}


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("case", "settings", "target"),
    [
        ("mixtral", layout(4, zero=2), "cpu"),
        ("mixtral-crowded", layout(4, zero=3) | {"parallel.keep_whole": 0}, "cpu"),
        ("gpt2-experts", layout(4, tensor=2, zero=1) | {"memory.recompute": "full"}, "cpu"),
        pytest.param("mixtral", layout(4, tensor=2, zero=3), EMULATED, marks=CUDA),
        pytest.param(
            "mixtral-crowded",
            layout(4) | {"memory.recompute": "selective", "memory.recompute_bytes": 20000},
            EMULATED,
            marks=CUDA,
        ),
    ],
)
def test_four_ranks(gptc, case, settings, target):
    assert_matches(gptc.train(parity_config(case), settings | {"target.kind": target}), case)


@pytest.mark.slow
def test_the_routers_extra_gradient_doubles_with_the_coefficient(gptc):
    runs = [
        gptc.train(parity_config("mixtral"), {"model.router_aux_loss_coef": c, "train.steps": 1})
        for c in (0, 0.1, 0.2)
    ]
    none, once, twice = (run.gradients[ROUTER] for run in runs)
    assert np.linalg.norm(once - none) > 0.1 * np.linalg.norm(none)
    np.testing.assert_allclose(twice - none, 2 * (once - none), atol=1e-6)
    assert len({run.column("loss")[0] for run in runs}) == 1


def test_the_banner_says_when_the_layout_matters(gptc):
    warning = "the training depends on the micro-batch"
    assert warning in gptc("plan", parity_config("mixtral")).stdout
    assert warning not in gptc("plan", parity_config("mixtral-crowded")).stdout
    run = gptc.train(parity_config("gpt2-experts"), {"train.micro_batch": 8})
    assert warning not in run.output
    assert_matches(run, "gpt2-experts")


def test_a_checkpoint_resumes_under_another_layout(gptc, tmp_path):
    config, run = parity_config("gpt2-experts"), Run(tmp_path / "run")
    first = {"train.steps": 4, "debug.gradients": run.folder / "gradients.safetensors"}
    spread = layout(4, tensor=2, zero=1) | {"memory.recompute": "full"}
    gptc("train", config, first | spread, "--out", run.folder)
    assert "step 4" in gptc("train", config, {}, "--out", run.folder).stdout
    assert_matches(run, "gpt2-experts")


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_sixteen_bits(gptc, precision):
    """Rounding could turn a close choice, so here every token takes every expert."""
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_local_experts": 3,
        "num_experts_per_tok": 3,
    }
    settings = {f"model.{key}": size for key, size in sizes.items()} | {
        "model.from": FIXTURES / "mixtral/model/config.json",
        "model.initializer_range": 0.2,
        "train.loss_scale.initial": 256,
    }
    half = {"target.kind": EMULATED, "train.precision": precision}
    runs = [gptc.train(parity_config("mixtral"), settings | more) for more in (half, {})]
    assert mismatches(runs[0].result, runs[1].result, precision) == []


def test_flops_count_the_active_experts(gptc):
    config = ROOT / "examples/megatron-small-experts.json"
    h100 = {"target.device": "h100-sxm", "target.kind": "cuda"}
    sparse = gptc.plan(config, h100)
    dense = gptc.plan(config, h100 | {"model.num_local_experts": 2})
    layers, width = 8, 512
    mlp, router = 2 * 4 * width * width + 5 * width, width
    assert sparse["parameters"] - dense["parameters"] == layers * 6 * (mlp + router)
    assert sparse["flops_per_token"] - dense["flops_per_token"] == 6 * layers * 6 * router


def test_only_mixtrals_form_is_exported(gptc, tmp_path):
    run = gptc.train(parity_config("gpt2-experts"), {"train.steps": 1})
    done = execute(GPTC, "export", run.folder, "-o", tmp_path / "export", status=2)
    assert "transformers has no class for a gpt2 model with experts" in done.stderr
    assert not (tmp_path / "export").exists()
