"""Turns each usual form of a preference record into its two answers, each after the prompt."""

import os
from typing import Any

from gptc_compiler import forms
from gptc_compiler.endings import common_length
from gptc_compiler.errors import InputError
from gptc_compiler.forms import Completion, Conversation
from gptc_compiler.records import Record

SIDES = ("chosen", "rejected")
PROMPTS = ("prompt", "question", "instruction", "conversations")


def split_texts(chosen: str, rejected: str) -> tuple[str, list[str]]:
    """As in TRL, the prompt is what both start with, except a last space."""
    prompt = os.path.commonprefix([chosen, rejected]).removesuffix(" ")  # noqa: RUF071
    return prompt, [each[len(prompt) :] for each in (chosen, rejected)]


def split_turns(prompt: Any, answers: list[Any]) -> tuple[Any, list[Any]]:
    """Many sets repeat the prompt's turns in both answers, whether or not they also state it."""
    turns = [
        forms.turns([each] if isinstance(each, dict) else each, "assistant", side)
        for each, side in zip(answers, SIDES, strict=True)
    ]
    if not all(turns):
        raise InputError("chosen and rejected each need an answer")
    shared = common_length(turns[0][:-1], turns[1][:-1])
    repeats = shared > 0 and forms.message_of(turns[0][0])["role"] != "assistant"
    return (turns[0][:shared], [each[shared:] for each in turns]) if repeats else (prompt, turns)


def parse(record: Record) -> list[Conversation | Completion]:
    record = {name: value for name, value in record.items() if value is not None}
    if any(side not in record for side in SIDES):
        raise forms.lacks(record, "chosen and rejected")
    field = next((name for name in PROMPTS if name in record), None)
    prompt = forms.as_messages(record[field]) if field else None
    if field == "instruction" and record.get("input"):
        prompt = f"{prompt}\n{record['input']}"
    answers = [forms.as_messages(record[side]) for side in SIDES]
    if not all(isinstance(each, str) for each in answers):
        prompt, answers = split_turns(prompt, answers)
    elif prompt is None:
        prompt, answers = split_texts(*answers)
    elif field != "prompt" or record.get("system"):  # Only TRL's plain form takes no template.
        prompt = forms.turns(prompt, "user", str(field))
    if not prompt:
        raise InputError("the pair has no prompt, and chosen and rejected do not start alike")
    if isinstance(prompt, str) and all(isinstance(each, str) for each in answers):
        return [Completion(prompt, answer) for answer in answers]
    common = {name: record.get(name) for name in ("system", "tools", "chat_template_kwargs")}
    return [forms.parse(common | {"prompt": prompt, "completion": each}) for each in answers]
