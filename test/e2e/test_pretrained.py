"""Published models, from their download to their export, beside transformers."""

import json
import shutil

import numpy as np
import pytest

from driver import GPTC, ROOT, execute, use_folders, use_with_transformers
from hub import download

PROMPT, TOKENS, SEQUENCE, BATCH = "The licence of this work is", 12, 64, 2


@pytest.mark.pytorch
@pytest.mark.transformers4
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_fine_tuning(gptc, tmp_path, name):
    model = download(
        name,
        ["config.json", "model.safetensors", "token*.json", "special*.json", "generation*.json"],
    )
    # Legal prose repeats itself, so a few steps help with the part that is held out.
    licence = (ROOT / "LICENSE").read_text()
    (tmp_path / "train.txt").write_text(licence[:9000])
    (tmp_path / "held-out.txt").write_text(licence[9000:10500])
    config = {
        "model": {"from": str(model)},
        "data": {"train": "train.txt", "validation": "held-out.txt", "order": "sequential"},
        "train": {"seq_len": SEQUENCE, "global_batch": BATCH, "steps": 4},
        "optimizer": {"lr": 5e-5},
        "eval": {"every": 0},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    run = gptc.train(tmp_path / "config.json", {"debug.gradients": None})
    exported = tmp_path / "exported"
    execute(GPTC, "export", run.folder, "-o", exported)

    held_out = tmp_path / "held-out.txt"
    results = use_with_transformers([model, exported], held_out, [SEQUENCE] * 2, PROMPT, TOKENS)
    before, after = run.validation_losses[0], run.validation_losses[4]
    assert [before, after] == pytest.approx([np.mean(x["losses"]) for x in results], abs=1e-4)
    assert after < before - 0.05
    assert results[1]["same_ids"]
    (older,) = use_folders(4, held_out, SEQUENCE, [exported])
    assert older["loss"] == pytest.approx(results[1]["losses"][0], abs=1e-4)
    for source, result in zip((model, run.folder), results):
        options = ["--prompt", PROMPT, "--tokens", TOKENS, "--temperature", 0]
        assert execute(GPTC, "sample", source, *options).stdout == result["greedy"] + "\n"
    for folder in (run.folder, exported):
        shutil.rmtree(folder)  # They take gigabytes.
