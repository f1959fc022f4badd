"""The `chat` command: a conversation at the terminal with a compiled model.

The model is a child process. It prints `ready`, and then answers each line of ids that it reads
with one id on each line, followed by the line `end` or `length`.
"""

import contextlib
import importlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, Any

from gptc_compiler.errors import InputError, note
from gptc_compiler.forms import Conversation, Message
from gptc_compiler.spell import pieces, whole_runs
from gptc_compiler.template import QUESTION, Template
from gptc_compiler.tokenizer import load_tokenizer


def turns() -> Iterator[str]:
    interactive = sys.stdin.isatty()
    if interactive:
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")  # This gives `input` editing and history.
    # The prompt goes to stderr when stdout is kept for the answers.
    prompt = "> " if interactive and sys.stdout.isatty() else ""
    try:
        while True:
            if interactive and not prompt:
                print("> ", end="", file=sys.stderr, flush=True)
            if (line := input(prompt)).strip():
                yield line
    except (EOFError, KeyboardInterrupt):
        if interactive:
            print(file=sys.stderr)


def fit(template: Template, messages: list[Message], context: int) -> list[int]:
    """Returns the prompt's ids, after removing the oldest turns that leave no room to answer."""
    first = int(messages[0]["role"] == "system")
    # An answer needs room too, though the newest turn may take all but one token.
    for start in range(first, len(messages), 2):
        kept = messages[:first] + messages[start:]
        text = template.render(kept, Conversation(kept), prompt=True)
        ids: list[int] = template.tokenizer.encode(text, add_special_tokens=False)
        if len(ids) <= context - min(context // 4, 256):
            break
    if len(ids) >= context:
        raise InputError(f"the prompt has {len(ids)} tokens, and the context holds {context}")
    if dropped := (start - first) // 2:
        turns = "turn" if dropped == 1 else f"{dropped} turns"
        note(f"dropped the oldest {turns} to stay within the context of {context} tokens")
        messages[:] = kept
    return ids


def answer(
    template: Template, prompt: list[int], requests: IO[str], replies: IO[str]
) -> str | None:
    """Prints the answer as it comes. Returns nothing if the model has stopped running."""
    ending = ""

    def ids() -> Iterator[int]:
        nonlocal ending
        while (ending := replies.readline().strip()).isdigit():
            yield int(ending)

    # Ctrl-C also reaches the model, which then ends its answer.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    print(*prompt, file=requests, flush=True)
    text = ""
    for piece in pieces(template.tokenizer, whole_runs(template.tokenizer, ids()), special=False):
        print(piece, end="", flush=True)
        text += piece
    print(flush=True)
    signal.signal(signal.SIGINT, handler)
    if ending == "length":
        note("the answer was cut off, as it reached the limit on its tokens or the context's end")
    return text if ending in ("end", "length") else None


def converse(
    template: Template, messages: list[Message], context: int, requests: IO[str], replies: IO[str]
) -> None:
    for line in turns():
        messages.append({"role": "user", "content": line})
        try:
            prompt = fit(template, messages, context)
        except InputError as error:
            if not sys.stdin.isatty():
                raise
            print(f"error: {error}", file=sys.stderr)
            messages.pop()
            continue
        if (text := answer(template, prompt, requests, replies)) is None:
            return
        messages.append({"role": "assistant", "content": text})


def chat(
    model: str, context: int, command: list[str], system: str | None = None, **source: Any
) -> int:
    """Returns the exit status. `source` has the other arguments of `load_tokenizer`."""
    tokenizer = load_tokenizer(model, **source)
    if not tokenizer.chat_template:
        raise InputError(f"{model}: the model has no chat template; use `gptc sample` instead")
    template = Template(tokenizer)
    messages = [] if system is None else [{"role": "system", "content": system}]
    # A template that refuses a system message should do so before the model is loaded.
    template.render([*messages, QUESTION], Conversation([]), prompt=True)
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace", newline=None)  # type: ignore[union-attr]
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    pipe = subprocess.PIPE
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, close_fds=False, text=True)
    assert child.stdin
    assert child.stdout
    with contextlib.suppress(BrokenPipeError), child:
        if child.stdout.readline() == "ready\n":
            converse(template, messages, context, child.stdin, child.stdout)
    # If the answers' reader has left, Python would complain as it exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    status = child.wait()
    return status if status >= 0 else 128 - status
