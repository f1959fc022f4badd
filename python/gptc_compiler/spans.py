"""Finds the answers in a rendered conversation.

An answer starts where the generation prompt that follows the message before it stops matching,
since a model is given that much. It ends with the first end-of-turn token after its own last text.
"""

from collections import Counter

from gptc_compiler.endings import OR_ALL, Endings
from gptc_compiler.errors import InputError
from gptc_compiler.marks import CONTENT, Rendering
from gptc_compiler.prefixes import common_length
from gptc_compiler.template import ANOTHER, ANSWER, QUESTION, WORD, Template


class SpanFinder:
    def __init__(self, template: Template) -> None:
        self.template = template
        self.endings = Endings(template)

    def spans(self, rendering: Rendering) -> list[tuple[int, int]]:
        """Each answer's first character, and the one after the token that ends its turn."""
        conversation, text = rendering.conversation, rendering.text
        spans: dict[int, tuple[int, int]] = {}
        prompts: dict[str, str] = {}
        for index, message in enumerate(conversation.messages[: conversation.answers[-1] + 1]):
            if message["role"] != "assistant":
                continue
            try:
                if index - 1 in spans:
                    anchor, prompt = self.prompt_after_answer(spans[index - 1][1], rendering)
                else:
                    anchor, prompt = self.prompt_before(index, rendering, prompts)
                start = anchor + self.matching(prompt, text[anchor : anchor + len(prompt)])
                spans[index] = start, self.end_of(index, start, rendering)
            except InputError as error:
                raise InputError(f"message {index + 1}: {error}") from error
        return [spans[index] for index in conversation.answers]

    def prompt_before(
        self, index: int, rendering: Rendering, known: dict[str, str]
    ) -> tuple[int, str]:
        """The place of the mark before an answer, and what follows it when a model is to answer."""
        if index == 0 or CONTENT not in rendering.marks[index - 1]:
            raise InputError("this answer follows no prompt; put a user message before it")
        previous, mark = rendering.messages[index - 1], f"{rendering.stem}{index - 1}{CONTENT}"
        # Rendering before each answer would take time in the square of the turns.
        key = str(previous | {"content": previous["content"].partition(mark)[2]})
        if key not in known:
            earlier = rendering.messages[:index]
            text = self.template.render(earlier, rendering.conversation, prompt=True)
            if mark not in text:
                raise InputError(f"the chat template hides the prompt of this answer; {OR_ALL}")
            known[key] = text.rpartition(mark)[2]
        return rendering.marks[index - 1][CONTENT], known[key]

    def prompt_after_answer(self, end: int, rendering: Rendering) -> tuple[int, str]:
        """The same for an answer that follows another, which ends at `end`."""
        text = self.template.render([QUESTION, ANSWER], rendering.conversation, prompt=True)
        ending = self.endings.pattern(rendering.conversation, calls=False)
        prompt = ending.split(text.rpartition(WORD)[2], 1)[-1].lstrip()
        # The space between turns may depend on which is the last.
        return len(rendering.text) - len(rendering.text[end:].lstrip()) if prompt else end, prompt

    def matching(self, prompt: str, text: str) -> int:
        """The length of the prompt's whole tokens that `text` starts with."""
        if text == prompt:
            return len(prompt)
        backend, common = self.template.tokenizer.backend_tokenizer, common_length(prompt, text)
        offsets = backend.encode(prompt, add_special_tokens=False).offsets
        return max((end for _, end in offsets if end <= common), default=0)

    def end_of(self, index: int, start: int, rendering: Rendering) -> int:
        calls = rendering.conversation.messages[index].get("tool_calls", [])
        own = [start, *rendering.marks[index].values()]
        ending = self.endings.pattern(rendering.conversation, calls=bool(calls))
        found = ending.search(rendering.text, max(own))
        end = found.end() if found else max(own)
        others = (marks.values() for other, marks in enumerate(rendering.marks) if other != index)
        if min(own) < start or any(start < place < end for places in others for place in places):
            raise InputError(f"the chat template mixes this answer with other messages; {OR_ALL}")
        if not found:
            raise InputError(f"the chat template puts no end-of-turn token after it; {OR_ALL}")
        for name, count in Counter(call["function"]["name"] for call in calls).items():
            if rendering.text.count(name, start, end) < count:
                raise InputError(f"the chat template leaves out a call of {name}; {ANOTHER}")
        return end
