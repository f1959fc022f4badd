"""Turns each usual form of a record into the messages that a chat template takes."""

import contextlib
import json
from dataclasses import dataclass, field
from typing import Any

from gptc_compiler.errors import InputError
from gptc_compiler.records import Record

Message = dict[str, Any]

ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "function_call": "assistant",
    "observation": "tool",
    "function": "tool",
    "ipython": "tool",
}
SWITCHES = ("weight", "train", "training", "loss")
KINDS: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
FIELDS = "messages, conversations, prompt and completion, or instruction and output"


@dataclass
class Conversation:
    messages: list[Message]
    answers: list[int] = field(default_factory=list)
    """Which of the messages to train on."""
    tools: list[Any] | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    """What else the template is given."""


@dataclass
class Completion:
    prompt: str
    completion: str


def form_of(record: Record) -> str | None:
    """The field that shows the record to be a conversation."""
    for names in (
        ("messages",),
        ("conversations",),
        ("completion", "prompt"),
        ("output", "instruction"),
    ):
        if all(record.get(name) is not None for name in names):
            return names[0]
    return None


def refuse_preferences(record: Record) -> None:
    if "chosen" in record and "rejected" in record:
        raise InputError(
            "this is a preference record, with chosen and rejected, among conversations; to train "
            "on such pairs, set data.format to preference"
        )


def lacks(record: Record, wanted: str) -> InputError:
    names = ", ".join(f"'{name}'" for name, value in record.items() if value is not None)
    capitals = any(name != name.lower() and name.lower() in wanted for name in record)
    hint = "; capitals count, so write the names in lower case" * capitals
    return InputError(f"expected {wanted}, but the record has {names or 'no fields'}{hint}")


def expect(value: Any, kind: type, name: str) -> Any:
    """Lists and objects may be written as JSON in a string, as they must be in a table's cell."""
    wanted = KINDS[kind]
    if kind is not str and isinstance(value, str):
        try:
            value = json.loads(value)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name} must be {wanted}, but is a string that is not JSON ({error.msg.lower()})"
            ) from error
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, but is {json.dumps(value, default=str)[:40]}")
    return value


def text_of(content: Any) -> str:
    if not isinstance(content, list):
        return str(expect(content, str, "content"))
    for part in content:
        kind = part.get("type", "text") if isinstance(part, dict) else "text"
        if kind not in ("text", "input_text", "output_text"):
            raise InputError(f"content has a part of type '{kind}', and only text can be trained")
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "".join(expect(part, str, "a part's text") for part in parts)


def tool_call(call: Any) -> dict[str, Any]:
    call = expect(call, dict, "a tool call")
    if "function" not in call:
        call = {key: call[key] for key in call.keys() & {"id"}} | {"function": call}
    function = expect(call["function"], dict, "a tool call's function")
    name = expect(function.get("name"), str, "a tool call's name")
    arguments = expect(function.get("arguments") or {}, dict, "a tool call's arguments")
    return {
        "type": "function",
        **call,
        "function": {**function, "name": name, "arguments": arguments},
    }


def message_of(given: Any) -> Message:
    message = {key: value for key, value in expect(given, dict, "it").items() if value is not None}
    role = message.pop("role" if "role" in message else "from", None)
    content = message.pop("content" if "content" in message else "value", None)
    if role is None:
        raise lacks(given, "role and content, or from and value")
    if not isinstance(role, str) or role not in ROLES:
        raise InputError(f"unknown role '{role}'; the roles are {', '.join(ROLES)}")

    calls = message.pop("tool_calls", None) or message.pop("function_call", None)
    if role == "function_call":
        calls, content = content, None
    if calls:
        several = isinstance(calls, list) or str(calls).lstrip().startswith("[")
        calls = expect(calls, list, "tool_calls") if several else [calls]
    if calls:
        message["tool_calls"] = [tool_call(call) for call in calls]
    elif content is None:
        raise InputError("it has no content")
    if ROLES[role] == "tool" and isinstance(content, dict):
        content = json.dumps(content, ensure_ascii=False, default=str)
    return {"role": ROLES[role], "content": text_of("" if content is None else content), **message}


def is_trained(message: Message) -> bool:
    """Tools differ in the name of this switch."""
    switches = {name: message[name] for name in SWITCHES if name in message}
    for name, value in switches.items():
        if value not in (0, 1):
            raise InputError(
                f"an answer's {name} is {value!r}; it is either trained (1) or not (0)"
            )
    return all(switches.values())


def as_messages(value: Any) -> Any:
    """Reads a string that is a list of messages in JSON, as a table's cell holds one."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with contextlib.suppress(json.JSONDecodeError):
            items = json.loads(value)
            if items and all(isinstance(each, dict) and "role" in each for each in items):
                return items
    return value


def turns(value: Any, role: str, name: str) -> list[Any]:
    return (
        [{"role": role, "content": value}] if isinstance(value, str) else expect(value, list, name)
    )


def alpaca(record: Record) -> list[Any]:
    history = expect(record.get("history") or [], list, "history")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise InputError("history must be a list of [instruction, output] pairs")
    parts = [expect(record.get(name, ""), str, name) for name in ("instruction", "input")]
    pairs = [
        *history,
        ["\n".join(filter(str.strip, parts)), expect(record["output"], str, "output")],
    ]
    messages = [
        {"role": role, "content": content}
        for pair in pairs
        for role, content in zip(("user", "assistant"), pair, strict=True)
    ]
    if all(map(str.strip, parts)):  # A template may give the input a heading of its own.
        messages[-2]["instruction"] = parts[0]
    return messages


def parse(record: Record) -> Conversation | Completion:
    record = {name: value for name, value in record.items() if value is not None}
    form = form_of(record)
    if form is None:
        refuse_preferences(record)
        raise lacks(record, FIELDS)
    if form == "completion":
        prompt, completion = as_messages(record["prompt"]), record["completion"]
        if isinstance(prompt, str) and isinstance(completion, str):
            return Completion(prompt, completion)
        completion = as_messages(completion)
        context, rest = turns(prompt, "user", "prompt"), turns(completion, "assistant", form)
    elif form == "output":
        context, rest = [], alpaca(record)
    else:
        context, rest = [], expect(record[form], list, form)

    messages = []
    for number, given in enumerate(context + rest, 1):
        try:
            messages.append(message_of(given))
        except InputError as error:
            raise InputError(f"message {number}: {error}") from error
    if not messages:
        raise InputError("the conversation has no messages")
    first = len(context)
    if record.get("system") and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": expect(record["system"], str, "system")})
        first += 1
    answers = [
        index
        for index, message in enumerate(messages)
        if index >= first and message["role"] == "assistant" and is_trained(message)
    ]
    tools = expect(record.get("tools") or [], list, "tools")
    variables = expect(record.get("chat_template_kwargs") or {}, dict, "chat_template_kwargs")
    return Conversation(
        messages, answers, [expect(t, dict, "a tool") for t in tools] or None, variables
    )
