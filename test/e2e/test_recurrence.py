"""The recurrent ops in a user's graph, whose kernels test/unit checks."""

import random

import pytest

from driver import EMULATED, GPTC, HERE, Gptc, Run, assignments, execute, layout, write_tokens
from parity.compare import GRADIENTS_FILE, mismatches

CONFIG = HERE / "configs/recurrent.json"
LENGTH, VOCABULARY, LAYERS = 150, 32, 2
HEADS, KEY_SIZE, VALUE_SIZE = 4, 6, 8
ON_THE_EMULATOR = {"target.kind": EMULATED}


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    """An executable for one CPU, without a cache; its run; and its data."""
    gptc = Gptc(tmp_path_factory.mktemp("recurrent"))
    ids = random.Random(0).choices(range(VOCABULARY), k=5 * LENGTH)
    data = {"data.train": write_tokens(gptc.folder / "tokens.bin", ids)}
    program, run = gptc.compile(CONFIG, data), gptc.new_folder()
    execute(program, "--out", run, *assignments({"debug.gradients": run / GRADIENTS_FILE}))
    return program, Run(run), data


@pytest.mark.slow
def test_ranks_recomputation_and_tiles_change_only_rounding(gptc, recurrent):
    _, run, data = recurrent
    saving = {"memory.recompute": "full", "memory.tile_size": 4096, "parallel.keep_whole": 0}
    shared = gptc.train(CONFIG, data | layout(4, tensor=2, zero=3) | saving)
    assert mismatches(shared.result, run.result) == []
    assert "warning" not in shared.output


@pytest.mark.slow
@pytest.mark.cuda
def test_tensor_cores_match_the_cpu(gptc, recurrent):
    _, run, data = recurrent
    half = gptc.train(CONFIG, data | ON_THE_EMULATOR | {"train.precision": "bf16"})
    assert mismatches(half.result, run.result, "bf16") == []
    assert "chunks on tensor cores" in half.output


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{}, pytest.param(ON_THE_EMULATOR | layout(2, tensor=2), marks=pytest.mark.cuda)],
    ids=["cpu", "emulated-tensor"],
)
def test_the_cache_changes_no_token(recurrent, settings):
    """The prompt ends inside a chunk. Once the context slides, each token starts a new state."""
    program, run, _ = recurrent
    prompt = random.Random(1).choices(range(VOCABULARY), k=LENGTH - 40)
    options = ["--prompt", " ".join(map(str, prompt)), "--tokens", 44]
    options += ["--temperature", 0.3, "--seed", 1, "--ignore-eos"]
    recomputed = execute(program, "sample", run.folder, *options)
    cached = execute(GPTC, "sample", run.folder, *options, *assignments(settings))
    assert cached.stdout == recomputed.stdout
    assert len(set(cached.stdout.split()[len(prompt) :])) > 3
    assert "no key-value cache" not in cached.stderr
    assert "gathers" not in cached.stderr


def test_the_plan_counts_the_state(gptc):
    state = HEADS * KEY_SIZE * VALUE_SIZE
    plan = gptc.plan(CONFIG)
    multiplied = plan["parameters"] - VOCABULARY * 32 + KEY_SIZE  # Both layers read one gain.
    assert plan["flops_per_token"] == 6 * (multiplied + LAYERS * 3 * state)

    plan = gptc.plan(CONFIG, {"compiler.backward": False, "compiler.generate": True})
    inputs = 1024  # 4 taps of 56 channels, rounded up to a buffer's alignment.
    assert plan["device_bytes_by_kind"]["key_value_cache"] == LAYERS * (state * 4 + inputs)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("%taps : (!packed, tensor<56x4xf32>)", "this gpt.causal_conv has no `documents`"),
        (
            "%taps documents %targets : (!packed, tensor<56x4xf32>, !ids)",
            "needs its `documents` straight from the argument",
        ),
    ],
)
def test_documents_are_kept_apart(gptc, tmp_path, written, words):
    right = "%taps documents %starts : (!packed, tensor<56x4xf32>, !ids)"
    graph = tmp_path / "graph.mlir"
    graph.write_text(CONFIG.with_suffix(".mlir").read_text().replace(right, written))
    assert words in gptc("plan", CONFIG, {"model.graph": graph}, status=2).stderr
