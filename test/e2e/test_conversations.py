"""Training on conversations: parity, epochs, packing, preparing ahead, and refusals."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from conversations import (
    END_OF_TURN,
    MARKED_TEMPLATE,
    TEMPLATE,
    conversation,
    make_chat_model,
    random_conversations,
    show,
    write_config,
    write_records,
)
from driver import EMULATED, GPTC, Run, assignments, evaluate, execute, layout, run_with_pytorch
from folders import read_json, update_json
from parity.compare import mismatches

RECORDS, STEPS = random_conversations(14, seed=3), 6
NO_PYTHON = {"GPTC_PYTHON": "/bin/false"}


@pytest.fixture
def config(tmp_path):
    make_chat_model(tmp_path / "model")
    write_records(tmp_path / "chat.jsonl", RECORDS)
    return write_config(tmp_path)


def count_trained(records):
    return sum(sum(record["trained"]) for record in records)


@pytest.mark.pytorch
@pytest.mark.cuda
def test_training_matches_transformers_on_each_conversation_alone(gptc, tmp_path, config):
    oracle = Run(gptc.new_folder())
    files = [tmp_path / "model", tmp_path / "chat.jsonl", oracle.folder]
    run_with_pytorch(
        "parity.conversations", *files, "--template", MARKED_TEMPLATE, "--steps", STEPS
    )
    samples = show(config)["train"]["samples"]
    assert samples == 6
    packed = {"train.global_batch": samples}
    alone = {"train.global_batch": len(RECORDS), "data.pack": False}
    for settings in (
        packed | {"train.micro_batch": 2},
        packed | {"target.kind": EMULATED},
        packed | layout(4, tensor=2, zero=3),
        packed | layout(2, zero=1) | {"target.kind": EMULATED},
        alone | layout(2, zero=2),
        alone | layout(2, tensor=2) | {"target.kind": EMULATED},
    ):
        run = gptc.train(config, {"train.steps": STEPS} | settings)
        assert run.column("targets") == oracle.column("targets")
        assert mismatches(run.result, oracle.result) == [], settings
    unmasked = gptc.train(config, packed | {"train.steps": STEPS, "data.mask_documents": False})
    assert mismatches(unmasked.result, oracle.result)


def test_an_epoch_trains_each_record_once_and_an_evaluation_scores_each_once(
    gptc, tmp_path, config
):
    records = show(config)["records"]
    settings = {"train.steps": None, "train.epochs": 1, "train.global_batch": 4, "optimizer.lr": 0}
    settings |= {"data.validation": tmp_path / "chat.jsonl", "checkpoint.every": 1}
    run = gptc.train(config, settings)
    # Six samples make a step and a half.
    assert run.column("epoch") == [pytest.approx(4 / 6), 1]
    targets, losses = run.column("targets"), run.column("loss")
    assert sum(targets) == count_trained(records)
    scored = evaluate(run.folder, tmp_path / "chat.jsonl")
    assert scored["targets"] == sum(targets)
    mean = sum(count * loss for count, loss in zip(targets, losses)) / sum(targets)
    assert [scored["loss"], run.validation_losses[0]] == pytest.approx([mean, mean], abs=1e-5)

    # The run's own configuration has its length in steps, and still ends in the same place.
    again = ["--out", run.folder, "--checkpoint", 1]
    execute(GPTC, "train", run.folder / "run.json", *again, env=NO_PYTHON)
    assert run.column("targets") == targets
    gptc("train", config, settings | {"train.epochs": 3}, "--out", run.folder)
    assert sum(run.column("targets")) == 3 * count_trained(records)


def test_unpacked_samples_are_the_records_and_a_split_keeps_them_whole(gptc, config):
    everything = show(config)["records"]
    split = show(config, {"data.split": None})
    assert [each["tokens"] for each in split["records"]] == [each["tokens"] for each in everything]
    assert [each["set"] for each in split["records"]] == ["train"] * 12 + ["validation"] * 2
    settings = {"data.pack": False, "data.order": "sequential", "train.steps": 7}
    pairs = [count_trained(everything[first : first + 2]) for first in range(0, 14, 2)]
    assert gptc.train(config, settings).column("targets") == pairs
    for record in show(config, {"data.train_on": "all"})["records"]:
        assert record["trained"] == [0] + [1] * (len(record["tokens"]) - 1)


def test_data_marks_the_answers_and_escapes_control_characters(tmp_path, config):
    write_records(tmp_path / "chat.jsonl", [conversation("a\x1b[2J<|im_end|>", "é", "b", "c")])
    shown = execute(GPTC, "data", config).stdout
    turns = "user\na\\x1b[2J<|im_end|><|im_end|>\n<|im_start|>assistant\n⟦é<|im_end|>⟧\n"
    assert turns + "<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n⟦c<|im_end|>⟧\n" in shown
    assert "5 tokens are targets" in shown


def test_ids_follow_tokenizer_json_even_if_the_class_would_not(tmp_path, config):
    """GPT2Tokenizer would ignore the rule for digits, and leave the two newlines unmerged."""
    model = tmp_path / "model"
    definition = read_json(model / "tokenizer.json")
    vocabulary, bytes_alone = definition["model"]["vocab"], definition["pre_tokenizer"]
    vocabulary["ĊĊ"] = vocabulary.pop("~")
    digits = {"type": "Digits", "individual_digits": True}
    update_json(
        model / "tokenizer.json",
        model=definition["model"] | {"merges": [["Ċ", "Ċ"]]},
        pre_tokenizer={"type": "Sequence", "pretokenizers": [digits, bytes_alone]},
    )
    update_json(model / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    write_records(tmp_path / "chat.jsonl", [conversation("a", "b\n\n1")])
    assert show(config)["records"][0]["tokens"][-4:-2] == [vocabulary["ĊĊ"], vocabulary["1"]]


def test_records_that_are_too_long(gptc, tmp_path, config):
    short, cut, lost = (
        conversation("a", "b"),
        conversation("a", "b" * 50),
        conversation("a" * 60, "b"),
    )
    write_records(tmp_path / "chat.jsonl", [short, lost, cut])
    settings = {"train.seq_len": 32}
    error = gptc("data", config, settings, status=2).stderr
    assert "2 of 3 conversations are longer than 'train.seq_len', 32; set it to 82" in error
    assert "chat.jsonl:2" in error
    assert show(config, {"train.seq_len": 82})["train"]["records"] == 3
    dropped = show(config, settings | {"data.too_long": "drop"})["train"]
    assert (dropped["records"], dropped["dropped"], dropped["truncated"]) == (1, 2, 0)
    truncated = show(config, settings | {"data.too_long": "truncate"})
    assert [len(each["tokens"]) for each in truncated["records"]] == [23, 32]
    assert (truncated["train"]["dropped"], truncated["train"]["truncated"]) == (1, 1)


def test_a_prepared_file_trains_without_python(gptc, tmp_path, config):
    template = tmp_path / "own.jinja"
    template.write_text(TEMPLATE.replace("+ m.role +", "+ m.role[0] +").replace(">assistant", ">a"))
    saved = tmp_path / "saved.jinja"
    saved.write_text(template.read_text(), "utf-8-sig", newline="\r\n")
    prepared = tmp_path / "prepared.safetensors"
    tokenize = [GPTC, "tokenize", tmp_path / "chat.jsonl", "--tokenizer", tmp_path / "model"]
    execute(*tokenize, "--chat-template", template, "-o", prepared)
    direct = gptc.train(config, {"data.chat_template": saved})
    executable, run = gptc.compile(config, {"data.train": prepared}), Run(tmp_path / "run")
    execute(executable, "--out", run.folder, env={"GPTC_CACHE": str(tmp_path / "empty")})
    assert run.column("loss") == direct.column("loss")

    # The run and its export keep the template, and stop where its turns end.
    execute(GPTC, "export", run.folder, "-o", tmp_path / "tuned")
    assert (tmp_path / "tuned/chat_template.jinja").read_text() == template.read_text()
    assert "chat_template" not in json.loads((tmp_path / "tuned/tokenizer_config.json").read_text())
    ends = json.loads((tmp_path / "tuned/generation_config.json").read_text())["eos_token_id"]
    assert ends == [256, END_OF_TURN]
    assert evaluate(run.folder, tmp_path / "chat.jsonl") == evaluate(run.folder, prepared)

    def refusal(settings):
        return gptc("data", config, {"data.train": prepared} | settings, status=2).stderr

    assert "was prepared with --train-on answers" in refusal({"data.train_on": "all"})
    (tmp_path / "other.jinja").write_text(TEMPLATE)
    assert "another template" in refusal({"data.chat_template": tmp_path / "other.jinja"})
    assert "different chat templates" in refusal({"data.validation": tmp_path / "chat.jsonl"})
    foreign = execute(GPTC, "eval", tmp_path / "model", "--data", prepared, status=2)
    assert "another chat template" in foreign.stderr
    assert "other meanings" in refusal({"data.tokenizer": "byte"})
    assert "takes only one of the two" in refusal({"data.format": "text"})
    for_text = gptc.compile(config, {"data.train": None})
    words = assignments({"data.train": prepared})
    assert (
        "compiled for text" in execute(for_text, "--out", tmp_path / "x", *words, status=2).stderr
    )
    prepared.write_bytes(prepared.read_bytes()[:-1])
    assert "truncated" in refusal({})


def test_tables_and_compressed_files_give_what_json_lines_gives(tmp_path, config):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "chat.parquet")
    assert show(config, {"data.train": tmp_path / "chat.parquet"}) == show(config)

    texts = [{"text": each["messages"][0]["content"] * 20} for each in RECORDS]
    plain = write_records(tmp_path / "texts.jsonl", texts)
    (tmp_path / "texts.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "texts.json").write_text(json.dumps(texts, indent=2))
    (tmp_path / "texts.csv").write_text("body\n" + "".join(each["text"] + "\n" for each in texts))
    expected = execute(GPTC, "data", config, "--json", f"--set=data.train={plain}", env=NO_PYTHON)
    for name, field in {"texts.jsonl.gz": None, "texts.json": None, "texts.csv": "body"}.items():
        shown = show(config, {"data.train": tmp_path / name, "data.field": field}, 3)
        assert shown == json.loads(expected.stdout)
    for name in ("texts.json", "texts.jsonl"):
        execute(
            GPTC, "tokenize", tmp_path / name, "--tokenizer=byte", "-o", tmp_path / f"{name}.bin"
        )
    assert len({file.read_bytes() for file in tmp_path.glob("*.bin")}) == 1


def test_records_with_both_a_text_and_a_conversation(gptc, tmp_path, config):
    write_records(tmp_path / "chat.jsonl", [each | {"text": "the cat " * 9} for each in RECORDS])
    assert show(config)["format"] == "chat"
    assert show(config, {"data.field": "text"})["format"] == "text"
    # A run that took them for texts goes on with texts.
    run = gptc.train(config, {"data.field": "text", "debug.gradients": None})
    gptc("train", config, {"train.steps": 3}, "--out", run.folder, env=NO_PYTHON)
    assert run.column("targets") == [320] * 3
    assert evaluate(run.folder, tmp_path / "chat.jsonl")["targets"] % 160 == 0
    plain = make_chat_model(tmp_path / "plain", template=None)
    assert show(config, {"model.from": plain})["format"] == "text"
    write_records(tmp_path / "chat.jsonl", [{"instruction": "a", "text": "the cat " * 30}])
    assert show(config)["format"] == "text"


def test_preference_records_are_conversations_only_on_request(gptc, tmp_path, config):
    write_records(
        tmp_path / "chat.jsonl", [each | {"chosen": [], "rejected": []} for each in RECORDS]
    )
    assert "each need an answer" in gptc("data", config, status=2).stderr
    assert show(config, {"data.format": "chat"})["train"]["records"] == len(RECORDS)


def test_dropped_reasoning_is_reported_from_the_cache_too(tmp_path, config):
    record = conversation("a", "b")
    record["messages"][1]["reasoning_content"] = "hm"
    write_records(tmp_path / "chat.jsonl", [record])
    for env in ({}, NO_PYTHON):
        assert "drops the reasoning of 1 answer" in execute(GPTC, "data", config, env=env).stdout


def test_refusals_name_the_file_and_the_line(gptc, tmp_path, config):
    def refusal(last, **settings):
        file = write_records(tmp_path / "chat.jsonl", RECORDS[:2])
        file.write_text(file.read_text() + "\n" + last)
        error = gptc("train", config, settings, "--out", tmp_path / "run", status=2).stderr
        assert not Path(tmp_path / "run").exists()
        assert len(error.splitlines()) == 1
        return error

    assert "chat.jsonl:4: invalid JSON" in refusal('{"messages": [')
    unknown = refusal(json.dumps({"messages": [{"role": "robot", "content": "a"}]}))
    assert "chat.jsonl:4: " in unknown
    assert "'robot'" in unknown
    assert "chat.jsonl:4: " in refusal(json.dumps(conversation("no answer")))
    assert "need a model's tokenizer" in refusal("", **{"data.tokenizer": "byte"})
    shutil.rmtree(tmp_path / "model")
    make_chat_model(tmp_path / "model", template=None)
    assert "no chat template" in refusal("")


def test_a_users_json_py_does_not_hide_the_library(tmp_path, config):
    (tmp_path / "json.py").write_text("raise SystemExit('the wrong json')")
    # Python 3.10 does not know this variable.
    old = tmp_path / "old-python"
    old.write_text(f'#!/bin/sh\nunset PYTHONSAFEPATH\nexec "{sys.executable}" "$@"\n')
    old.chmod(0o755)
    env = {"GPTC_PYTHON": str(old), "GPTC_CACHE": str(tmp_path / "cache")}
    assert "⟦" in execute(GPTC, "data", config, cwd=tmp_path, env=env).stdout
