"""Training goes on during a save, whose files are those of a save that pauses it."""

import pytest

from driver import EMULATED, HERE, execute, mesh
from processes import Background
from test_checkpoints import DROPOUT, Training

SETTINGS = DROPOUT | {"checkpoint.every": 20, "checkpoint.keep": 5, "train.steps": 45}
SETTINGS |= {"eval.batches": 0, "log.every": 1}


@pytest.fixture(scope="module")
def slow_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "slow-disk.so"
    execute("c++", "-std=c++20", "-shared", "-fPIC", HERE / "SlowDisk.cpp", "-o", library)
    return library


@pytest.fixture
def stalled(slow_disk, tmp_path):
    """Starts a run, and returns it once it has trained well past a save that the disk holds up."""
    jobs = []

    def start(training):
        env = {"LD_PRELOAD": slow_disk, "SLOW_DISK_GATE": tmp_path / "gate"}
        job = Background(training.command(), tmp_path, env)
        jobs.append(job)
        job.wait_for(lambda: "step 30/45" in job.output)
        assert training.checkpoints == ["step-00000020.partial"]
        return job

    yield start
    for job in jobs:
        job.kill()


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "layout",
    [
        {},
        mesh(data=2, pipeline=2, zero=1),
        pytest.param(
            {"target.kind": EMULATED, "memory.offload": ["optimizer"]}, marks=pytest.mark.cuda
        ),
    ],
)
def test_the_files_are_those_of_a_pause(gptc, text_config, stalled, tmp_path, layout):
    behind, paused = (Training(gptc, text_config, SETTINGS | layout) for _ in "ab")
    job = stalled(behind)
    (tmp_path / "gate").touch()
    assert "in the background" in job.finish()
    assert "pauses training" in paused({"checkpoint.background": False})
    behind.assert_identical(paused)
    assert behind.checkpoints == paused.checkpoints
    for step in (20, 40):
        files = sorted(paused.checkpoint(step).glob("*.safetensors"))
        assert len(files) >= 3
        for file in files:
            assert file.read_bytes() == (behind.checkpoint(step) / file.name).read_bytes()


def test_a_writers_failure_stops_the_run(gptc, text_config, stalled, tmp_path):
    training = Training(gptc, text_config, SETTINGS | mesh(data=2, zero=1))
    job = stalled(training)
    (tmp_path / "broken").write_text("fail")
    (tmp_path / "broken").rename(tmp_path / "gate")
    output = job.finish(1)
    assert output.count("cannot save the checkpoint of step 20") == 1
    assert "input/output error" in output.lower()
    assert training.checkpoints == []


def test_the_copy_is_planned_and_needs_room(gptc, text_config):
    plan = gptc.plan(text_config)
    assert plan["checkpoint_copy_bytes"] == pytest.approx(12 * plan["parameters"], rel=0.02)
    shared = gptc.plan(
        text_config, mesh(data=4) | {"model.num_hidden_layers": 8, "train.micro_batch": 1}
    )
    assert 3 <= shared["checkpoint_copy_bytes"] / shared["parameters"] < 4
    fixed = {"train.micro_batch": plan["micro_batch"], "memory.budget": plan["device_bytes"] + 1000}
    assert "pauses training, as the budget has no room" in gptc.train(text_config, fixed).output
    forced = fixed | {"checkpoint.background": True}
    assert "'checkpoint.background' is true" in gptc.train(text_config, forced, status=2).output
