"""The `spell` command, and the text of tokens as they come."""

from collections.abc import Iterable, Iterator
from typing import Any

from gptc_compiler.tokenizer import load_tokenizer


def pieces(tokenizer: Any, ids: Iterable[int], *, special: bool) -> Iterator[str]:
    """The text that each token completes, and then any that the last one left incomplete."""
    from tokenizers.decoders import DecodeStream

    backend, stream = tokenizer.backend_tokenizer, DecodeStream(skip_special_tokens=not special)
    waiting: list[int] = []
    for token in ids:
        piece = stream.step(backend, token)
        waiting = [] if piece else [*waiting, token]
        yield piece or ""
    yield backend.decode(waiting, skip_special_tokens=not special)


def spell(model: str, records: list[list[int]], **source: Any) -> dict[str, list[list[str]]]:
    """A character that spans several tokens is the text of the last of them."""
    tokenizer = load_tokenizer(model, **source)
    spelt = []
    for ids in records:
        *texts, rest = pieces(tokenizer, ids, special=True)
        spelt.append(texts[:-1] + [last + rest for last in texts[-1:]])
    return {"records": spelt}
