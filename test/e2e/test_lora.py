"""LoRA and QLoRA train as PEFT does, under every layout, and fit where they should."""

import json
import math
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from driver import (
    EMULATED,
    EVERYTHING,
    FIXTURES,
    GPTC,
    KINDS,
    ROOT,
    SWEEP_ONLY,
    execute,
    expected,
    in_turns,
    layout,
    parity_config,
    run_with_peft,
    write_tokens,
)
from parity.cases import ADAPTER_CASES
from parity.compare import mismatches, read_result

SHARDED = layout(4, tensor=2, zero=3) | {"parallel.keep_whole": 0}
GIB = 2**30


def on(target, *values):
    return pytest.param(*values, target, marks=[pytest.mark.cuda] * (target == EMULATED))


def on_both(cases):
    return [on(target, case) for case in cases for target in KINDS]


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("case", "target"), list(in_turns(ADAPTER_CASES, KINDS)))
def test_ten_steps(gptc, case, target):
    run = gptc.train(parity_config(case), {"target.kind": target})
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.slow
@pytest.mark.parametrize(("case", "target"), list(in_turns(ADAPTER_CASES, KINDS, first=1)))
def test_ten_steps_under_tensor_2_and_zero_3(gptc, case, target):
    run = gptc.train(parity_config(case), SHARDED | {"target.kind": target})
    assert "cannot share" not in run.output
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.slow
@pytest.mark.cuda
def test_sixteen_bits_with_everything_offloaded(gptc):
    settings = {"target.kind": EMULATED, "train.precision": "bf16", "parallel.keep_whole": 0}
    settings |= {"memory.offload": ["optimizer", "parameters", "activations"]}
    run = gptc.train(parity_config("qlora-llama"), settings)
    assert mismatches(run.result, expected("qlora-llama"), "bf16") == []


@pytest.mark.pytorch
@pytest.mark.peft
@pytest.mark.transformers4
def test_fixtures_are_current(tmp_path):
    for version in (4, 5):
        run_with_peft("parity.make_adapter_fixtures", tmp_path, transformers=version)
    for case in ADAPTER_CASES:
        for name in ("train.json", "tokens.bin", "model/model.safetensors"):
            assert (tmp_path / case / name).read_bytes() == (FIXTURES / case / name).read_bytes()
        assert mismatches(read_result(tmp_path / case / "expected"), expected(case)) == []


DROPOUT = {"lora.dropout": 0.3, "train.steps": 3, "optimizer.eps": 1e-5}
DROPOUT |= {"model.quantize": "nf4", "train.micro_batch": 2}
SQUEEZED = {"memory.recompute": "full", "memory.tile_size": 1500, "train.micro_batch": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "target"),
    on_both(["lora-llama", "lora-mixtral", "lora-gpt2"])
    if EVERYTHING
    else [on("cpu", "lora-llama"), on("cpu", "lora-mixtral")],
)
def test_dropout_and_nf4_are_the_same_under_another_layout(gptc, case, target):
    plain = gptc.train(parity_config(case), DROPOUT)
    run = gptc.train(parity_config(case), DROPOUT | SQUEEZED | SHARDED | {"target.kind": target})
    assert ("MLPs run in" in run.output) == (case != "lora-mixtral")
    assert mismatches(run.result, plain.result) == []


def test_dropout_leaves_the_base_and_evaluation_alone(gptc):
    """While B is zero the adapters add nothing, and only B's gradient sees the mask."""
    fresh = {"lora.from": None, "lora.rank": 8, "train.steps": 1, "eval.batches": 1}
    fresh |= {"data.validation": FIXTURES / "lora-llama/tokens.bin"}
    plain = gptc.train(parity_config("lora-llama"), fresh)
    run = gptc.train(parity_config("lora-llama"), fresh | {"lora.dropout": 0.5})
    assert run.column("loss") == pytest.approx(plain.column("loss"), abs=1e-6)
    assert run.validation_losses[0] == pytest.approx(run.column("loss")[0], abs=1e-5)
    for name, gradient in run.gradients.items():
        assert np.allclose(gradient, plain.gradients[name], atol=1e-4) == ("lora_A" in name), name

    # One step's decay moves A by a ten-thousandth.
    first = plain.weights["model.layers.0.self_attn.o_proj.lora_A.weight"] * math.sqrt(32)
    assert 0.97 < -first.min() <= 1
    assert 0.97 < first.max() <= 1
    assert first.std() == pytest.approx(1 / math.sqrt(3), rel=0.1)


DEEP = {"model_type": "llama", "num_hidden_layers": 6, "hidden_size": 72, "vocab_size": 31}
DEEP |= {"num_attention_heads": 2, "intermediate_size": 136, "initializer_range": 0.1}


@pytest.fixture
def deep_config(tmp_path):
    write_tokens(tmp_path / "tokens.bin", np.random.default_rng(0).integers(31, size=500))
    config = {"model": DEEP, "data": {"train": "tokens.bin"}, "optimizer": {"lr": 1e-3}}
    config["train"] = {"seq_len": 16, "global_batch": 2, "micro_batch": 2, "steps": 3}
    (tmp_path / "deep.json").write_text(json.dumps(config))
    return tmp_path / "deep.json"


@pytest.mark.slow
def test_recomputed_layers_and_tiled_matrices_change_nothing(gptc, deep_config):
    settings = {"lora.rank": 4, "model.quantize": "nf4", "checkpoint.enabled": False}
    settings |= {"lora.dropout": 0.1}
    plain = gptc.train(deep_config, settings)
    settings |= {"memory.recompute": "full", "memory.recompute_layers": 3}
    run = gptc.train(deep_config, settings | {"memory.tile_size": 20000})
    assert "the inputs of 3 of 6 layers" in run.output
    assert "NF4 matrices are expanded in up to" in run.output
    assert run.column("loss") == pytest.approx(plain.column("loss"), abs=1e-5)
    assert run.column("grad_norm") == pytest.approx(plain.column("grad_norm"), rel=1e-5)


def test_backward_pass_stops_below_the_lowest_adapter(gptc, deep_config):
    def scratch(*targets):
        settings = {"lora.rank": 4, "lora.targets": list(targets), "target.device": "rtx-4090"}
        settings |= {"target.kind": "cuda", "train.seq_len": 65536, "memory.recompute": "none"}
        plan = gptc.plan(deep_config, settings | {"compiler.rematerialize": True})
        return plan["device_bytes_by_kind"]["scratch"]

    assert scratch("layers.5.*") < 0.4 * scratch("layers.0.self_attn.q_proj")


@pytest.mark.slow
def test_a_graph_gets_adapters_as_its_family_does(gptc):
    config = parity_config("qlora-gpt2")
    graph = gptc.compile(config, emit="mlir")
    run = gptc.train(config, {"model.graph": graph, "model.quantize": "nf4"})
    assert mismatches(run.result, expected("qlora-gpt2")) == []


@pytest.mark.pytorch
@pytest.mark.peft
def test_nf4_has_the_codes_of_bitsandbytes(gptc, deep_config, tmp_path):
    """With no step, B is zero, so the export holds the weights that the codes stand for."""
    sizes = {"model.num_hidden_layers": 1, "model.intermediate_size": 1000, "train.steps": 0}
    base = gptc.train(deep_config, sizes)
    settings = {"model.from": base.folder, "lora.rank": 1, "model.quantize": "nf4"}
    run = gptc.train(deep_config, sizes | settings)
    execute(GPTC, "export", run.folder, "-o", tmp_path / "merged")
    theirs = tmp_path / "theirs.safetensors"
    run_with_peft("parity.nf4", base.weights_file, theirs)
    ours, theirs = load_file(tmp_path / "merged/model.safetensors"), load_file(theirs)
    assert len(theirs) == 7
    same = []
    for name, rounded in theirs.items():
        mine, other = ours[name].reshape(-1, 64), rounded.reshape(-1, 64)
        scales = [np.abs(each).max(1, keepdims=True) for each in (mine, other)]
        np.testing.assert_allclose(mine / scales[0], other / scales[1], atol=1e-6, err_msg=name)
        # On a CPU, bitsandbytes now and then misses the nearest code for a scale.
        exact = np.abs(base.weights[name].reshape(-1, 64)).max(1, keepdims=True)
        assert np.all(np.abs(scales[0] - exact) <= np.abs(scales[1] - exact) + 1e-7)
        same += np.isclose(*scales, rtol=1e-6, atol=0).flatten().tolist()
    assert np.mean(same) > 0.99


LLAMA = ROOT / "examples/llama3-8b-lora.json"
TWO_AT_ONCE = {"target.kind": "cuda", "train.micro_batch": 2, "memory.offload": []}
LONG = {"target.kind": "cuda", "lora.rank": 32, "train.seq_len": 131072, "train.global_batch": 1}
PLANS = {
    "lora": TWO_AT_ONCE | {"memory.budget": "17GiB"},
    "qlora": TWO_AT_ONCE | {"memory.budget": "7GiB", "model.quantize": "nf4"},
    "long": LONG | {"model.quantize": "nf4", "memory.host_budget": "48GiB"},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANS)
def test_llama_3_8b_fits(gptc, name):
    plan = gptc.plan(LLAMA, PLANS[name])
    assert plan["device_bytes"] <= plan["budget_bytes"] <= 24 * GIB
    if name == "long":
        return
    # A frozen weight has one copy. An adapter's has a master, a copy, a gradient and two moments.
    linear, others, trained = 6_979_321_856, 1_050_939_392, 20_971_520
    kinds = plan["device_bytes_by_kind"]
    assert (kinds["gradients"], kinds["optimizer"]) == (4 * trained, 8 * trained)
    bits = 8 * (kinds["parameters"] - 2 * others - 6 * trained) / linear
    assert bits == pytest.approx(4.16 if name == "qlora" else 16, abs=0.01)
    assert plan["checkpoint_bytes"] == 12 * trained


@SWEEP_ONLY
def test_longest_sequence_is_found_from_a_short_one(gptc):
    settings = PLANS["long"] | {"train.seq_len": 2048, "memory.host_budget": "16GiB"}
    plan = json.loads(gptc("plan", LLAMA, settings, "--json", "--longest").stdout)
    assert plan["longest_sequence"] > 160_000


def test_what_a_saved_folder_holds_unquantized_stays_so(gptc, tmp_path):
    folder = shutil.copytree(FIXTURES / "qlora-llama", tmp_path / "copy")
    file, module = folder / "model/model.safetensors", "model.layers.1.mlp.down_proj.weight"
    tensors = {name: each for name, each in load_file(file).items() if module not in name}
    save_file(tensors | {module: np.ones((20, 22), np.float32)}, file)
    whole, fewer = (
        next(note for note in gptc.plan(config)["notes"] if "NF4" in note).split()[0]
        for config in (parity_config("qlora-llama"), folder / "train.json")
    )
    assert int(whole.replace(",", "")) - int(fewer.replace(",", "")) == 20 * 22


@pytest.mark.slow
def test_an_executable_takes_another_adapter_only_of_its_own_form(gptc, tmp_path):
    program = gptc.compile(parity_config("lora-llama"))
    moved = shutil.copytree(FIXTURES / "lora-llama/adapter", tmp_path / "moved")
    execute(program, "--out", tmp_path / "a", "--set", f"lora.from={moved}")
    other = FIXTURES / "qlora-llama/adapter"  # It has another scale.
    done = execute(program, "--out", tmp_path / "b", "--set", f"lora.from={other}", status=2)
    assert "'lora.from' is compiled into this executable" in done.stderr


def test_a_comment_that_peft_cannot_read_is_refused(gptc, tmp_path):
    adapter = shutil.copytree(FIXTURES / "lora-llama/adapter", tmp_path / "adapter")
    file = adapter / "adapter_config.json"
    file.write_text("// Mine.\n" + file.read_text())
    refusal = gptc("plan", parity_config("lora-llama"), {"lora.from": adapter}, status=2).stderr
    assert "adapter_config.json" in refusal


def test_a_run_remembers_that_it_is_not_quantized(gptc):
    run = gptc.train(parity_config("qlora-llama"), {"model.quantize": None})
    assert "NF4" not in run.output
    assert mismatches(run.result, expected("qlora-llama")) == []
    assert "nothing to do" in gptc("train", run.folder / "run.json", {}, "--out", run.folder).stdout


@pytest.mark.slow
def test_frozen_new_tokens_get_a_warning(gptc):
    settings = {"lora.from": None, "lora.rank": 2, "model.vocab_size": 31, "train.steps": 0}
    output = gptc.train(parity_config("lora-llama"), settings).output
    assert "'model.embed_tokens.weight' has rows for new tokens, but is frozen" in output


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"lora.alpha": 16}, "'lora.alpha' has no effect without 'lora.rank'"),
        ({"lora.r": 16}, "did you mean 'lora.rank'"),
        ({"lora.rank": 4, "lora.targets": ["qproj"]}, "linear layers are down_proj, gate_proj"),
        ({"lora.rank": 4, "lora.modules_to_save": ["embed_token"]}, "did you mean 'embed_tokens'"),
        ({"lora.rank": 4, "train.freeze": ["*norm*"]}, "LoRA freezes all but"),
        ({"model.quantize": "nf4"}, "but none is frozen"),
        ({"lora.rank": 4, "model.quantize": "nf4", "model.quantize_skip": ["dwn"]}, "has 'dwn'"),
    ],
)
def test_mistakes_are_named(gptc, deep_config, settings, words):
    assert words in gptc("plan", deep_config, settings, status=2).stderr
