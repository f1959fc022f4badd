"""The conversation at the terminal, with a stand-in for the model."""

import os
import pty
import signal
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from helpers import run, start


@pytest.fixture
def request_for(model, tmp_path):
    def build(ending="end", status=0, **more):
        child = [Path(__file__).with_name("echo_model.py"), tmp_path / "log", ending, str(status)]
        request = {"model": model, "system": None, "context": 1000}
        return request | {"command": [sys.executable, *child]} | more

    return build


def prompts(model, tmp_path):
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    lines = (tmp_path / "log").read_text().splitlines()
    texts = (tokenizer.decode([*map(int, line.split())], False) for line in lines)
    return [text.replace("<|open|>", "").replace("<|close|>", "").split() for text in texts]


def test_piped_lines_are_turns_and_old_ones_are_dropped(request_for, model, tmp_path):
    # A message takes 5 tokens and its bytes, the system's 11, and the generation prompt 3. So the
    # prompts have 25, 44 and 56 tokens, and 16 of the 64 are kept for the answer.
    request = request_for(system="S", context=64)
    status, output, notes = run("chat", request, "é😀\r\n\nb\nc\n")
    assert (status, output) == (0, "é😀\nb\nc\n")
    assert notes == "note: dropped the oldest turn to stay within the context of 64 tokens\n"
    assert prompts(model, tmp_path)[1:] == [
        ["system", "S", "user", first, "assistant", first, "user", second, "assistant"]
        for first, second in (("é😀", "b"), ("b", "c"))
    ]


def test_a_cut_answer_is_noted_and_a_turn_that_cannot_fit_is_an_error(request_for):
    status, output, notes = run("chat", request_for("length", context=20), "a\n" + "z" * 20)
    assert (status, output) == (2, "a\n")
    assert notes.startswith("note: the answer was cut off")
    assert notes.endswith("error: the prompt has 28 tokens, and the context holds 20\n")


def test_the_models_exit_status_is_passed_on(request_for):
    assert run("chat", request_for("crash", 7), "a\nb\n") == (7, "a\n", "")


def test_a_model_with_no_template_is_not_started(request_for, base_model, tmp_path):
    request = request_for(model=base_model, command=["touch", tmp_path / "started"])
    status, output, notes = run("chat", request)
    assert (status, output) == (2, "")
    assert notes.startswith(f"error: {base_model}: the model has no chat template")
    assert not (tmp_path / "started").exists()


def test_ctrl_c_ends_an_answer_and_then_the_conversation(request_for):
    keyboard, terminal = pty.openpty()
    with start("chat", request_for("interrupt"), stdin=terminal, start_new_session=True) as chat:
        assert chat.stderr.read(2) == "> "
        os.write(keyboard, b"Hi\n")
        assert chat.stdout.read(2) == "Hi"  # The answer has not ended, so this was streamed.
        os.killpg(chat.pid, signal.SIGINT)
        assert chat.stderr.read(2) == "> "
        os.killpg(chat.pid, signal.SIGINT)
        assert chat.communicate(timeout=60) == ("\n", "\n")
    assert chat.returncode == 0
    os.close(keyboard)
    os.close(terminal)
