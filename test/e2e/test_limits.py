"""Each stated limit is reachable, and beyond it comes a refusal. bench/growth.py has the costs."""

import json
import os
import time

import pytest

from driver import GPTC, execute, layout, read_tokens, write_tokens


def with_data(config, entries):
    """As a file, since no command line holds so many."""
    keys = json.loads(config.read_text().partition("\n")[2])
    keys["data"] = {"train": entries, "tokenizer": "byte"}
    keys["train"]["steps"] = 2
    config.write_text(json.dumps(keys))
    return config


@pytest.mark.slow
def test_the_most_weighted_entries_train_on_several_ranks(gptc, text_config, tmp_path):
    tokens = write_tokens(tmp_path / f"{'a long name ' * 15}.bin", range(200))
    entries = [{"path": tokens.name, "weight": 1 + index % 3} for index in range(4097)]
    refusal = gptc.train(with_data(text_config, entries), status=2).output
    assert "at most 4,096" in refusal
    text_config.write_text("\n" + text_config.read_text())
    run = gptc.train(with_data(text_config, entries[1:]), layout(2))
    assert "4,096 blended sources" in run.output
    gptc("train", text_config, {"train.steps": 3}, "--out", run.folder)


def test_many_texts_train(gptc, text_config, tmp_path):
    for index in range(300):
        (tmp_path / f"{index}.md").write_text(f"text {index} " * 9)
    run = gptc.train(text_config, {"data.train": tmp_path / "*.md", "data.tokenizer": "byte"})
    assert "300 files" in run.output


def test_the_caches_drop_what_was_used_least_recently(gptc, text_config, tmp_path):
    cache = tmp_path / "cache"
    env = {"GPTC_CACHE": str(cache), "GPTC_CACHE_LIMIT": "30MiB"}
    (cache / "tokens").mkdir(parents=True)
    ages = {"a" * 32: 3, "b" * 32 + ".bin": 2, "c" * 32: 1, "d" * 32 + ".1.partial": 1, "mine": 9}
    for folder in (cache, cache / "tokens"):
        for name, days in ages.items():
            (folder / name).write_bytes(os.urandom(16 << 20))
            os.utime(folder / name, (0, time.time() - days * 86400))
    gptc.train(text_config, env=env)
    for folder in (cache, cache / "tokens"):
        assert [name for name in ages if (folder / name).exists()] == ["c" * 32, "mine"]


def aliases(count, uses):
    lines = [f"#a{index + 1} = [{', '.join([f'#a{index}'] * uses)}]" for index in range(count)]
    return "\n".join(["#a0 = 1", *lines, f"module attributes {{a = #a{count}}} {{}}"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("module attributes {a = " + "[" * 20000 + "]" * 20000 + "} {}", "64 levels"),
        ("module {" * 9000, "64 levels"),
        (aliases(4000, 1), "64 levels"),
        (aliases(60, 2), "stands for more than"),
        ("#a = affine_map<(d) -> (" + "-" * 90000 + "d)>", "affine_map"),
    ],
    ids=range(5),
)
def test_a_graph_that_nests_too_deeply(gptc, text_config, tmp_path, text, words):
    (tmp_path / "a.mlir").write_text(text)
    assert words in gptc("plan", text_config, {"model.graph": tmp_path / "a.mlir"}, status=2).stderr


@pytest.mark.parametrize(
    ("tool", "text", "words"),
    [
        ("torchtitan", "a." * 50000 + "a = 1", "1,024 dots"),
        ("torchtitan", "a." * 1024 + "a = 1", "32 levels"),
        ("deepspeed", json.dumps({f"key{index}": 1 for index in range(50000)}), "4,096 settings"),
        ("nanogpt", "".join(f"name{index} = 1\n" for index in range(50000)), "4,096 variables"),
        ("nanogpt", "".join(f"name{index} = 1\n" for index in range(4000)), "3,980 more"),
    ],
    ids=range(5),
)
def test_another_trainers_file_that_is_too_large(tmp_path, tool, text, words):
    (tmp_path / "file").write_text(text)
    assert words in execute(GPTC, "import", tool, tmp_path / "file", status=2).stderr


def test_a_model_far_too_large_is_refused_without_a_search(gptc, text_config):
    refusal = gptc("plan", text_config, {"model.n_embd": 1 << 20}, status=2)
    assert "parameters alone" in refusal.stderr


def test_json_lines_as_python_writes_them(tmp_path):
    odd = {"score": float("nan"), "range": [float("-inf"), float("inf")], "cut": "\ud83d"}
    (tmp_path / "a.jsonl").write_text(json.dumps(odd | {"text": 'NaN "Infinity" 😀'}) + "\n")
    words = [
        GPTC,
        "tokenize",
        tmp_path / "a.jsonl",
        "--tokenizer",
        "byte",
        "-o",
        tmp_path / "a.bin",
    ]
    execute(*words)
    assert bytes(read_tokens(tmp_path / "a.bin")).decode() == 'NaN "Infinity" 😀\n'
    for field in ("score", "cut"):
        execute(*words, "--field", field, status=2)
