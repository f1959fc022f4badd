"""On random graphs, the optimized program, the unoptimized one and finite differences agree."""

import json
import os
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

from driver import KINDS, in_turns, write_tokens
from random_graphs import BATCH, SEQUENCE, Graph

# The graph of seed 10 adds to one gradient twice in a row.
SEEDS = sorted({10, *range(int(os.environ.get("GPTC_RANDOM_GRAPHS", "2")))})
UNOPTIMIZED = {
    "memory.loss_chunk": "off",
    **{
        f"compiler.{switch}": False
        for switch in ("fuse", "rematerialize", "fold_accumulation", "in_place", "reuse_memory")
    },
}


def write_run(graph, folder):
    (folder / "graph.mlir").write_text(graph.text)
    write_tokens(folder / "tokens.bin", graph.stream)
    weights = {name: np.array(value, np.float32) for name, value in graph.weights.items()}
    save_file(weights, folder / "start.safetensors")
    config = {
        "model": {"graph": "graph.mlir", "from": "start.safetensors"},
        "data": {"train": "tokens.bin", "order": "sequential"},
        "train": {
            "seq_len": SEQUENCE,
            "global_batch": BATCH,
            "micro_batch": BATCH,
            "steps": 1,
            "precision": "fp32",
        },
        "optimizer": {"lr": 1e-3},
        "memory": {"loss_chunk": 5},
    }
    (folder / "train.json").write_text(json.dumps(config))
    return folder / "train.json"


def finite_differences(graph):
    return {
        name: np.array(
            [graph.slope(name, one.reshape(weight.shape)) for one in np.eye(weight.size)]
        )
        for name, weight in graph.weights.items()
    }


def assert_agree(actual, expected):
    """Some gradients are zero in theory, so each tensor may also be off by a trace of the whole."""
    assert actual.keys() <= expected.keys()
    whole = np.linalg.norm(np.concatenate([each.ravel() for each in expected.values()]))
    for name, wanted in expected.items():
        # A parameter that is only compared with has no gradient.
        error = np.linalg.norm(np.ravel(actual.get(name, 0)) - wanted.ravel())
        assert error <= 1e-4 * np.linalg.norm(wanted) + 1e-6 * whole, name


def count_launches(run):
    return int(re.search(r"([\d,]+) launches", run.output)[1].replace(",", ""))


def assert_compiled_right(gptc, seed, *variants):
    graph = Graph(seed)
    config, slopes = write_run(graph, gptc.folder), finite_differences(graph)
    runs = [gptc.train(config, settings) for settings in variants]
    for run in runs:
        assert run.column("loss") == pytest.approx([graph.loss.example / (BATCH * SEQUENCE)], 1e-5)
        assert_agree(run.gradients, slopes)
        assert_agree(run.gradients, runs[0].gradients)
    return runs


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("seed", "target"), list(in_turns(SEEDS, KINDS)))
def test_gradients(gptc, seed, target):
    kind = {"target.kind": target}
    optimized, plain = assert_compiled_right(gptc, seed, kind, kind | UNOPTIMIZED)
    assert "loss fused with the projection: 3 chunks" in optimized.output
    launches = [count_launches(run) for run in (optimized, plain)]
    assert launches[0] < launches[1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_on_two_tensor_ranks(gptc, seed):
    assert_compiled_right(gptc, seed, {"target.devices": 2, "parallel.tensor": 2})
