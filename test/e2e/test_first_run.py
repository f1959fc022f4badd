"""The first run on a GPU: its check against the CPU, and the timing that the machine remembers."""

import json
import re
import shutil
from pathlib import Path

import pytest

from driver import HERE, ROOT, Run

pytestmark = [pytest.mark.slow, pytest.mark.cuda]

CHECKING = "on this GPU and driver"
SETTINGS = {"target.kind": "cuda", "train.precision": "fp16", "train.steps": 3}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def machine(with_gpu, cache):
    """One that has met no GPU yet. Its GPU is the emulator."""
    for memory in ("checks", "timings"):
        shutil.rmtree(cache / memory, ignore_errors=True)
    return with_gpu | {"GPTC_NVCC": str(HERE / "emulated-nvcc"), "GPTC_CACHE": str(cache)}


def test_each_gpu_and_driver_is_checked_once(gptc, text_config, machine):
    def checks(**changes):
        return CHECKING in gptc.train(text_config, SETTINGS, env=machine | changes).output

    assert [checks(), checks()] == [True, False]
    assert [checks(FAKE_GPU="Another GPU"), checks(FAKE_CUDA="13010"), checks()] == [
        True,
        True,
        False,
    ]

    gptc("check", text_config, SETTINGS, env=machine | {"FAKE_GPU": "A third"})
    assert not checks(FAKE_GPU="A third")


def test_a_pass_covers_only_the_kernels_that_ran(gptc, text_config, machine):
    gptc("check", text_config, SETTINGS, env=machine)
    long_rows = SETTINGS | {"model.vocab_size": 9000, "train.steps": 1}
    options = ["--out", gptc.new_folder()]
    env = machine | {"WRONG_GPU": "1"}
    error = gptc("train", text_config, long_rows, *options, status=1, env=env).stderr
    assert "vocabulary 9000" in error
    assert "holding each row on the chip" in error
    muon = SETTINGS | {"optimizer.kind": "muon"}
    assert CHECKING in gptc("train", text_config, muon, *options, status=1, env=env).stderr


def test_a_gpu_that_fails_trains_nothing(gptc, text_config, machine, tmp_path):
    env, run = machine | {"WRONG_GPU": "1"}, Run(tmp_path / "run")
    for _ in range(2):  # A failure is not remembered as a pass.
        error = gptc("train", text_config, SETTINGS, "--out", run.folder, status=1, env=env).stderr
    assert not run.folder.exists()
    report = Path(re.search(r"open an issue .* attach (\S+),", error)[1]).read_text()
    for words in ("Fake GPU, sm_80", "CUDA 13.0", "FAILED"):
        assert words in report
    assert str(tmp_path) not in report

    gptc("train", text_config, SETTINGS | {"cuda.check": False}, "--out", run.folder, env=env)
    assert len(run.column("loss")) == 3


def test_a_graph_is_checked_through_a_small_llama(gptc, text_config, machine):
    settings = SETTINGS | {"data.train": text_config.parent / "input.txt", "train.steps": 1}
    options = ["--out", gptc.new_folder()]
    env = machine | {"WRONG_GPU": "1"}
    done = gptc(
        "train", ROOT / "examples/parallel-block.json", settings, *options, status=1, env=env
    )
    assert "llama, 2 layers" in done.stderr
    assert "differ from the CPU's" in done.stderr


def test_timing_decides_only_where_the_machine_remembers_it(gptc, text_config, machine, cache):
    def train():
        run = gptc.train(text_config, SETTINGS | {"cuda.check": False}, env=machine)
        choices = json.loads((run.folder / "algorithms.json").read_text())
        return "chosen by timing" in run.output, choices, run.result

    timed = train()
    assert timed[0]
    assert train() == timed

    # Had the first measurement come out the other way, it would hold for every later run.
    for file in (cache / "timings").iterdir():
        record = json.loads(file.read_text())
        file.write_text(json.dumps(record | {"seconds": record["seconds"][::-1]}))
    assert train()[1] != timed[1]

    shutil.rmtree(cache / "timings")
    (cache / "timings").touch()
    untimed = train()
    (cache / "timings").unlink()
    assert not untimed[0]
    assert set(untimed[1].values()) == {0}
