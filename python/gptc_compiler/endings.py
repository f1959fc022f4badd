"""Learns which tokens end an answer's turn, from how the template renders short conversations."""

import re

from gptc_compiler.errors import InputError
from gptc_compiler.forms import Conversation, Message
from gptc_compiler.prefixes import common_length
from gptc_compiler.template import ANOTHER, ANSWER, CALL, QUESTION, RESULT, WORD, Template

OR_ALL = f"{ANOTHER}, or data.train_on to all"


class Endings:
    def __init__(self, template: Template) -> None:
        self.template = template
        self.special: dict[int, str] = {
            number: token.content
            for number, token in template.tokenizer.added_tokens_decoder.items()
            if token.content.strip()
        }
        self.known: dict[str, re.Pattern[str]] = {}

    def pattern(self, within: Conversation, *, calls: bool) -> re.Pattern[str]:
        """Matches the tokens that end an answer, or one that calls a tool."""
        key = str((calls, within.variables))
        if key not in self.known:
            if len(self.known) > 100:  # Each record may have variables of its own.
                self.known.clear()
            self.known[key] = re.compile("|".join(map(re.escape, self.learn(within, calls))))
        return self.known[key]

    def learn(self, within: Conversation, calls: bool) -> list[str]:
        def special_after(word: str, messages: list[Message], prompt: bool = False) -> list[str]:
            tail = self.template.render(messages, within, prompt=prompt).rpartition(word)[2]
            ids = self.template.tokenizer.encode(tail, add_special_tokens=False)
            return [self.special[each] for each in ids if each in self.special]

        answer, sequel = (CALL, RESULT) if calls else (ANSWER, QUESTION)
        last = special_after(WORD, [QUESTION, answer])
        inner = special_after(WORD, [QUESTION, answer, sequel])
        # A few templates open another answer even when they are not asked to.
        opening = special_after(QUESTION["content"], [QUESTION], prompt=True)[1:]
        shared = [token for token in last[: common_length(last, inner)] if token not in opening]
        # Some end the conversation's last turn with a token of its own.
        tokens = shared[-1:] or last[:1] + inner[:1]
        if not last or (calls and self.separates_calls(tokens[0], within)):
            raise InputError(
                f"the chat template ends {'a tool call' if calls else 'the last answer'} with no "
                f"special token that ends a turn, so the model would not learn to stop; {OR_ALL}"
            )
        return tokens

    def separates_calls(self, token: str, within: Conversation) -> bool:
        try:
            text = self.template.render(
                [QUESTION, CALL | {"tool_calls": CALL["tool_calls"] * 2}], within
            )
        except InputError:  # The template takes one call at a time.
            return False
        return token in text.partition(WORD)[2].rpartition(WORD)[0]
