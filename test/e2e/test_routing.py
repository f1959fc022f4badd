"""Routing by sigmoids, and its balancing bias, in a user's graph."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from driver import EMULATED, HERE, Run, layout, run_with_pytorch
from parity.compare import mismatches, read_result

pytestmark = pytest.mark.pytorch

BIASES = ("layers.0.balance", "layers.1.balance", "top.balance")


class Twin:
    def __init__(self, folder):
        run_with_pytorch("parity.routing", folder)
        start = folder / "model/model.safetensors"
        self.config, self.start = folder / "train.json", load_file(start)
        self.settings = {"model.graph": HERE / "configs/routing.mlir", "model.from": start}
        self.expected = Run(folder / "expected")

    def assert_matched_by(self, run):
        assert mismatches(run.result, read_result(self.expected.folder)) == []
        for name in BIASES:
            np.testing.assert_array_equal(run.weights[name], self.expected.weights[name])
            assert (run.weights[name] != self.start[name]).any()


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return Twin(tmp_path_factory.mktemp("twin"))


def test_a_resumed_run_matches_transformers(gptc, twin, tmp_path):
    run = Run(tmp_path / "run")
    first = {"train.steps": 4, "debug.gradients": run.folder / "gradients.safetensors"}
    gptc("train", twin.config, twin.settings | first, "--out", run.folder)
    assert "step 4" in gptc("train", twin.config, twin.settings, "--out", run.folder).stdout
    twin.assert_matched_by(run)
    learned = sum(tensor.size for name, tensor in twin.start.items() if name not in BIASES)
    assert gptc.plan(twin.config, twin.settings)["parameters"] == learned


@pytest.mark.cuda
def test_no_layout_changes_the_biases(gptc, twin):
    settings = layout(4, tensor=2, zero=3) | {
        "target.kind": EMULATED,
        "parallel.keep_whole": 0,
        "memory.recompute": "full",
        "memory.offload": ["optimizer", "parameters"],
    }
    twin.assert_matched_by(gptc.train(twin.config, twin.settings | settings))


@pytest.mark.cuda
def test_in_fp16_only_a_step_that_is_taken_moves_an_unfrozen_bias(gptc, twin, tmp_path):
    settings = {
        "target.kind": EMULATED,
        "train.precision": "fp16",
        "train.loss_scale.initial": 2**24,
        "train.loss_scale.hysteresis": 1,
        "train.freeze": ["top.balance"],
    }
    run = Run(tmp_path / "run")
    gptc("train", twin.config, twin.settings | settings, "--out", run.folder)
    taken = 10 - sum(bool(record.get("skipped")) for record in run.records)
    assert 0 < taken < 9
    np.testing.assert_array_equal(run.weights["top.balance"], twin.start["top.balance"])
    # A bias that had been rounded to 16 bits would not be a whole number of moves from its start.
    moves = np.concatenate([run.weights[name] - twin.start[name] for name in BIASES[:2]]) / 0.01
    np.testing.assert_allclose(moves, moves.round(), atol=1e-4)
    assert abs(moves).max().round() == taken
