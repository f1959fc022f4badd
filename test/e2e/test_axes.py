"""Context, expert and pipeline parallelism train as one device does, alone and together."""

import random
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from driver import (
    EMULATED,
    EVERYTHING,
    FIXTURES,
    HERE,
    KINDS,
    ROOT,
    TARGETS,
    Run,
    in_turns,
    mesh,
    parity_config,
    write_tokens,
)
from parity.compare import GRADIENTS_FILE, mismatches
from test_parallel import FAMILIES, FIVE, samples

SHORT = {"train.seq_len": 20, "train.steps": 3, "optimizer.eps": 1e-5, "eval.batches": 1}
MANY = {"train.global_batch": 8, "train.micro_batch": 1}
SAVING = {"memory.recompute": "full", "memory.offload": ["activations"]}


def drawn(case, **sizes):
    """The case's model at other sizes, with the weights that the seed gives."""
    start = {"model.from": FIXTURES / case / "model/config.json", "model.initializer_range": 0.2}
    return start | {f"model.{key}": size for key, size in sizes.items()}


SIX_EXPERTS = MANY | drawn("mixtral", num_local_experts=6)


def settings_of(case, shared):
    data = {"data.validation": FIXTURES / case / "tokens.bin"}
    return FAMILIES.get(case, {}) | SHORT | data | shared


def assert_same(run, alone, precision="fp32"):
    assert mismatches(run.result, alone.result, precision) == []
    bound = {"abs": 1e-5} if precision == "fp32" else {"rel": 5e-3}
    assert run.validation_losses == pytest.approx(alone.validation_losses, **bound)


# For each name: the fixture, what both runs set, and what only the split one does.
CASES = {
    "context-dropout": ("gpt2-biases", {}, mesh(context=2)),
    "context-beyond-key-heads": ("llama-grouped", {}, mesh(context=4, zero=1)),
    "context-documents": ("llama-documents", {"train.seq_len": 140}, mesh(context=2, zero=3)),
    "context-windows": ("gemma3-text", {}, mesh(context=2, tensor=2)),
    "context-recurrence": ("qwen3.5-text", {"train.seq_len": 138}, mesh(context=2)),
    "context-routers": ("gpt2-experts", {}, mesh(context=2, data=2, zero=2)),
    "context-lora": ("lora-llama", {}, mesh(context=2) | SAVING),
    "heads-in-turn": ("llama-grouped", {}, {"memory.tile_size": 8, "memory.recompute": "full"}),
    "expert-one-each": ("mixtral-crowded", {"train.global_batch": 10}, mesh(data=5, expert=5)),
    "expert-replicas": ("mixtral", SIX_EXPERTS, mesh(data=4, expert=2, zero=3)),
    "expert-biases": (
        "gpt-oss",
        drawn("gpt-oss", num_local_experts=4),
        mesh(data=2, expert=2, tensor=2, zero=1),
    ),
    "expert-balancing": ("deepseek-v3", MANY, mesh(data=4, expert=4) | SAVING),
    "expert-lora": ("lora-mixtral", {"train.global_batch": 6}, mesh(data=3, expert=3)),
    "pipeline-tied": ("gpt2-biases", MANY, mesh(pipeline=2)),
    "pipeline-uneven": (
        "llama-grouped",
        MANY | drawn("llama-grouped", num_hidden_layers=5),
        mesh(pipeline=3) | {"parallel.defer_weight_gradients": False},
    ),
    "pipeline-interleaved": (
        "llama-tied",
        MANY | drawn("llama-tied", num_hidden_layers=5),
        mesh(pipeline=2, data=2, zero=1)
        | {"parallel.interleave": 2, "parallel.defer_weight_gradients": True},
    ),
    "pipeline-documents": ("llama-documents", MANY, mesh(pipeline=2, tensor=2) | SAVING),
    "pipeline-routers": ("deepseek-v3", MANY, mesh(pipeline=2)),
    "pipeline-lora": ("lora-llama", MANY, mesh(pipeline=2, data=2, zero=3)),
    "context-pipeline": (
        "llama-grouped",
        MANY,
        mesh(context=2, pipeline=2, zero=2) | {"memory.offload": ["optimizer"]},
    ),
    "all-five": (
        "mixtral",
        SIX_EXPERTS,
        mesh(data=2, expert=2, tensor=2, context=2, pipeline=2, zero=3) | SAVING,
    ),
}


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("name", "target"), list(in_turns(CASES, KINDS)))
def test_layout(gptc, name, target):
    case, shared, split = CASES[name]
    settings = settings_of(case, shared)
    run = gptc.train(parity_config(case), settings | split | {"target.kind": target})
    assert_same(run, gptc.train(parity_config(case), settings))


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize(
    ("case", "precision", "split"),
    [
        ("llama-grouped", "bf16", mesh(context=4)),
        ("deepseek-v3", "fp16", mesh(data=2, expert=2, pipeline=2)),
    ],
)
def test_sixteen_bits(gptc, case, precision, split):
    settings = settings_of(case, MANY)
    half = {"target.kind": EMULATED, "train.precision": precision, "train.loss_scale.initial": 256}
    run = gptc.train(parity_config(case), settings | split | half)
    assert_same(run, gptc.train(parity_config(case), settings), precision)


@pytest.mark.slow
def test_a_rank_may_have_no_target(gptc, tmp_path):
    """The second half of each sequence has none."""
    data = {"data.train": samples(tmp_path / "tokens.bin", 7, 30), "optimizer.eps": 1e-5}
    run = gptc.train(FIVE, data | mesh(context=2))
    assert run.column("targets") == [37]
    assert mismatches(run.result, gptc.train(FIVE, data).result) == []


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_every_token_may_go_to_one_rank(gptc, tmp_path, target):
    """The routers' biases choose three of the last four experts, which the second rank has."""
    model = shutil.copytree(FIXTURES / "deepseek-v3/model", tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    for name in weights:
        if name.endswith("e_score_correction_bias"):
            weights[name] = np.repeat(np.float32([0, 10]), 4)
    save_file(weights, model / "model.safetensors")
    config, settings = (
        parity_config("deepseek-v3"),
        settings_of("deepseek-v3", {"model.from": model}),
    )
    run = gptc.train(config, settings | mesh(data=2, expert=2) | {"target.kind": target})
    assert_same(run, gptc.train(config, settings))
    used = {
        int(name.split(".")[5])
        for name, each in run.gradients.items()
        if ".experts." in name and each.any()
    }
    assert used == {4, 5, 6, 7}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "split"),
    [
        (HERE / "configs/windowed.json", mesh(context=2, tensor=2)),
        (ROOT / "examples/parallel-block.json", mesh(context=2, pipeline=2)),
    ],
)
def test_a_users_graph(gptc, tmp_path, config, split):
    tokens = write_tokens(tmp_path / "tokens.bin", np.arange(4000) ** 2 % 11)
    settings = MANY | {"data.train": tokens, "train.steps": 2, "optimizer.eps": 1e-5}
    run, alone = (gptc.train(config, settings | each) for each in (split, {}))
    assert mismatches(run.result, alone.result) == []


@pytest.mark.slow
def test_a_checkpoint_moves_between_layouts(gptc):
    case = "mixtral"
    run = Run(gptc.new_folder())
    settings = settings_of(
        case, SIX_EXPERTS | drawn(case, num_hidden_layers=4, tie_word_embeddings=True)
    )
    legs = [
        mesh(pipeline=2) | {"parallel.interleave": 2},
        mesh(data=2, expert=2, zero=3),
        mesh(context=2, pipeline=3, zero=1),
        mesh(tensor=2),
        mesh(data=2, expert=2, pipeline=2),
    ]
    for step, leg in enumerate(legs):
        leg |= {"train.steps": step + 1, "debug.gradients": run.folder / GRADIENTS_FILE}
        done = gptc("train", parity_config(case), settings | leg, "--out", run.folder)
        assert (f"resuming at step {step}," in done.stdout) == (step > 0)
    alone = gptc.train(parity_config(case), settings | {"train.steps": len(legs)})
    assert mismatches(run.result, alone.result) == []


def sampled_combinations():
    """Seeded draws of all the axes and the ways of saving memory, for the whole sweep."""
    draw = random.Random(21)
    for _ in range(40 if EVERYTHING else 2):
        axes = {axis: draw.choice([1, 2]) for axis in ("tensor", "context", "expert", "pipeline")}
        data = axes["expert"] * draw.choice([1, 1, 2])
        target = draw.choice(KINDS)
        split = mesh(data=data, zero=draw.randrange(4), **axes) | {
            "target.kind": target,
            "memory.recompute": draw.choice(["none", "full"]),
            "memory.tile_size": draw.choice(["off", 2000]),
            "parallel.keep_whole": draw.choice([0, "auto"]),
        }
        if axes["pipeline"] > 1:
            split["parallel.interleave"] = draw.choice([1, 2])
            split["parallel.defer_weight_gradients"] = draw.random() < 0.5
        if target == EMULATED:
            kinds = ["optimizer", "parameters", "activations"]
            split["memory.offload"] = draw.sample(kinds, draw.randrange(4))
        yield pytest.param(split, marks=[pytest.mark.cuda] * (target == EMULATED))


@pytest.mark.slow
@pytest.mark.parametrize("split", list(sampled_combinations()))
def test_combination(gptc, split):
    sizes = drawn("mixtral", num_hidden_layers=3, tie_word_embeddings=True, attention_dropout=0.1)
    settings = settings_of("mixtral", SIX_EXPERTS | sizes | {"train.steps": 2})
    config = parity_config("mixtral")
    assert_same(gptc.train(config, settings | split), gptc.train(config, settings))
