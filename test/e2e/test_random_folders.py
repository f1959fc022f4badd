"""On seeded random folders, gptc has transformers' ids and loss, and so have its exports."""

import json
import os
import shutil

import pytest

from driver import GPTC, execute, read_tokens, run_with_pytorch, use_folders
from folders import read_json

pytestmark = [pytest.mark.pytorch, pytest.mark.transformers4]

MODELS = int(os.environ.get("GPTC_RANDOM_FOLDERS", 7))
TOKENIZERS, SEQUENCE = 10 * MODELS, 16


def train(gptc, folder, text):
    config = {
        "model": {"from": str(folder)},
        "data": {"train": str(text), "validation": str(text)},
        "train": {"seq_len": SEQUENCE, "global_batch": 1, "steps": 2},
        "optimizer": {"lr": 1e-2},
        "eval": {"batches": 1},
    }
    (folder.parent / "train.json").write_text(json.dumps(config))
    return gptc.train(folder.parent / "train.json")


def tokenize(folder, text, old, new):
    """gptc's ids, or None if it refuses, which it may only where the files disagree."""
    tokens = folder.parent / "tokens.bin"
    done = execute(GPTC, "tokenize", text, "--tokenizer", folder, "-o", tokens, status=None)
    if done.returncode == 0:
        assert read_tokens(tokens) in (old["ids"], new["ids"]), folder
        return read_tokens(tokens)
    assert "transformers 4 and 5 differ" in done.stderr, folder
    # For these families, transformers 5 passes over the class that would heed `add_prefix_space`.
    overruled = read_json(folder / "config.json")["model_type"] in ("mistral", "mixtral")
    assert old["ids"] != new["ids"] or (overruled and "add_prefix_space" in done.stderr), folder
    return None


def test_folders_and_their_exports(gptc, tmp_path):
    run_with_pytorch("parity.random_folders", "make", tmp_path, MODELS, TOKENIZERS)
    text = tmp_path / "text.txt"
    models = [tmp_path / f"model-{seed}" for seed in range(MODELS)]
    folders = models + [tmp_path / f"tokenizer-{seed}" for seed in range(TOKENIZERS)]
    # transformers 4 cannot read all the ways in which 5 saves a model.
    sources = zip(use_folders(4, text, 0, folders), use_folders(5, text, SEQUENCE, folders))

    exports, runs = {}, {}
    for folder, (old, new) in zip(folders, sources):
        ids = tokenize(folder, text, old, new)
        if ids is None:
            continue
        family = read_json(folder / "config.json")["model_type"]
        exported, roles = tmp_path / f"{folder.name}-out", (old["special"], new["special"])
        # transformers 5 gives a qwen2 model its own class of tokenizer, whatever an export names.
        wanted = {4: ids, 5: new["ids"] if family == "qwen2" else ids}
        if folder in models:
            run = runs[family] = train(gptc, folder, text)
            if ids == new["ids"]:
                assert run.validation_losses[0] == pytest.approx(new["loss"], abs=1e-5), folder
            execute(GPTC, "export", run.folder, "-o", exported)
            exports[exported] = (wanted, roles, run.validation_losses[2])
            assert (exported / "LICENSE").read_text() == (folder / "LICENSE").read_text()
            assert read_json(exported / "config.json")["release_label"]["by"] == "its publisher"
        elif family in runs:
            execute(GPTC, "export", runs[family].folder, "-o", exported, "--tokenizer", folder)
            (exported / "model.safetensors").unlink()
            exports[exported] = (wanted, roles, None)
    assert len(exports) > 0.7 * len(folders)

    for version in (4, 5):
        for folder, found in zip(exports, use_folders(version, text, SEQUENCE, exports)):
            wanted, roles, loss = exports[folder]
            assert found["ids"] == wanted[version], (version, folder)
            assert found["special"] in roles, (version, folder)
            if loss is not None and found["ids"] == wanted[4]:
                assert found["loss"] == pytest.approx(loss, abs=1e-5), (version, folder)
                assert {2, found["end"] or 2} <= set(found["stops"]), (version, folder)


def test_a_large_vocabulary_draws_no_advice_to_change_its_ids(gptc, pretrained, tmp_path):
    tokenizer = read_json(pretrained / "tokenizer.json")
    tokenizer["model"]["vocab"] |= {f"word{id}": id for id in range(48, 100_100)}
    (pretrained / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"model.vocab_size": 100_100, "train.steps": 0, "eval.batches": 0}
    run = gptc.train(tmp_path / "train.json", settings | {"debug.gradients": None})
    execute(GPTC, "export", run.folder, "-o", tmp_path / "out")
    # The same without a version shows that transformers would give the advice.
    bare = shutil.copytree(tmp_path / "out", tmp_path / "bare")
    keys = read_json(bare / "config.json")
    del keys["transformers_version"]
    (bare / "config.json").write_text(json.dumps(keys))
    for version in (4, 5):
        results = use_folders(version, tmp_path / "words.txt", 0, [tmp_path / "out", bare])
        assert ["fix_mistral_regex" in str(each["warnings"]) for each in results] == [False, True]
