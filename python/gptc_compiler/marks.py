"""Shows where each of a conversation's texts ends once it is rendered, whatever the texts hold.

The conversation is rendered a second time, with a mark in each text. Without the marks, the two
renderings must be equal.
"""

import re
from dataclasses import dataclass
from typing import Any

from gptc_compiler.errors import InputError
from gptc_compiler.forms import Conversation, Message
from gptc_compiler.template import ANOTHER, Template

REASONING = ("reasoning_content", "reasoning", "thinking")
# The kinds of mark.
CONTENT, THOUGHT, ARGUMENT = "C", "T", "A"


def ending_with(mark: str, value: Any) -> Any:
    """Marks every string that has text. A template may trim the space that follows the mark."""
    if isinstance(value, dict):
        return {key: ending_with(mark, each) for key, each in value.items()}
    if isinstance(value, list):
        return [ending_with(mark, each) for each in value]
    if isinstance(value, str) and (text := value.rstrip()):
        return text + mark + value[len(text) :]
    return value


def marked(message: Message, label: str, share: float) -> Message:
    """`label` formats a kind as a mark. In a prompt, the mark follows that share of the text."""
    content = message["content"]
    if message["role"] != "assistant":
        if message["role"] == "system" and not content.strip():
            return message
        text = content.strip()
        at = (content.index(text) if text else len(content)) + int(len(text) * share)
        return message | {"content": content[:at] + label.format(CONTENT) + content[at:]}

    thought, closing, reply = content.rpartition("</think>")
    if thought.strip() != "<think>":
        thought = ending_with(label.format(THOUGHT), thought)
    result = message | {"content": thought + closing + ending_with(label.format(CONTENT), reply)}
    for key in message.keys() & REASONING:
        result[key] = ending_with(label.format(THOUGHT), message[key])
    if "tool_calls" in message:
        result["tool_calls"] = [
            call | {"function": marked_function(call["function"], label.format(ARGUMENT))}
            for call in message["tool_calls"]
        ]
    return result


def marked_function(function: dict[str, Any], mark: str) -> dict[str, Any]:
    return function | {"arguments": ending_with(mark, function["arguments"])}


@dataclass
class Rendering:
    conversation: Conversation
    text: str
    messages: list[Message]
    """With their marks."""
    stem: str
    """What each mark starts with, which the text does not hold."""
    marks: list[dict[str, int]]
    """For each message, the last place in `text` of each kind of mark that is there."""

    def lost(self, index: int, kind: str) -> bool:
        """Whether the template dropped a text of that kind from the message."""
        mark = f"{self.stem}{index}{kind}"
        return kind not in self.marks[index] and mark in str(self.messages[index])


def render_with_marks(template: Template, conversation: Conversation) -> Rendering:
    """Raises `InputError` if the template leaves a message out."""
    text = template.render(conversation.messages, conversation)
    # Plain letters pass through JSON and Python's quoting unchanged.
    stem = "Qmark"
    while stem in text:
        stem += "x"
    # A template may look at how a prompt starts or ends, and then its mark must move.
    for share in (1, 0.5, 0):
        messages = [
            marked(message, f"{stem}{index}{{}}", share)
            for index, message in enumerate(conversation.messages)
        ]
        pieces = re.split(rf"{stem}(\d+)([A-Z])", template.render(messages, conversation))
        if "".join(pieces[::3]) == text:
            break
    else:
        raise InputError(
            f"the chat template rewrites the messages, so the answers cannot be found; {ANOTHER}"
        )

    rendering = Rendering(conversation, text, messages, stem, [{} for _ in messages])
    place = 0
    for before, number, kind in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        place += len(before)
        rendering.marks[int(number)][kind] = place
    for index, message in enumerate(messages):
        if "tool_calls" not in message and rendering.lost(index, CONTENT):
            raise InputError(
                f"message {index + 1}: the chat template leaves out this {message['role']} "
                f"message; {ANOTHER}"
            )
    return rendering
