"""Turns each usual form of a preference record into its two answers, each after the prompt."""

from typing import Any

from gptc_compiler import forms
from gptc_compiler.errors import InputError
from gptc_compiler.forms import Completion, Conversation
from gptc_compiler.prefixes import common_length
from gptc_compiler.records import Record

SIDES = ("chosen", "rejected")
PROMPTS = ("prompt", "question", "instruction", "input", "conversations", "messages")


def split_texts(chosen: str, rejected: str) -> tuple[str, list[str]]:
    """As in TRL, the prompt is what both start with, except a last space."""
    prompt = chosen[: common_length(chosen, rejected)].removesuffix(" ")
    return prompt, [each[len(prompt) :] for each in (chosen, rejected)]


def role_of(message: Any) -> str:
    return str(forms.message_of(message)["role"])


def split_turns(prompt: Any, answers: list[Any]) -> tuple[Any, list[Any]]:
    """Many sets repeat the prompt's turns in both answers, whether or not they also state it."""
    turns = [
        forms.turns([each] if isinstance(each, dict) else each, "assistant", side)
        for each, side in zip(answers, SIDES, strict=True)
    ]
    if not all(turns):
        raise InputError("chosen and rejected each need an answer")
    shared = common_length(turns[0][:-1], turns[1][:-1])
    if all(role_of(each[0]) == "assistant" for each in turns):
        return prompt, turns
    if shared == 0 or any(role_of(each[shared]) != "assistant" for each in turns):
        raise InputError("chosen and rejected repeat the prompt, but not with the same turns")
    repeated = turns[0][:shared]
    # The answers may repeat only the end of the prompt, as when it alone has a system turn.
    earlier = prompt[:-shared] if isinstance(prompt, list) and prompt[-shared:] == repeated else []
    return earlier + repeated, [each[shared:] for each in turns]


def stated_prompt(record: Record, field: str) -> Any:
    if field == "instruction":
        return forms.alpaca(record | {"output": ""})[:-1]
    prompt = forms.as_messages(record[field])
    # Some sets keep the chosen conversation, with its answer, in this field.
    ends_in_answer = isinstance(prompt, list) and prompt and role_of(prompt[-1]) == "assistant"
    return prompt[:-1] if field != "prompt" and ends_in_answer else prompt


def parse(record: Record) -> list[Conversation | Completion]:
    record = {name: value for name, value in record.items() if value is not None}
    if any(side not in record for side in SIDES):
        raise forms.lacks(record, "chosen and rejected")
    field = next((name for name in PROMPTS if name in record), None)
    prompt = stated_prompt(record, field) if field else None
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
