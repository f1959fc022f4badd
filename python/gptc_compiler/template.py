"""Renders conversations through a model's chat template, by transformers."""

import contextlib
import itertools
import json
from datetime import datetime
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import jinja2
from transformers.utils import chat_template_utils

from gptc_compiler.errors import InputError, cause_of
from gptc_compiler.forms import Conversation, Message

# Today's date would change the data between a run and its resumption. transformers has no option
# for the date that `strftime_now` gives, and does not pass functions on to a template.
chat_template_utils.datetime = SimpleNamespace(now=lambda: datetime(2025, 1, 1))

ANOTHER = "set data.chat_template to another"

# The parts of the short conversations that show how a template behaves.
WORD = "Zyzzyva"
QUESTION: Message = {"role": "user", "content": "Why?"}
ANSWER: Message = {"role": "assistant", "content": WORD}
FUNCTION = {"name": "look_up", "arguments": {"word": WORD}}
CALL: Message = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"type": "function", "id": "call00001", "function": FUNCTION}],
}
RESULT: Message = {
    "role": "tool",
    "content": "Found",
    "name": "look_up",
    "tool_call_id": "call00001",
}


def spell_calls(message: Message, blank: str | None, quoted: bool) -> Message:
    calls = message["tool_calls"]
    if quoted:
        calls = [call | {"function": quote_arguments(call["function"])} for call in calls]
    return message | {"content": message["content"] or blank, "tool_calls": calls}


def quote_arguments(function: dict[str, Any]) -> dict[str, Any]:
    return function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}


def as_parts(message: Message) -> Message:
    return message | {"content": [{"type": "text", "text": message["content"] or ""}]}


class Template:
    """Templates differ in how they want a message spelt. This gives each what it can render."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.wants_parts = False
        if not self.shows_word([QUESTION, ANSWER]):
            self.wants_parts = self.shows_word([as_parts(QUESTION), as_parts(ANSWER)])

    @cached_property
    def call_spelling(self) -> tuple[str | None, bool] | None:
        """The content beside a call when there is none, and whether arguments are a JSON string."""
        for quoted, blank in itertools.product((False, True), ("", None)):
            if self.shows_word([QUESTION, spell_calls(CALL, blank, quoted)]):
                return blank, quoted
        return None

    def shows_word(self, messages: list[Message]) -> bool:
        with contextlib.suppress(InputError):
            return WORD in self.apply(messages, Conversation(messages), prompt=False)
        return False

    def render(self, messages: list[Message], within: Conversation, *, prompt: bool = False) -> str:
        """`within` gives the tools and variables. `prompt` opens an answer after the messages."""
        if any("tool_calls" in message for message in messages):
            if not (spelling := self.call_spelling):
                raise InputError(f"the chat template leaves out tool calls; {ANOTHER}")
            messages = [spell_calls(m, *spelling) if "tool_calls" in m else m for m in messages]
        if self.wants_parts:
            messages = [as_parts(message) for message in messages]
        return self.apply(messages, within, prompt=prompt)

    def apply(self, messages: list[Message], within: Conversation, *, prompt: bool) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages,
                tools=within.tools,
                add_generation_prompt=prompt,
                tokenize=False,
                **within.variables,
            )
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"line {error.lineno} of the chat template is not valid Jinja ({cause_of(error)})"
            ) from error
        except Exception as error:  # A template is a program, and can raise anything.
            raise InputError(
                f"the chat template refuses this conversation ({cause_of(error)})"
            ) from error
        return text
