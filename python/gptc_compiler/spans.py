"""Finds the answers in a rendered conversation.

The conversation is rendered a second time, with a mark at the end of each of its texts. Without the
marks the two must be equal, so the marks show where each text ends, whatever it holds. An answer
starts where the generation prompt that follows the message before it stops matching. It ends with
the first end-of-turn token after its own last mark.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gptc_compiler.errors import InputError
from gptc_compiler.forms import Conversation, Message
from gptc_compiler.template import ANSWER, CALL, QUESTION, RESULT, WORD, Template

REASONING = ("reasoning_content", "reasoning", "thinking")
OTHER_TEMPLATE = "set data.chat_template to one that does"
OR_ALL = "set data.chat_template to another, or data.train_on to all"
# The kinds of mark.
CONTENT, THOUGHT, ARGUMENT = "C", "T", "A"


def common_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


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
    text: str
    messages: list[Message]
    """With their marks."""
    stem: str
    """What each mark starts with, which the text does not hold."""
    marks: list[dict[str, int]]
    """For each message, the last place in `text` of each kind of mark that is there."""

    def lost(self, index: int, kind: str) -> bool:
        mark = f"{self.stem}{index}{kind}"
        return kind not in self.marks[index] and mark in str(self.messages[index])


class SpanFinder:
    def __init__(self, template: Template) -> None:
        self.template = template
        self.added: dict[str, int] = {
            token: number
            for token, number in template.tokenizer.get_added_vocab().items()
            if token.strip()
        }
        self.endings: dict[str, re.Pattern[str]] = {}
        self.dropped = Counter[str]()
        """How many answers lost their `THOUGHT`, or the `CONTENT` beside their calls."""

    def render(self, conversation: Conversation) -> Rendering:
        """Raises `InputError` if the template leaves a message out."""
        text = self.template.render(conversation.messages, conversation)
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
            pieces = re.split(rf"{stem}(\d+)([A-Z])", self.template.render(messages, conversation))
            if "".join(pieces[::3]) == text:
                break
        else:
            raise InputError(
                "the chat template rewrites this conversation's text, so its answers cannot be "
                "found; set data.chat_template to another"
            )
        rendering = Rendering(text, messages, stem, [{} for _ in messages])
        place = 0
        for before, index, kind in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
            place += len(before)
            rendering.marks[int(index)][kind] = place
        self.check_losses(rendering, conversation)
        return rendering

    def check_losses(self, rendering: Rendering, conversation: Conversation) -> None:
        for index, message in enumerate(conversation.messages):
            if "tool_calls" not in message and rendering.lost(index, CONTENT):
                raise InputError(
                    f"message {index + 1}: the chat template does not show this "
                    f"{message['role']} message; {OTHER_TEMPLATE}"
                )
            if index in conversation.answers:
                self.dropped.update(k for k in (THOUGHT, CONTENT) if rendering.lost(index, k))

    def spans(self, rendering: Rendering, conversation: Conversation) -> list[tuple[int, int]]:
        """Each answer's first character, and the one after the token that ends its turn."""
        spans: dict[int, tuple[int, int]] = {}
        prompts: dict[str, str] = {}
        for index, message in enumerate(conversation.messages[: conversation.answers[-1] + 1]):
            if message["role"] != "assistant":
                continue
            try:
                if index - 1 in spans:
                    anchor = spans[index - 1][1]
                    prompt = self.prompt_after_answer(conversation)
                else:
                    anchor, prompt = self.prompt_before(index, rendering, conversation, prompts)
                start = anchor + self.matching(
                    prompt, rendering.text[anchor : anchor + len(prompt)]
                )
                spans[index] = start, self.end_of(index, start, rendering, conversation)
            except InputError as error:
                raise InputError(f"message {index + 1}: {error}") from error
        return [spans[index] for index in conversation.answers]

    def prompt_before(
        self, index: int, rendering: Rendering, conversation: Conversation, known: dict[str, str]
    ) -> tuple[int, str]:
        """The place of the mark before an answer, and what follows it when a model is to answer."""
        if index == 0 or CONTENT not in rendering.marks[index - 1]:
            raise InputError("this answer follows no prompt; put a user message before it")
        previous, mark = rendering.messages[index - 1], f"{rendering.stem}{index - 1}{CONTENT}"
        # Rendering before each answer would take time in the square of the turns.
        key = str(previous | {"content": previous["content"].partition(mark)[2]})
        if key not in known:
            text = self.template.render(rendering.messages[:index], conversation, prompt=True)
            if mark not in text:
                raise InputError(f"the chat template hides the prompt of this answer; {OR_ALL}")
            known[key] = text.rpartition(mark)[2]
        return rendering.marks[index - 1][CONTENT], known[key]

    def prompt_after_answer(self, conversation: Conversation) -> str:
        text = self.template.render([QUESTION, ANSWER], conversation, prompt=True)
        return self.ending(conversation, calls=False).split(text.rpartition(WORD)[2], 1)[-1]

    def matching(self, prompt: str, text: str) -> int:
        """The length of the prompt's whole tokens that `text` starts with."""
        if text == prompt:
            return len(prompt)
        common = common_length(prompt, text)
        encoding = self.template.tokenizer.backend_tokenizer.encode(
            prompt, add_special_tokens=False
        )
        return max((end for _, end in encoding.offsets if end <= common), default=0)

    def end_of(
        self, index: int, start: int, rendering: Rendering, conversation: Conversation
    ) -> int:
        calls = conversation.messages[index].get("tool_calls", [])
        own = rendering.marks[index].values()
        found = self.ending(conversation, calls=bool(calls)).search(
            rendering.text, max([start, *own])
        )
        if not found:
            raise InputError(f"the chat template puts no end-of-turn token after it; {OR_ALL}")
        others = (marks.values() for other, marks in enumerate(rendering.marks) if other != index)
        if any(place < start for place in own) or any(
            start < place < found.end() for places in others for place in places
        ):
            raise InputError(f"the chat template mixes this answer with other messages; {OR_ALL}")
        span = rendering.text[start : found.end()]
        for name, count in Counter(call["function"]["name"] for call in calls).items():
            if span.count(name) < count:
                raise InputError(
                    f"the chat template does not show each call of {name}; {OTHER_TEMPLATE}"
                )
        return found.end()

    def ending(self, conversation: Conversation, *, calls: bool) -> re.Pattern[str]:
        """Matches the tokens that end an answer, or one that calls a tool."""
        key = str((calls, conversation.variables))
        if key not in self.endings:
            within = Conversation([], tools=conversation.tools, variables=conversation.variables)
            self.endings[key] = re.compile("|".join(map(re.escape, self.end_tokens(within, calls))))
        return self.endings[key]

    def end_tokens(self, within: Conversation, calls: bool) -> list[str]:
        def tokens_after(word: str, messages: list[Message], prompt: bool = False) -> list[str]:
            tail = self.template.render(messages, within, prompt=prompt).rpartition(word)[2]
            ids = self.template.tokenizer.encode(tail, add_special_tokens=False)
            return [
                t for t in self.template.tokenizer.convert_ids_to_tokens(ids) if t in self.added
            ]

        answer, sequel = (CALL, RESULT) if calls else (ANSWER, QUESTION)
        last = tokens_after(WORD, [QUESTION, answer])
        inner = tokens_after(WORD, [QUESTION, answer, sequel])
        # A few templates open another answer even when they are not asked to.
        opening = tokens_after(QUESTION["content"], [QUESTION], prompt=True)[1:]
        shared = [token for token in last[: common_length(last, inner)] if token not in opening]
        if not last:
            raise InputError(
                "the chat template ends the last answer with none of the tokenizer's special "
                f"tokens, so the model would not learn to stop; {OR_ALL}"
            )
        # Some end the conversation's last turn with a token of its own.
        return shared[-1:] or last[:1] + inner[:1]
