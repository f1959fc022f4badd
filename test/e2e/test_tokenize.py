"""`gptc tokenize` gives the ids of the tokenizers library, and treats its files with care."""

import gzip
import json
import os
import pty
import random
import resource
import signal
import subprocess
import time
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from driver import GPTC, HERE, execute, read_tokens
from hub import download

FORTUNES = Path("/usr/share/games/fortunes")
ODD = [
    "",
    " ",
    "He's sure they'LL go; I'M not, 'twas it'ſ 12345 or 3.14159e-10 (x²+½=Ⅷ, ٣٤٥).",  # noqa: RUF001
    "Привет, мир! Γειά σου. שלום עולם مرحبا بالعالم नमस्ते दुनिया ज़्यादा สวัสดี",  # noqa: RUF001
    "你好，世界。こんにちは、カタカナー。안녕 \u1112\u1161\u11ab \uac00\u11a7",  # noqa: RUF001
    "👩‍👩‍👧‍👦 🇫🇷 👍🏽 ❤️ 1️⃣😀😀",
    "a  b   c\t\td \n e\r\n\r\nf\x0b\x0c\x1c\x1f\x85g\xa0\xa0h\u180e\u180e i\u2028\u3000 \ufeff ",
    "cafe\u0301 caf\xe9 \u212b \u0958. q\u0307\u0323 =\u0338 \u037e",
    # Characters of Unicode 10 to 15.
    "\U00031350's \U0001e030's  \U0001d2c0's a\u1df6\u0323 \U00011935\U00011930",
    "<|endoftext|> a<|endoftext|>\n<|im_start|>user<|im_end|><|endoftext <s></s><tool_call>",
    "a \t<mask> <|user|> \n b word, sword words _word word\u0301 most of the  time",
    "|||PHONE_NUMBER|||        x \x01\x04\x06\x13\x14\x16\x1d\x7f\U000e0001\U0010ffff",
    "▁a▁▁b ▁ c▁<|user|>▁ <0x0A><unk>",
    "a" * 300 + " " * 300 + "\n" * 50 + "9" * 50 + "!?" * 100,
]


def random_documents(count):
    """Fragments of ODD among characters of Unicode 3.2, on which every library's tables agree."""
    known = unicodedata.ucd_3_2_0
    points = [x for x in map(chr, range(1, 0x20000)) if known.category(x) not in ("Cn", "Cs", "Co")]
    draw, odd = random.Random(5), "".join(ODD[:-1])

    def fragment():
        start = draw.randrange(len(odd))
        return draw.choice(
            [odd[start : start + draw.randint(1, 14)], draw.choice(points), draw.choice(" \n'a1.")]
        )

    return ["".join(fragment() for _ in range(draw.randint(1, 40))) for _ in range(count)]


def write_lines(path, documents):
    """Half of the lines spell their characters as escapes."""
    lines = [json.dumps({"text": x}, ensure_ascii=i % 2 == 0) for i, x in enumerate(documents)]
    path.write_bytes("\n".join(lines).encode())
    return path


def peer(*words):
    return execute(os.environ["GPTC_TORCH_PYTHON"], HERE / "tokenizers_peer.py", *words).stdout


@pytest.fixture
def tokenize(tmp_path):
    def run(tokenizer, *words):
        execute(GPTC, "tokenize", *words, "--tokenizer", tokenizer, "-o", tmp_path / "out.bin")
        return read_tokens(tmp_path / "out.bin")

    return run


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """Short documents, and a long plain text that is read in several chunks."""
    folder = tmp_path_factory.mktemp("texts")
    english = b"".join(path.read_bytes() for path in sorted(FORTUNES.glob("*.u8"))).decode()
    assert len(english) > 1e6, "install Debian's fortunes"
    documents = ODD + random_documents(2000)
    write_lines(folder / "short.jsonl", documents)
    long = english[:600_000] + "".join(documents)
    (folder / "long.txt").write_bytes(long.encode())
    write_lines(folder / "long.jsonl", [long])
    (folder / "training.txt").write_bytes((long[:50_000] + long[-50_000:]).encode())
    peer("train", folder / "training.txt", folder)
    return folder


def assert_same_ids(tokenize, texts, reference, end, *tokenizers):
    answers = peer("encode", reference, texts / "short.jsonl", texts / "long.jsonl")
    short, (long,) = map(json.loads, answers.splitlines())
    ended = [token for ids in short for token in (ids if ids[-1:] == [end] else (*ids, end))]
    for tokenizer in tokenizers:
        np.testing.assert_array_equal(tokenize(tokenizer, texts / "short.jsonl"), ended)
        np.testing.assert_array_equal(tokenize(tokenizer, texts / "long.txt", "--threads", 3), long)
    return [*short, long]


@pytest.mark.pytorch
def test_gpt2_from_either_format(tokenize, texts):
    folder = download("openai-community/gpt2", ["tokenizer.json", "vocab.json", "merges.txt"])
    assert_same_ids(
        tokenize, texts, folder / "tokenizer.json", 50256, folder, folder / "vocab.json"
    )


@pytest.mark.pytorch
def test_smollm2(tokenize, texts):
    names = ["tokenizer.json", "tokenizer_config.json"]
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct", names)
    assert_same_ids(tokenize, texts, folder / "tokenizer.json", 2, folder)


@pytest.mark.pytorch
@pytest.mark.parametrize(
    "pipeline", ["llama3", "qwen", "olmo2", "qwen3_5", "o200k", "deepseek", "flags", "foreign"]
)
def test_trained_pipeline(tokenize, texts, pipeline):
    file = texts / f"{pipeline}.json"
    assert_same_ids(tokenize, texts, file, 1, file)


@pytest.mark.pytorch
@pytest.mark.parametrize("pipeline", ["prepend", "always", "first", "gemma", "unfused", "dropping"])
def test_sentencepiece_ids_and_text(tokenize, texts, pipeline, tmp_path):
    file, draw = texts / f"{pipeline}.json", random.Random(6)
    rows = assert_same_ids(tokenize, texts, file, 1, file)
    # A model may generate anything, and a text without its first token may start with a space.
    used = [token for row in rows[:-1] for token in row]
    rows += [row[1:] for row in rows] + [draw.choices(used, k=8) for _ in range(2000)]
    (tmp_path / "ids").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    with (tmp_path / "ids").open() as ids:
        ours = subprocess.check_output([GPTC.with_name("gptc-decode"), file], stdin=ids)
    theirs = json.loads(peer("decode", file, tmp_path / "ids"))
    assert [json.loads(line) for line in ours.splitlines()] == theirs


def test_an_alphabet_is_kept_for_more_texts(tokenize, tmp_path):
    (tmp_path / "a é.txt").write_bytes("\ufeffcé\r\na".encode())
    (tmp_path / "b.txt").write_text("ac")
    assert tokenize("char", tmp_path / "a é.txt") == [3, 4, 1, 0, 2]
    alphabet = tmp_path / "out.vocabulary.json"
    assert (
        tokenize(alphabet, tmp_path / "b.txt", tmp_path / "b.txt", "--append-eos") == [2, 3, 0] * 2
    )
    tokenize("byte", tmp_path / "b.txt")
    assert not alphabet.exists()


def piped(output, *options, **keywords):
    command = [GPTC, "tokenize", "-", "--tokenizer", "byte", "-o", output, *options]
    return subprocess.Popen(command, stdin=subprocess.PIPE, **keywords)


def test_json_lines_from_a_pipe(tmp_path):
    for options, status in (([], 2), (["--field", "body"], 0)):
        process = piped(tmp_path / "out.bin", *options)
        process.communicate(b'{"body": "a"}\n{"body": "bc"}\n')
        assert process.returncode == status
    assert bytes(read_tokens(tmp_path / "out.bin")) == b"a\nbc\n"


def test_a_terminal_gets_a_bar_which_is_erased(tmp_path):
    ours, theirs = pty.openpty()
    process = piped(tmp_path / "out.bin", stderr=theirs, env={**os.environ, "TERM": "xterm"})
    process.stdin.write(b"a" * 200_000)  # More than a pipe holds, so gptc has begun.
    time.sleep(0.6)
    process.communicate(b"a" * 200_000)
    os.set_blocking(ours, False)
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert shown.startswith(b"\r\x1b[Ktokenizing ")
    assert shown.endswith(b"\r\x1b[K")


def test_a_kill_or_a_full_disk_keeps_the_old_output(tmp_path):
    output = tmp_path / "out.bin"
    output.write_bytes(b"old")
    process = piped(output, "--force", "--threads", "1")
    process.stdin.write(b"a" * 2_000_000)
    process.kill()
    process.communicate()
    assert output.read_bytes() == b"old"

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    process = piped(output, "--force", stderr=subprocess.PIPE, preexec_fn=limit_files)
    _, message = process.communicate(b"a" * 2_000_000)
    assert (process.returncode, output.read_bytes()) == (1, b"old")
    assert b"cannot write" in message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.txt --tokenizer byte -o a.txt", "overwrite an input"),
        ("a.txt --tokenizer byte -o link.bin", "overwrite an input"),
        ("a.txt --tokenizer byte -o packed.txt", "other than gptc's tokens"),
        ("a.txt --tokenizer byte -o none/out.bin", "no folder"),
        ("a.txt --tokenizer byte", "-o is required"),
        ("a.txt -o out.bin", "--tokenizer is required"),
        ("a.txt --tokenizer gpt2 -o out.bin", "no such file or folder"),
        ("a.txt --tokenizer . -o out.bin", "holds no tokenizer"),
        ("a.txt --tokenizer byte -o out.bin --threads 0", "--threads"),
        ("a.txt none.txt --tokenizer byte -o out.bin", "none.txt"),
        ("a.txt packed.txt --tokenizer byte -o out.bin", "gzip"),
        ("- --tokenizer char -o out.bin", "only once"),
        ("- --tokenizer byte -o out.bin", "empty"),
    ],
)
def test_refusals_change_no_file(tmp_path, words, cause):
    (tmp_path / "a.txt").write_text("abc")
    (tmp_path / "packed.txt").write_bytes(gzip.compress(b"abc"))
    (tmp_path / "link.bin").symlink_to("a.txt")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in execute(GPTC, "tokenize", *words.split(), status=2, cwd=tmp_path).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
