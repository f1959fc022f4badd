"""Validation measures held-out data, from all of its sources."""

import pytest

from driver import Run, parity_config, write_tokens

CASE, SEQUENCE, BATCH = "llama-grouped", 43, 4


@pytest.fixture
def texts(tmp_path):
    folder = tmp_path / "d"
    folder.mkdir()
    for name in ("a", "b", "val"):
        (folder / f"{name}.txt").write_text(f"{name} and so on. " * 60)
    return folder


def losses(run):
    return run.column("loss"), run.validation_losses


def test_a_glob_leaves_out_the_other_sets(gptc, text_config, texts):
    def train(data, validation, status=0):
        settings = {"data.train": texts / data, "data.validation": texts / validation}
        return gptc.train(text_config, settings | {"data.tokenizer": "byte"}, status=status)

    wanted = losses(train("[ab].txt", "val.txt"))
    assert losses(train("*.txt", "val.txt")) == wanted
    assert losses(train("*.txt", "v*.txt")) == wanted
    assert losses(train("[ab].txt", "*.txt")) == wanted
    (texts / "c.txt").symlink_to("val.txt")
    assert losses(train("*.txt", "val.txt")) == wanted
    wanted = losses(train("b.txt", "[av]*.txt"))
    assert losses(train("[ab].txt", "[av]*.txt")) == wanted
    leak = {"data.train": [str(texts / "a.txt"), str(texts / "val.txt")]}
    leak["data.validation"] = texts / "val.txt"
    assert "would not be held out" in gptc.train(text_config, leak, status=2).output
    assert "all belong to 'data.validation'" in train("v*.txt", "val.txt", status=2).output


def test_a_glob_leaves_out_runs(gptc, text_config, texts):
    (texts / "a.jsonl").write_text('{"text": "a and so on."}\n' * 99)
    settings = {"data.train": texts / "**/*.jsonl", "data.tokenizer": "byte"}
    runs = [Run(texts / "first"), Run(texts / "second"), Run(texts)]
    for run in runs:
        for steps in (2, 4):
            gptc("train", text_config, settings | {"train.steps": steps}, "--out", run.folder)
        assert losses(run) == losses(runs[0])
        (texts / "first/samples.jsonl").write_text('{"text": "what the model wrote"}\n')


def test_entries_that_share_a_file_cannot_be_split(gptc, text_config, texts):
    settings = {"data.train": [str(texts / "*.txt"), str(texts / "a.txt")]}
    assert "in two entries" in gptc.train(text_config, settings, status=2).output


@pytest.mark.parametrize("form", ["list", "glob", "split"])
def test_every_file_has_its_share(gptc, tmp_path, form):
    """Each file repeats one id, so the loss is the mean of the files' own, by their shares."""
    samples = {"a.bin": 40, "b.bin": 19, "c.bin": 1}
    copies = 2 if form == "split" else 1
    files = [
        write_tokens(
            tmp_path / name, [id] * SEQUENCE * count * copies + [id] * (name == "c.bin") * copies
        )
        for id, (name, count) in enumerate(samples.items(), 1)
    ]

    def loss(settings):
        settings = {"train.steps": 0, "eval.batches": 1, "debug.gradients": None} | settings
        return gptc.train(parity_config(CASE), settings).validation_losses[0]

    own = [loss({"data.validation": file}) for file in files]
    names = [str(file) for file in files]
    found = loss(
        {"data.train": names, "data.split": "1,1"}
        if form == "split"
        else {"data.validation": names if form == "list" else tmp_path / "?.bin"}
    )
    assert found == pytest.approx((2 * own[0] + own[1] + own[2]) / BATCH, abs=1e-4)
