"""Tokenizes conversations, and says which tokens are trained."""

import contextlib
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gptc_compiler.errors import InputError
from gptc_compiler.forms import Completion, Conversation
from gptc_compiler.marks import CONTENT, THOUGHT, render_with_marks
from gptc_compiler.prefixes import common_length
from gptc_compiler.spans import SpanFinder
from gptc_compiler.template import Template

NO_ANSWER = "the record has no answer to train on; remove it, or set data.train_on to all"
DROPPED = {THOUGHT: "the reasoning of", CONTENT: "the text beside the tool calls of"}


@dataclass
class Draft:
    """A record as text, since a tokenizer is faster on many texts at once."""

    text: str
    spans: list[tuple[int, int]]
    """The answers' characters."""
    prompt: str | None = None
    """Instead of spans, for a prompt and completion that use no template."""


class Sampler:
    def __init__(self, tokenizer: Any, train_on: str, allows_empty: bool = False) -> None:
        """With `allows_empty`, a record whose answers are empty trains their end tokens."""
        self.tokenizer, self.allows_empty = tokenizer, allows_empty
        self.train_all = train_on == "all"
        self.end_tokens: set[int] = set()
        self.used_template = False
        self.dropped = Counter[str]()
        self.adds_bos = tokenizer.encode("")[:1] == [tokenizer.bos_token_id]

    @cached_property
    def finder(self) -> SpanFinder:
        if not self.tokenizer.chat_template:
            raise InputError(
                "the model has no chat template; set data.chat_template to a Jinja file, or "
                "model.from to an instruction-tuned model"
            )
        self.used_template = True
        return SpanFinder(Template(self.tokenizer))

    def draft(self, record: Conversation | Completion) -> Draft:
        if isinstance(record, Completion):
            return self.draft_completion(record)

        rendering = render_with_marks(self.finder.template, record)
        for index in record.answers:
            self.dropped.update(kind for kind in DROPPED if rendering.lost(index, kind))
        if self.train_all:
            # The spans then give only the end tokens, which a template need not have.
            with contextlib.suppress(InputError):
                if record.answers:
                    return Draft(rendering.text, self.finder.spans(rendering))
            return Draft(rendering.text, [])
        if not any(
            self.allows_empty or rendering.marks[i] or "tool_calls" in record.messages[i]
            for i in record.answers
        ):
            raise InputError(NO_ANSWER)
        return Draft(rendering.text, self.finder.spans(rendering))

    def draft_completion(self, record: Completion) -> Draft:
        if not (record.completion.strip() or self.train_all or self.allows_empty):
            raise InputError(NO_ANSWER)
        if not (end := self.tokenizer.eos_token):
            raise InputError("the tokenizer has no eos_token with which to end the completion")
        # Strings that were rendered beforehand may have the tokens that `tokenize` adds.
        prompt, completion = record.prompt, record.completion
        if self.adds_bos:
            prompt = prompt.removeprefix(self.tokenizer.bos_token)
        if completion.rstrip().endswith(end):
            completion = completion.rstrip()
        return Draft(prompt + completion, [], prompt)

    def tokenize(self, drafts: list[Draft]) -> list[tuple[list[int], bytearray]]:
        """Each draft's ids, and a 1 or a 0 for each."""
        backend = self.tokenizer.backend_tokenizer
        texts = [draft.text for draft in drafts]
        samples = []
        for draft, encoding in zip(
            drafts, backend.encode_batch(texts, add_special_tokens=False), strict=True
        ):
            if draft.prompt is None:
                ids = encoding.ids
                ranges = [self.tokens_of(span, draft.text, encoding, ids) for span in draft.spans]
            else:
                ids, end = backend.post_process(encoding).ids, self.tokenizer.eos_token_id
                ids += [end] * (ids[-1:] != [end])
                ranges = [(common_length(backend.encode(draft.prompt).ids, ids[:-1]), len(ids))]
            trained = bytearray([self.train_all]) * len(ids)
            for first, stop in ranges:
                trained[first:stop] = b"\1" * (stop - first)
                self.end_tokens.add(ids[stop - 1])
            samples.append((ids, trained))
        return samples

    def tokens_of(
        self, span: tuple[int, int], text: str, encoding: Any, ids: list[int]
    ) -> tuple[int, int]:
        """A token that holds the end of the prompt and the start of the answer is the answer's."""

        def end_of(token: int) -> int:
            return int(encoding.token_to_chars(token)[1])

        first = bisect_right(range(len(ids)), span[0], key=end_of)
        # The exception is a special token that has swallowed the space after it.
        if text[span[0] : end_of(first)].isspace():
            first += ids[first] in self.finder.endings.special
        return first, bisect_left(range(len(ids)), span[1], key=end_of) + 1

    def describe_losses(self, source: str) -> str:
        lost = " and ".join(
            f"{DROPPED[kind]} {count:,} answer{'s' * (count > 1)}"
            for kind, count in self.dropped.items()
        )
        return f"{source}: the chat template drops {lost}, so that is not trained"
