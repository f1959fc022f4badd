"""What a release stored still opens, and trains as that release would have."""

import json
import shutil

import pytest

from driver import EMULATED, GPTC, HERE, Run, evaluate, execute, layout

RELEASE = HERE / "released/62427dc"
OTHER_LAYOUTS = {
    "sharded": layout(1),
    # The balancing loss follows the stored micro-batch, which is the whole batch.
    "experts": layout(2, tensor=2),
    "graph": layout(2, zero=3),
    # Its tokenizer_config.json has settings that its release passed over.
    "companions": layout(2, tensor=2),
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "stored")


def assert_ends_as_recorded(run, name, release=RELEASE):
    recorded = json.loads((release / f"{name}.losses.json").read_text())
    found = [{key: each[key] for key in wanted} for each, wanted in zip(run.records, recorded)]
    assert found == [pytest.approx(each, abs=1e-5) for each in recorded]


@pytest.mark.parametrize("name", OTHER_LAYOUTS)
@pytest.mark.parametrize("moved", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_stored_run_resumes(gptc, stored, name, moved):
    settings = OTHER_LAYOUTS[name] if moved else {}
    done = gptc("train", stored / f"{name}.json", settings, "--out", stored / name)
    assert "resuming at step 3" in done.stdout
    assert "changed" not in done.stdout
    assert "keeping" not in done.stdout
    assert_ends_as_recorded(Run(stored / name), name)


@pytest.mark.slow
@pytest.mark.cuda
def test_stored_run_resumes_on_the_other_target(gptc, stored):
    settings = {"target.kind": EMULATED, "train.precision": "fp32"}
    gptc("train", stored / "experts.json", settings, "--out", stored / "experts")
    assert_ends_as_recorded(Run(stored / "experts"), "experts")


def test_stored_qlora_run_knows_its_base_and_resumes(gptc, tmp_path):
    stored = shutil.copytree(HERE / "released/format-2", tmp_path / "stored")
    done = gptc("train", stored / "qlora.json", {}, "--out", stored / "qlora")
    assert "resuming at step 3" in done.stdout
    assert "changed" not in done.stdout
    assert_ends_as_recorded(Run(stored / "qlora"), "qlora", stored)


def test_printed_graph_and_token_file_train_as_they_did(gptc, stored):
    assert_ends_as_recorded(gptc.train(stored / "graph.json"), "graph")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["experts", "companions"])
def test_stored_run_exports_and_evaluates(stored, name):
    execute(GPTC, "export", stored / name, "-o", stored / "exported")
    text, options = stored / "input.txt", ("--set", "target.kind=cpu")
    loss = evaluate(stored / name, text, *options)["loss"]
    assert evaluate(stored / "exported", text, *options)["loss"] == pytest.approx(loss, abs=1e-5)
    assert loss < json.loads((RELEASE / f"{name}.losses.json").read_text())[0]["val_loss"] - 0.07
