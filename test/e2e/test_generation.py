"""Sampling with the key-value cache gives the tokens that recomputing the window gives."""

import random

import pytest

from driver import EMULATED, FIXTURES, GPTC, assignments, execute, layout, parity_config
from parity.cases import ALL_CASES

NO_CACHE = "no key-value cache"
ON_THE_EMULATOR = {"target.kind": EMULATED}


def sample(program, model, case, settings=None):
    """Continues a prompt of over half the window until the window has slid."""
    length = ALL_CASES[case].seq_len
    prompt = random.Random(0).choices(range(ALL_CASES[case].model["vocab_size"]), k=length * 2 // 3)
    options = ["--prompt", " ".join(map(str, prompt)), "--tokens", length - len(prompt) + 4]
    # Unlike greedy tokens, these depend on every logit, and do not settle into a loop.
    options += ["--temperature", 0.3, "--seed", 1, "--ignore-eos", *assignments(settings)]
    done = execute(program, "sample", model, *options)
    assert len(set(done.stdout.split()[len(prompt) :])) > 3
    return done


def program(case, name, settings):
    marks = [pytest.mark.cuda] * (EMULATED in settings.values())
    return pytest.param(case, settings, id=f"{case}-{name}", marks=marks)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("case", "settings"),
    [
        program("heads-64", "cpu", {}),
        program("mixtral", "tensor", layout(2, tensor=2)),
        program("olmo2", "tensor-zero", layout(4, tensor=2, zero=3)),
        program("mixtral", "emulated", ON_THE_EMULATOR),
        program("gpt2-biases", "emulated-tensor", ON_THE_EMULATOR | layout(2, tensor=2)),
    ],
)
def test_the_cache_changes_no_token(gptc, case, settings):
    model = FIXTURES / case / "model"
    recomputed = sample(gptc.compile(parity_config(case)), model, case)
    window = {"target.kind": "cpu", "train.seq_len": ALL_CASES[case].seq_len}
    cached = sample(GPTC, model, case, window | {"train.precision": "fp32"} | settings)
    assert cached.stdout == recomputed.stdout
    assert NO_CACHE in recomputed.stderr
    assert NO_CACHE not in cached.stderr


# Each edit replaces %embedding with %edited, in the graph of this case.
EDITED = "llama-documents"
POSITIONAL = """
    %table = gpt.iota 0 : tensor<200x20xi32>
    %real = gpt.convert %table : (tensor<200x20xi32>) -> tensor<200x20xf32>
    %rows = gpt.slice %real {dimension = 0, start = 7} : (tensor<200x20xf32>) -> tensor<141x20xf32>
    %waves = gpt.sin %rows : (tensor<141x20xf32>) -> tensor<141x20xf32>
    %index = gpt.iota 1 : tensor<?x141x20xi32>
    %angle = gpt.convert %index : (tensor<?x141x20xi32>) -> !stream
    %factor = gpt.cos %angle : (!stream) -> !stream
    %scaled = gpt.mul %embedding, %factor : (!stream, !stream) -> !stream
    %edited = gpt.add %scaled, %waves : (!stream, tensor<141x20xf32>) -> !stream
"""
SHIFTED = """
    %first = gpt.slice %embedding {dimension = 1, start = 0} : (!stream) -> tensor<?x1x20xf32>
    %most = gpt.slice %embedding {dimension = 1, start = 0} : (!stream) -> tensor<?x140x20xf32>
    %previous = gpt.concat %first, %most {dimension = 1}
        : (tensor<?x1x20xf32>, tensor<?x140x20xf32>) -> !stream
    %edited = gpt.add %embedding, %previous : (!stream, !stream) -> !stream
"""


@pytest.mark.slow
@pytest.mark.parametrize("edit", [POSITIONAL, SHIFTED], ids=["positional", "shifted"])
def test_a_graph_has_the_cache_or_says_why_not(gptc, edit):
    graph = gptc.compile(parity_config(EDITED), emit="mlir")
    before, loop, after = graph.read_text().partition("    %repeat = ")
    text = before + edit + loop + after.replace("%embedding", "%edited", 1)
    graph.write_text(text)
    trainer, run = gptc.compile(parity_config(EDITED), {"model.graph": graph}), gptc.new_folder()
    execute(trainer, "--out", run, "--set", "train.steps=1")

    sampled = sample(GPTC, run, EDITED)
    assert sampled.stdout == sample(trainer, run, EDITED).stdout
    if edit == POSITIONAL:
        assert NO_CACHE not in sampled.stderr
    else:
        line = text[: text.index("%previous =")].count("\n") + 1
        assert f"compiled:{line}: {NO_CACHE}, since concat needs other positions" in sampled.stderr


def test_the_plan_counts_the_cache(gptc):
    def cache_bytes(settings):
        plan = gptc.plan(parity_config("llama-grouped"), {"train.seq_len": 64} | settings)
        assert sum(plan["device_bytes_by_kind"].values()) == plan["device_bytes"]
        return plan["device_bytes_by_kind"]["key_value_cache"]

    layers, key_heads, head_size = 2, 2, 24
    generating = {"compiler.backward": False, "compiler.generate": True}
    assert cache_bytes(generating) == layers * 2 * 64 * key_heads * head_size * 4
    assert cache_bytes(generating | layout(2, tensor=2)) == cache_bytes(generating) / 2
    assert cache_bytes({}) == cache_bytes({"compiler.backward": False}) == 0
