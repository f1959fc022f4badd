"""Context, expert and pipeline parallelism train as one device does, alone and together."""

import math

import pytest

from driver import EMULATED, FIXTURES, HERE, KINDS, Run, in_turns, mesh, parity_config
from parity.compare import GRADIENTS_FILE, mismatches
from test_parallel import FAMILIES, FIVE, samples

SHORT = {"train.seq_len": 20, "train.steps": 3, "optimizer.eps": 1e-5, "eval.batches": 1}
MANY = {"train.global_batch": 8, "train.micro_batch": 1}
SAVING = {"memory.recompute": "full", "memory.offload": ["activations"]}


def drawn(case, layers):
    """The case's model with more layers, whose weights the seed gives."""
    config = FIXTURES / case / "model/config.json"
    return {
        "model.from": config,
        "model.num_hidden_layers": layers,
        "model.initializer_range": 0.2,
    }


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
    "expert-uneven": ("mixtral", {}, mesh(data=2, expert=2)),
    "expert-crowded": ("mixtral-crowded", {}, mesh(data=4, expert=2, zero=3)),
    "expert-biases": ("gpt-oss", {}, mesh(data=2, expert=2, tensor=2, zero=1)),
    "expert-balancing": ("deepseek-v3", MANY, mesh(data=4, expert=4) | SAVING),
    "expert-lora": ("lora-mixtral", {}, mesh(data=2, expert=2)),
    "pipeline-tied": ("gpt2-biases", MANY, mesh(pipeline=2)),
    "pipeline-uneven": (
        "llama-grouped",
        MANY | drawn("llama-grouped", 5),
        mesh(pipeline=3) | {"parallel.defer_weight_gradients": False},
    ),
    "pipeline-interleaved": (
        "llama-tied",
        MANY | drawn("llama-tied", 5),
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
        MANY,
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
        ("mixtral", "fp16", mesh(data=2, expert=2, pipeline=2)),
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
def test_a_checkpoint_moves_between_layouts(gptc):
    case = "mixtral"
    run = Run(gptc.new_folder())
    settings = settings_of(case, MANY) | {"model.tie_word_embeddings": True} | drawn(case, 4)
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
