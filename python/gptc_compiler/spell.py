"""The `spell` command, and the text of tokens as they come."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from gptc_compiler.tokenizer import load_tokenizer


def whole_runs(tokenizer: Any, ids: Iterable[int]) -> Iterator[list[int]]:
    """Keeps each run of fallback bytes together, since a later byte can make it all invalid."""
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    group: list[int] = []
    for token in ids:
        group.append(token)
        name = tokenizer.backend_tokenizer.id_to_token(token) or ""
        if token not in special and not re.fullmatch("<0x[0-9A-F]{2}>", name):
            yield group
            group = []
    if group:
        yield group


def pieces(tokenizer: Any, groups: Iterable[list[int]], *, special: bool) -> Iterator[str]:
    """The text that each group completes, and then any that the last one left incomplete."""
    from tokenizers.decoders import DecodeStream

    backend, stream = tokenizer.backend_tokenizer, DecodeStream(skip_special_tokens=not special)
    waiting: list[int] = []
    for group in groups:
        piece = stream.step(backend, group)
        waiting = [] if piece else waiting + group
        yield piece or ""
    yield backend.decode(waiting, skip_special_tokens=not special)


def spell(model: str, records: list[list[int]], **source: Any) -> dict[str, list[list[str]]]:
    """A character that spans several tokens is the text of the last of them."""
    tokenizer = load_tokenizer(model, **source)
    spelt = []
    for ids in records:
        *texts, rest = pieces(tokenizer, ([token] for token in ids), special=True)
        spelt.append(texts[:-1] + [last + rest for last in texts[-1:]])
    return {"records": spelt}
