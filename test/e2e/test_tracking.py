"""A run can be followed in Weights & Biases, and TensorBoard shows its configuration."""

import json
import struct
import time

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from driver import Run

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


def read_offline_run(file):
    """The records of W&B's log, which frames them as LevelDB's does: in blocks, with headers."""
    from wandb.proto.wandb_internal_pb2 import Record

    block, header = 32768, struct.Struct("<IHB")
    data, at, records = file.read_bytes(), header.size, []
    while at < len(data):
        if -at % block < header.size:
            at += -at % block
        _, length, kind = header.unpack_from(data, at)
        at += header.size + length
        if kind in (1, 2):  # a whole record, or its first part
            records.append(b"")
        records[-1] += data[at - length : at]
    return [Record.FromString(each) for each in records]


def as_dict(items):
    return {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in items}


@pytest.mark.slow
def test_wandb_gets_every_record_across_a_resume(gptc, text_config, tmp_path):
    run, env = Run(tmp_path / "my run"), OFFLINE | {"WANDB_CACHE_DIR": str(tmp_path / "cache")}
    for steps in (3, 6):
        settings = {"log.wandb": "team/tests", "train.steps": steps}
        gptc("train", text_config, settings, "--out", run.folder, env=env)
    parts = [read_offline_run(x) for x in sorted(run.folder.glob("wandb/offline-*/*.wandb"))]
    records = [each for part in parts for each in part]
    starts = [each.run for each in records if each.HasField("run")]
    assert len(parts) == 2
    assert len({each.run_id for each in starts}) == 1
    assert (starts[0].entity, starts[0].project, starts[0].display_name) == (
        "team",
        "tests",
        "my run",
    )
    assert as_dict(starts[0].config.update)["optimizer"]["lr"] == 1e-2
    history = [as_dict(each.history.item) for each in records if each.HasField("history")]
    assert [x["loss"] for x in history if "loss" in x] == run.column("loss")
    assert {x["step"]: x["val_loss"] for x in history if "val_loss" in x} == run.validation_losses
    assert [each.exit.exit_code for each in records if each.HasField("exit")] == [0, 0]


def test_a_missing_client_is_reported_before_training(gptc, text_config, tmp_path):
    (tmp_path / "wandb.py").write_text("raise ImportError")
    run, env = tmp_path / "run", {"PYTHONPATH": str(tmp_path)}
    done = gptc("train", text_config, {"log.wandb": "tests"}, "--out", run, env=env, status=2)
    assert "pip install wandb" in done.stderr
    assert not (run / "metrics.jsonl").exists()


def test_records_have_the_time_and_tensorboard_the_configuration(gptc, text_config):
    start = time.time()
    run = gptc.train(text_config)
    times = [start - 1, *(each["timestamp"] for each in run.records), time.time() + 1]
    assert times == sorted(times)
    events = EventAccumulator(str(run.folder)).Reload()
    assert events.SummaryMetadata("configuration").plugin_data.plugin_name == "text"
    (text,) = events.Tensors("configuration")[0].tensor_proto.string_val
    assert json.loads(text) == json.loads((run.folder / "run.json").read_text())
