"""gptc replaces only what it wrote itself and nobody has edited, unless --force is given."""

import shutil

import pytest

from driver import GPTC, TEXT, evaluate, execute

COMMANDS = {
    "graph": lambda config, file: ["compile", config, "--emit", "mlir", "-o", file],
    "executable": lambda config, file: ["compile", config, "--set", "target.kind=cpu", "-o", file],
    "plan": lambda config, file: ["plan", config, "--html", file],
    "tokens": lambda config, file: ["tokenize", config, "--tokenizer", "char", "-o", file],
    "trace": lambda config, file: [*train(config), "--profile", file],
    "gradients": lambda config, file: [*train(config), "--set", f"debug.gradients={file}"],
}


def train(config):
    shutil.rmtree(config.parent / "run", ignore_errors=True)
    return ["train", config, "--set", "target.kind=cpu", "--out", config.parent / "run"]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("kind", COMMANDS)
def test_only_an_unedited_output_is_replaced(text_config, tmp_path, kind):
    file, config = tmp_path / "pytorch_model.bin", shutil.copy(text_config, tmp_path / "a.txt")

    def write(*options, status=0):
        return execute(GPTC, *COMMANDS[kind](config, file), *options, status=status).stderr

    file.write_bytes(b"the user's own")
    assert "add --force" in write(status=2)
    assert file.read_bytes() == b"the user's own"
    write("--force")
    write()
    edited = bytearray(file.read_bytes())
    edited[len(edited) * 9 // 10] ^= 1
    file.write_bytes(edited)
    assert "has been edited" in write(status=2)
    assert file.read_bytes() == edited


def test_one_kind_of_output_does_not_replace_another(text_config, tmp_path):
    execute(GPTC, *COMMANDS["plan"](text_config, tmp_path / "a"))
    refusal = execute(GPTC, *COMMANDS["graph"](text_config, tmp_path / "a"), status=2)
    assert "other than gptc's graph" in refusal.stderr


@pytest.mark.parametrize("kind", ["graph", "plan", "trace"])
def test_force_spares_the_inputs(text_config, tmp_path, kind):
    words = COMMANDS[kind](text_config, tmp_path / "input.txt")
    assert "would overwrite" in execute(GPTC, *words, "--force", status=2).stderr


def test_an_alphabet_beside_a_token_file_is_an_output_too(text_config, tmp_path):
    alphabet = tmp_path / "a.vocabulary.json"
    alphabet.write_text("the user's own")
    for tokenizer in ("char", "byte"):
        words = [
            "tokenize",
            tmp_path / "input.txt",
            "--tokenizer",
            tokenizer,
            "-o",
            tmp_path / "a.bin",
        ]
        assert "a.vocabulary.json" in execute(GPTC, *words, status=2).stderr
    assert alphabet.read_text() == "the user's own"


def test_an_emitted_folder_keeps_edits(gptc, text_config):
    folder = gptc.compile(text_config, emit="source")

    def emit(*options, status=0):
        words = ["-o", folder, "--emit", "source", *options]
        return gptc("compile", text_config, {"train.seq_len": 8}, *words, status=status).stderr

    (folder / "notes.txt").write_text("mine")
    with (folder / "gptc-files.txt").open("a") as file:
        file.write(f"{'0' * 32}  {'too long' * 40}\n")
    emit()
    with (folder / "runtime/cpu/Math.h").open("a") as file:
        file.write("// mine\n")
    before = contents(folder)
    assert "Math.h has been edited" in emit(status=2)
    assert contents(folder) == before
    emit("--force")
    assert "// mine" not in (folder / "runtime/cpu/Math.h").read_text()
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_forced_export_leaves_no_rival_file(gptc, text_config, pretrained):
    run = gptc.train(text_config)
    (pretrained / "generation_config.json").write_text("{}")
    (pretrained / "notes.txt").write_text("mine")
    assert "add --force" in execute(GPTC, "export", run.folder, "-o", pretrained, status=2).stderr
    execute(GPTC, "export", run.folder, "-o", pretrained, "--force")
    assert not (pretrained / "generation_config.json").exists()
    assert (pretrained / "notes.txt").read_text() == "mine"
    text = text_config.with_name("input.txt")
    assert evaluate(pretrained, text) == pytest.approx(evaluate(run.folder, text))
    execute(GPTC, "export", run.folder, "-o", run.folder, "--force", status=2)
    execute(GPTC, "export", run.folder, "-o", run.folder / "checkpoints", "--force", status=2)


def test_force_spares_every_input(gptc, text_config, pretrained, tmp_path):
    text = text_config.with_name("input.txt")
    before = [contents(pretrained), text.read_bytes(), text_config.read_bytes()]
    tuning = {"model.from": pretrained, "optimizer.lr": 1e-3, "data.train": tmp_path / "in*.txt"}
    config = tmp_path / "train.json"
    for file in (text, pretrained / "config.json"):
        options = ["--emit", "mlir", "-o", file, "--force"]
        assert "would overwrite" in gptc("compile", config, tuning, *options, status=2).stderr
    options = ["--out", tmp_path / "run", "--profile", text_config, "--force"]
    assert "configuration itself" in gptc("train", text_config, {}, *options, status=2).stderr
    options = ["--tokenizer", pretrained, "-o", pretrained / "tokenizer.json", "--force"]
    assert "would overwrite" in execute(GPTC, "tokenize", text, *options, status=2).stderr
    assert [contents(pretrained), text.read_bytes(), text_config.read_bytes()] == before


@pytest.mark.parametrize(
    "names", [["run.json", "plan.json", "metrics.jsonl"], [".lock"], ["source_model"]]
)
def test_another_tools_folder_is_left_alone(gptc, text_config, names):
    folder = gptc.new_folder()
    for name in names:
        (folder / name).write_text('{"tool": "another"}\n')
    before = contents(folder)
    assert "not a run's folder" in gptc("train", text_config, {}, "--out", folder, status=2).stderr
    assert contents(folder) == before


def test_a_configuration_named_as_a_runs_is_left_alone(gptc, text_config, tmp_path):
    config = text_config.rename(tmp_path / "run.json")
    assert "replace its run.json" in gptc("train", config, {}, "--out", tmp_path, status=2).stderr


def test_resuming_keeps_edited_files(gptc, text_config):
    run = gptc.train(text_config)
    edited = {name: (run.folder / name).read_bytes() for name in ("model.safetensors", "run.json")}
    edited = {
        "model.safetensors": edited["model.safetensors"][:-1] + b"!",
        "run.json": b"// mine\n" + edited["run.json"],
    }
    for name, text in edited.items():
        (run.folder / name).write_bytes(text)
    gptc("train", text_config, {"train.steps": 22}, "--out", run.folder)
    assert {name: (run.folder / name.replace(".", ".1.")).read_bytes() for name in edited} == edited


@pytest.mark.parametrize("batches", [1, 30])
def test_the_best_weights_outlast_a_change_of_the_samples(gptc, text_config, tmp_path, batches):
    """The held-out text is partly reversed, so its loss is lowest early on."""
    held_out = tmp_path / "held-out.txt"
    held_out.write_text((TEXT[:30] + TEXT[29::-1]) * 4, encoding="utf-8")
    settings = {"data.validation": held_out}
    run = gptc.train(text_config, settings)
    (best,) = run.folder.glob("checkpoints/best-*")
    before = contents(best)
    gptc(
        "train",
        text_config,
        settings | {"train.steps": 30, "eval.batches": batches},
        "--out",
        run.folder,
    )
    assert max(run.validation_losses) == 30
    assert list(run.folder.glob("checkpoints/best-*")) == [best]
    assert contents(best) == before


def test_better_weights_on_other_samples_become_the_best(gptc, text_config, tmp_path):
    """The first held-out text has a lower loss than the second ever gets."""
    run = gptc.train(text_config, {"data.validation": tmp_path / "input.txt"})
    (tmp_path / "other.txt").write_text(TEXT[::-1], encoding="utf-8")
    settings = dict.fromkeys(("data.train", "data.validation"), tmp_path / "other.txt")
    options = ["--out", run.folder, "--allow-change", "data"]
    gptc("train", text_config, settings | {"train.steps": 30}, *options)
    assert run.validation_losses[30] > run.validation_losses[20]
    assert [each.name for each in run.folder.glob("checkpoints/best-*")] == ["best-00000030"]
