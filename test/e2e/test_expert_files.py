"""Stacked, MXFP4 and FP8 files give gptc the weights that they give transformers."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from driver import GPTC, Gptc, execute, run_with_peft, write_tokens

pytestmark = [pytest.mark.pytorch, pytest.mark.peft]

RANK, ALPHA = 2, 4
ADAPTED = {
    "lora.rank": RANK,
    "lora.alpha": ALPHA,
    "lora.targets": ["up_proj", "down_proj"],
    "train.steps": 2,
}
SETTINGS = {"mxfp4": ADAPTED, "stacked": {}, "fp8": {}}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Holds each source, its run and its export, with what transformers read from both folders."""
    root = tmp_path_factory.mktemp("experts")
    run_with_peft("parity.expert_files", "write", root)
    write_tokens(root / "tokens.bin", np.arange(100) % 48)
    config = {
        "data": {"train": "tokens.bin"},
        "train": {"seq_len": 8, "global_batch": 2, "steps": 0, "precision": "fp32"},
        "optimizer": {"lr": 0.05, "schedule": "constant"},
    }
    (root / "train.json").write_text(json.dumps(config))
    for name, settings in SETTINGS.items():
        run = root / f"{name}-run"
        Gptc(root)(
            "train", root / "train.json", settings | {"model.from": root / name}, "--out", run
        )
        execute(GPTC, "export", run, "-o", root / f"{name}-export")
    folders = [root / f"{name}{end}" for name in SETTINGS for end in ("", "-export")]
    run_with_peft("parity.expert_files", "read", *folders)
    return root


def assert_export_holds(folder, expected):
    assert "quantization_config" not in json.loads((folder / "config.json").read_text())
    found = load_file(folder / "as-read.safetensors")
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        np.testing.assert_allclose(found[name], tensor, rtol=0, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("name", ["stacked", "fp8"])
def test_an_untrained_export_is_its_source(exported, name):
    expected = load_file(exported / name / "as-read.safetensors")
    assert_export_holds(exported / f"{name}-export", expected)


def test_adapters_merge_into_stacked_mxfp4_experts(exported):
    expected = load_file(exported / "mxfp4/as-read.safetensors")
    adapters = load_file(exported / "mxfp4-run/model.safetensors")
    experts = "model.layers.0.mlp.experts"
    stacks = {
        "up_proj": expected[f"{experts}.gate_up_proj"][..., 1::2],
        "down_proj": expected[f"{experts}.down_proj"],
    }
    for part, stack in stacks.items():
        for index, matrix in enumerate(stack):
            a, b = (adapters[f"{experts}.{index}.{part}.lora_{x}.weight"] for x in "AB")
            assert abs(b).max() > 0.01
            matrix += ALPHA / RANK * (b @ a).T
    assert_export_holds(exported / "mxfp4-export", expected)

    words = ["export", exported / "mxfp4-run", "--adapter", "-o", exported / "adapter"]
    assert "leave out --adapter" in execute(GPTC, *words, status=2).stderr
