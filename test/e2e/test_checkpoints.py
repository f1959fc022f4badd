"""No run is lost: kills, signals, full disks, corrupt files, and resuming somewhere else."""

import json
import math
import os
import random
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from driver import (
    EMULATED,
    EVERYTHING,
    FIXTURES,
    GPTC,
    HERE,
    TEXT,
    Run,
    assignments,
    execute,
    write_tokens,
)
from processes import PATIENCE, Background

DROPOUT = {f"model.{site}_pdrop": 0.1 for site in ("embd", "attn", "resid")}
FOREVER = {"train.steps": 10**9, "optimizer.decay_steps": 100}
REPEATABLE = ("step", "loss", "grad_norm", "lr", "epoch", "tokens", "val_loss", "test_loss")


class Training:
    """A run's folder, and the command that trains into it."""

    def __init__(self, gptc, config, settings=None):
        self.config, self.settings = config, {"target.kind": "cpu", **(settings or {})}
        self.run = Run(gptc.new_folder() / "run é")

    def command(self, settings=None, *options):
        words = assignments(self.settings | (settings or {}))
        return [GPTC, "train", self.config, "--out", self.run.folder, *words, *options]

    def __call__(self, settings=None, *options, status=0):
        done = execute(*self.command(settings, *options), status=status)
        return done.stdout + done.stderr

    @property
    def checkpoints(self):
        return sorted(path.name for path in (self.run.folder / "checkpoints").glob("*"))

    def checkpoint(self, step):
        return self.run.folder / f"checkpoints/step-{step:08}"

    @property
    def trajectory(self):
        fields = (*REPEATABLE, "loss_scale", "skipped")
        return [{key: each[key] for key in fields if key in each} for each in self.run.records]

    def files(self):
        paths = (path for path in self.run.folder.rglob("[!.]*") if path.is_file())
        return {path: path.read_bytes() for path in paths}

    def assert_identical(self, unbroken):
        assert self.trajectory == unbroken.trajectory
        assert self.run.weights_file.read_bytes() == unbroken.run.weights_file.read_bytes()


@pytest.fixture
def training(gptc, text_config):
    return lambda settings=None: Training(gptc, text_config, settings)


@pytest.fixture
def start(tmp_path):
    started = []
    yield lambda command: started.append(Background(command, tmp_path)) or started[-1]
    for each in started:
        each.kill()


def scalars(run):
    """What TensorBoard shows, by tag and step."""
    events = EventAccumulator(str(run.folder), size_guidance={"scalars": 0}).Reload()
    tags = events.Tags()["scalars"]
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in tags}


@pytest.mark.slow
def test_kills_change_nothing(gptc, training, start):
    settings = DROPOUT | {"checkpoint.every": 3, "eval.every": 5, "eval.batches": 2}
    settings |= {"optimizer.decay_steps": 100, "data.split": "8,1,1", "log.every": 1}
    broken, unbroken = training(settings), training(settings)
    program = gptc.compile(broken.config, settings)
    choose = random.Random(5)
    kills = kills_in_saves = 0
    while kills < (200 if EVERYTHING else 50) or kills_in_saves < 5:
        job = start([program, "--out", broken.run.folder, *assignments(FOREVER)])
        # Some die as they start or resume.
        words = choose.choice(["", "compiler", *["tokens/s"] * 6])
        job.wait_for(lambda job=job, words=words: words in job.output)
        if kills == 5:  # On a busy machine, every kill could come before the first checkpoint.
            job.wait_for(
                lambda: any(name[:4] == "step" and "." not in name for name in broken.checkpoints)
            )
        time.sleep(choose.uniform(0, 0.03))
        job.process.kill()
        assert "corrupt" not in job.finish(-signal.SIGKILL)
        kills += 1
        kills_in_saves += any(name.endswith(".partial") for name in broken.checkpoints)
        assert kills < 1000

    reached = max(int(name[5:13]) for name in broken.checkpoints)
    end = {"train.steps": reached + 200}
    assert "resuming at step" in broken(end)
    unbroken(end)
    broken.assert_identical(unbroken)
    assert broken.run.column("step") == list(range(1, reached + 201))
    assert broken.run.column("epoch")[-1] > 2
    assert broken.checkpoints == unbroken.checkpoints
    assert scalars(broken.run)["loss"] == scalars(unbroken.run)["loss"]
    assert not list(broken.run.folder.rglob("*.partial"))


def test_tensorboard_reads_every_metric(training):
    job = training({"data.split": [8, 1, 1], "train.steps": 200})
    job()
    expected = {}
    for record in job.run.records:
        for field, value in record.items():
            if field not in ("step", "timestamp") and value is not None:
                expected.setdefault(field, []).append((record["step"], float(np.float32(value))))
    assert {"loss", "val_loss", "test_loss", "tokens_per_second"} < expected.keys()
    assert scalars(job.run) == expected


@pytest.mark.cuda
def test_resuming_in_the_second_epoch_in_bf16(training, tmp_path):
    (tmp_path / "short.txt").write_text(TEXT[:200], encoding="utf-8")
    settings = DROPOUT | {"target.kind": EMULATED, "data.train": tmp_path / "short.txt"}
    settings |= {"train.steps": 8, "eval.every": 2, "optimizer.decay_steps": 8}
    broken, unbroken = training(settings), training(settings)
    broken({"train.steps": 4})
    assert 1 < broken.run.column("epoch")[-1] < 2
    assert "bf16 activations" in broken()
    unbroken()
    broken.assert_identical(unbroken)


@pytest.mark.cuda
def test_the_loss_scale_resumes(gptc, tmp_path):
    settings = {"target.kind": EMULATED, "train.precision": "fp16", "optimizer.decay_steps": 40}
    settings |= {"data.train": write_tokens(tmp_path / "ones.bin", [1] * 1000)}
    settings |= {"train.loss_scale.initial": 2.0**22, "train.loss_scale.window": 4}
    settings |= {"optimizer.lr": 1e-4, "optimizer.warmup_steps": 30}
    broken, unbroken = (Training(gptc, HERE / "configs/five-tokens.json", settings) for _ in "ab")
    unbroken({"train.steps": 30})
    # The first run ends with every step skipped, which is an error, but has its checkpoint.
    broken({"train.steps": 2, "checkpoint.every": 1}, status=1)
    for steps in (13, 19, 30):
        assert "resuming" in broken({"train.steps": steps})
    assert len(set(unbroken.run.column("loss_scale")[13:])) > 1
    broken.assert_identical(unbroken)


def test_keeps_the_newest_and_the_best(training, tmp_path):
    # What the model learns makes it worse on the same characters in reverse.
    (tmp_path / "other.txt").write_text(TEXT[::-1], encoding="utf-8")
    for validation in ("other.txt", "input.txt"):
        job = training({"data.validation": tmp_path / validation, "checkpoint.every": 6})
        job({"train.steps": 10, "checkpoint.keep": 3})
        job({"checkpoint.keep": 3})
        losses = job.run.validation_losses
        best = min(losses, key=losses.get)
        assert (best == 20) == (validation == "input.txt")
        assert job.checkpoints == [f"best-{best:08}", *(f"step-{step:08}" for step in (12, 18, 20))]


def test_a_repeated_step_replaces_the_best_weights(training):
    job = training({"checkpoint.every": 10, "eval.every": 10})
    job()
    before = job.run.validation_losses[20]
    shutil.rmtree(job.checkpoint(20))
    job.run.weights_file.unlink()
    job({"optimizer.lr": 0.02}, "--allow-change", "optimizer.lr")
    assert job.checkpoints == ["best-00000020", "step-00000010", "step-00000020"]
    index = json.loads((job.run.folder / "checkpoints/best-00000020/checkpoint.json").read_text())
    assert index["val_loss"] == job.run.validation_losses[20] < before


def test_a_run_without_checkpoints_saves_no_weights(gptc, text_config):
    run = gptc.new_folder()
    done = gptc("train", text_config, {"checkpoint.enabled": False}, "--out", run)
    assert "the weights will be lost" in done.stdout
    assert len(Run(run).column("loss")) == 20
    assert list(run.rglob("*.safetensors")) == []

    saved = gptc.train(text_config)
    longer = {"checkpoint.enabled": False, "train.steps": 30}
    done = gptc("train", text_config, longer, "--out", saved.folder, status=2)
    assert "holds saved weights" in done.stderr
    assert saved.weights_file.exists()


def test_saves_by_the_clock(training):
    job = training({"checkpoint.every": 0, "checkpoint.every_minutes": 1e-9, "checkpoint.keep": 99})
    job({"eval.batches": 0})
    assert job.checkpoints == [f"step-{step:08}" for step in range(1, 21)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1], ids=str)
def test_a_signal_saves_the_last_whole_step(training, start, number):
    broken, unbroken = training(FOREVER), training(FOREVER)
    job = start(broken.command())
    job.wait_for(lambda: "tokens/s" in job.output)
    job.process.send_signal(number)
    assert "the same command resumes" in job.finish(75)
    reached = broken.run.column("step")[-1]
    assert broken.checkpoint(reached).exists()
    for each in (broken, unbroken):
        each({"train.steps": reached + 5, "eval.every": 250})
    broken.assert_identical(unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 2])
def test_ctrl_c_saves_although_it_ends_the_reader_of_the_output(training, devices):
    job = training(FOREVER | {"target.devices": devices, "target.threads": 1})
    words = [str(word) for word in job.command()]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as process:
        assert any(b"tokens/s" in line for line in process.stdout)
        process.stdout.close()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == 75
    assert job.checkpoint(job.run.column("step")[-1]).exists()


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 2])
def test_a_stop_does_not_wait_out_the_accumulation(training, start, devices):
    """One step of these eight million micro-batches would take longer than the test waits."""
    endless = training({"train.global_batch": 2**24, "target.devices": devices, "eval.batches": 0})
    assert "'train.max_minutes' have passed" in endless({"train.max_minutes": 0.01}, status=75)
    job = start(endless.command())
    job.wait_for(lambda: "resuming at step 0" in job.output)
    os.kill(job.rank(1) if devices > 1 else job.process.pid, signal.SIGUSR1)
    job.finish(75)
    assert endless.run.records == []
    assert endless.checkpoints == ["step-00000000"]


def test_two_jobs_cannot_share_a_folder(training, start):
    shared = training(FOREVER | {"checkpoint.every": 10})
    first = start(shared.command())
    first.wait_for(lambda: "saved step" in first.output)
    assert f"in use by another job (process {first.process.pid}" in shared(status=2)
    first.process.kill()
    first.finish(-signal.SIGKILL)
    assert "resuming" in shared({"train.max_minutes": 1e-6}, status=75)


def test_a_full_disk_keeps_the_last_checkpoint(training, tmp_path):
    mount = ["unshare", "--map-root-user", "--mount"]
    if execute(*mount, "mount", "-t", "tmpfs", "none", tmp_path, status=None).returncode:
        pytest.skip("this system does not allow a small file system to be mounted")
    settings = {"checkpoint.every": 10, "optimizer.decay_steps": 30, "train.steps": 30}
    broken, unbroken = (training(settings | {"eval.batches": 0}) for _ in "ab")
    broken({"train.steps": 10})
    used = sum(len(contents) // 4096 + 1 for contents in broken.files().values()) * 4096
    folder, saved = broken.run.folder, tmp_path / "saved"
    shutil.copytree(folder, saved)
    # There is room for the metrics and for some of the next checkpoint's files.
    script = f"""mount -t tmpfs -o size={used + 40000} none '{folder}' &&
        cp -a '{saved}/.' '{folder}'
        "$@"; status=$?; rm -r '{saved}'; cp -a '{folder}' '{saved}'; exit $status"""
    error = execute(*mount, "sh", "-c", script, "sh", *broken.command(), status=1).stderr
    for words in ("checkpoint of step 20", "no space left on device", "checkpoint of step 10"):
        assert words in error
    shutil.rmtree(folder)
    saved.rename(folder)
    assert broken.checkpoints == ["step-00000010"]
    broken()
    unbroken()
    broken.assert_identical(unbroken)


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) * 3 // 4] ^= 1
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("weights-00000.safetensors", flip_a_bit),
        ("second_moments-00000.safetensors", lambda path: os.truncate(path, 1000)),
        ("first_moments-00000.safetensors", os.remove),
        ("checkpoint.json", flip_a_bit),
        ("run.json", flip_a_bit),
    ],
)
def test_a_corrupt_checkpoint_gives_way_to_the_one_before(training, name, damage):
    settings = {"checkpoint.every": 10, "eval.every": 10, "optimizer.decay_steps": 30}
    broken, unbroken = training(settings), training(settings)
    broken()
    damage(broken.checkpoint(20) / name)
    output = broken({"train.steps": 30})
    for words in ("checkpoint of step 20 is corrupt", name, "resuming at step 10"):
        assert words in output
    unbroken({"train.steps": 30})
    broken.assert_identical(unbroken)
    assert broken.checkpoint(20).with_suffix(".corrupt").exists()


def test_a_checkpoint_is_all_that_resuming_needs(gptc, tmp_path):
    model = shutil.copytree(FIXTURES / "gpt2-plain/model", tmp_path / "model")
    (model / "generation_config.json").write_text('{"top_k": 7}')
    settings = {"model.from": model, "optimizer.decay_steps": 10}
    broken, unbroken = (Training(gptc, FIXTURES / "gpt2-plain/train.json", settings) for _ in "ab")
    unbroken()
    broken({"train.steps": 4})

    weights = load_file(model / "model.safetensors")
    save_file({name: -each for name, each in weights.items()}, model / "model.safetensors")
    assert "contents of 'model.from' have changed" in broken(status=2)
    shutil.rmtree(model)
    for name in ("run.json", "generation_config.json", "model.safetensors"):
        (broken.run.folder / name).write_text("{")
    assert "resuming at step 4" in broken()
    broken.assert_identical(unbroken)
    assert (broken.checkpoint(10) / "generation_config.json").read_text() == '{"top_k": 7}'


def test_with_no_whole_checkpoint_nothing_is_touched(training):
    job = training()
    job()
    flip_a_bit(job.checkpoint(20) / "weights-00000.safetensors")
    before = job.files()
    assert "there is none before it" in job({"train.steps": 30}, status=2)
    assert job.files() == before


def test_changes_are_refused_until_they_are_named(training, tmp_path):
    job = training()
    job()
    before = job.files()
    longer = {"train.steps": 30}
    changes = {"model.num_hidden_layers": 2, "optimizer.lr": 0.5, "train.seed": 1}
    for key, value in (changes | {"data.order": "sequential"}).items():
        refusal = job(longer | {key: value}, status=2)
        assert f"'{key}' was" in refusal
        assert f"--allow-change {key}" in refusal
    deeper = longer | {"model.num_hidden_layers": 2}
    assert "do not fit the model" in job(deeper, "--allow-change", "model", status=2)
    assert "'optimizer.lr'?" in job(longer, "--allow-change", "optimizer.l", status=2)
    assert job.files() == before

    (tmp_path / "input.txt").rename(tmp_path / "moved.txt")
    job.settings["data.train"] = tmp_path / "moved.txt"
    job(longer)
    # The decay had ended at step 20, and now ends with the longer run.
    unbroken = training(job.settings | longer)
    unbroken()
    assert job.run.column("lr")[20:] == unbroken.run.column("lr")[20:]

    # The alphabet stays the run's, although this text lacks a character.
    (tmp_path / "moved.txt").write_text(TEXT.replace("z", "a"), encoding="utf-8")
    assert "contents of 'data.train' have changed" in job({"train.steps": 31}, status=2)
    ordered = {"train.steps": 31, "data.order": "sequential"}
    assert "contents of 'data.train'" in job(ordered, "--allow-change", "data.order", status=2)
    options = ["--allow-change", "data.train", "--allow-change", "optimizer.lr"]
    assert "make the run longer" in job(longer, *options)
    assert "from the beginning" in job({"train.steps": 31, "optimizer.lr": 0.05}, *options)
    assert job.run.column("lr")[-1] == pytest.approx(0.005 + 0.045 * math.sin(math.pi / 62) ** 2)
    assert job.run.column("epoch")[-1] == job.run.column("epoch")[0]


def test_lengths_in_epochs_and_tokens(training):
    job = training({"train.steps": None})
    job({"train.tokens": 10 * 64 + 1})
    assert job.run.column("tokens")[-1] == 11 * 64
    job({"train.epochs": 1.5})
    assert job.run.column("epoch")[-2] < 1.5 <= job.run.column("epoch")[-1]
    assert "nothing to do" in job({"train.epochs": 1.5})

    # Half the batch needs twice the steps for the tokens that are left.
    steps, tokens = job.run.column("step")[-1], job.run.column("tokens")[-1]
    smaller = {"train.tokens": tokens + 640, "train.global_batch": 2}
    job(smaller, "--allow-change", "train.global_batch")
    assert job.run.column("step")[-1] == steps + 20
    assert job.run.column("tokens")[-1] == tokens + 640
    # So does half the sequence.
    shorter = smaller | {"train.tokens": tokens + 1280, "train.seq_len": 8}
    job(shorter, "--allow-change", "train.seq_len")
    assert job.run.column("step")[-1] == steps + 60


def test_the_format_can_be_read_from_its_description(training):
    job = training({"target.devices": 2, "target.threads": 1})
    job()
    index = json.loads((job.checkpoint(20) / "checkpoint.json").read_text())
    assert index["version"] == 1
    assert index["position"] == {"steps": 20, "updates": 20, "samples": 80, "tokens": 1280}
    weights = {name: np.full(shape, np.nan) for name, shape in index["shapes"]["weights"].items()}
    shards = [load_file(path) for path in job.checkpoint(20).glob("weights-*.safetensors")]
    assert len(shards) == 2
    for pieces in shards:
        assert pieces, "each rank writes its share"
        for key, piece in pieces.items():
            name, corner = key.split("@")
            row, column = map(int, corner.split(","))
            matrix = weights[name].reshape(len(weights[name]), -1)
            matrix[row : row + piece.shape[0], column : column + piece.shape[1]] = piece
    np.testing.assert_equal(weights, job.run.weights)
