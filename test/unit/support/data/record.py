"""Writes Recorded.h: what Megatron's own code and Python's own pickle produce.

With a Python that has PyTorch:
    python -m pip install --no-deps --target megatron megatron-core==0.15.3
    PYTHONPATH=megatron python test/unit/support/data/record.py
"""

import collections
import pickle
import tempfile
import types
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from megatron.core.datasets import helpers
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.blended_megatron_dataset_config import BlendedMegatronDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder
from megatron.core.datasets.utils import normalize

DOCUMENTS = [[[1, 2, 3], [4]], [[5, 6, 7, 8, 9]], [[], [10, 11]]]
LARGEST = {"uint8": 255, "int8": 127, "int16": 32767, "uint16": 65535}
SPLITS = ["949,50,1", "969,30,1", "1,1", "2,1,1", "1,1,1", "7,0,3"]
SEQUENCES = [5, 7, 10, 1500, 3_000_000_001]
BLENDS = [[30, 70], [1, 1, 1], [0.5, 0.3, 0.15, 0.05], [3.14159, 2.71828, 0.01]]
ALPHABET = "\n aé漢😀"


def literal(data):
    """A C++ string_view, in lines of a width that needs no formatting."""
    words = [chr(b) if chr(b).isalpha() and b < 128 else f"\\{b:o}" for b in data]
    lines = [""]
    for word in words:
        if len(lines[-1]) > 84:
            lines.append("")
        lines[-1] += word
    return "\n".join(f'     "{line}"' for line in lines) + "sv"


def braces(values):
    return "{" + ", ".join(str(value) for value in values) + "}"


def build(dtype, last, multimodal=False):
    with tempfile.TemporaryDirectory() as folder:
        tokens, index = Path(folder, "a.bin"), Path(folder, "a.idx")
        builder = IndexedDatasetBuilder(str(tokens), getattr(np, dtype), multimodal)
        for document in [*DOCUMENTS, [[last]]]:
            for sequence in document:
                builder.add_item(torch.tensor(sequence, dtype=torch.int64))
            builder.end_document()
        builder.finalize(str(index))
        return f"{last},\n{literal(index.read_bytes())},\n{literal(tokens.read_bytes())}"


def split_ends(split, sequences):
    """Where each set ends, from the ranges that Megatron's builder asks NumPy for."""
    config = BlendedMegatronDatasetConfig(1, 1, blend=(["a"], None), split=split)
    dataset = types.SimpleNamespace(
        __name__="a",
        build_low_level_dataset=lambda *_: None,
        numel_low_level_dataset=lambda _: sequences,
    )
    builder = BlendedMegatronDatasetBuilder(dataset, [1, 1, 1], lambda: True, config)
    builder.build_generic_dataset = lambda *arguments: arguments[5].stop
    arange, np.arange = np.arange, lambda start, stop, **_: range(start, stop)
    try:
        ends = builder._build_megatron_dataset_splits("a", config.split_matrix, [1, 1, 1])
    finally:
        np.arange = arange
    return [ends[0], ends[0] if ends[1] is None else ends[1]]


def blend(weights):
    """The first 60 draws, and a checksum of the first million."""
    size = 1_000_000
    sources, indices = np.zeros(size, np.int16), np.zeros(size, np.int64)
    helpers.build_blending_indices(sources, indices, normalize(weights), len(weights), size, False)
    checksum = int(np.sum(np.arange(size) * (sources + 1) + indices))
    return f'{braces(weights)},\n     "{"".join(map(str, sources[:60]))}", {checksum}'


def pickles():
    itos = dict(enumerate(ALPHABET))
    meta = {"vocab_size": len(itos), "itos": itos, "stoi": {c: i for i, c in itos.items()}}
    extras = [None, True, 1.5, -1, 300, 70000, 2**40, -(2**70), (), (1,), (1, 2), (1, 2, 3, 4)]
    extras.append(extras)
    yield from ((f"protocol{n}", pickle.dumps(meta, n)) for n in range(2, 6))
    yield "extras", pickle.dumps({"more": [*extras, b"b", bytearray(1), {1}], **meta}, 5)
    yield "sizeAlone", pickle.dumps({"vocab_size": 128256})
    yield "unsorted", pickle.dumps({"itos": ["b", "a", "c"]})
    yield "words", pickle.dumps({"vocab_size": 64, "itos": {0: "a", 1: "an"}})
    yield "disagreeing", pickle.dumps({**meta, "stoi": dict(zip(ALPHABET[::-1], itos))})
    yield "object2", pickle.dumps(collections.OrderedDict(meta), 2)
    yield "object4", pickle.dumps(collections.OrderedDict(meta), 4)
    yield "protocol0", pickle.dumps({"vocab_size": 3}, 0)


def table(declaration, rows):
    return f"inline const {declaration} = {{\n" + "".join(f"    {{{r}}},\n" for r in rows) + "};\n"


def main():
    types_ = ["uint8", "int8", "int16", "uint16", "int32", "int64"]
    parts = [
        f"// Written by record.py, with megatron-core {version('megatron-core')}. Do not edit.\n"
        "// clang-format off\n#pragma once\n\n"
        "#include <cstdint>\n#include <map>\n#include <string_view>\n#include <vector>\n\n"
        "namespace gptc::recorded {\n\nusing namespace std::string_view_literals;\n",
        "/// Six sequences, of 3, 1, 5, 0, 2 and 1 tokens: the ids 1 to 11, then `last`.\n"
        "struct Indexed { int32_t last; std::string_view index, tokens; };\n"
        "/// `ends` are those of training and validation.\n"
        "struct Cut { std::vector<double> weights; int64_t sequences, ends[2]; };\n"
        "/// `checksum` adds position × (source + 1) + index over a million draws.\n"
        "struct Draws { std::vector<double> weights; std::string_view sources; int64_t checksum; };\n",
        table("Indexed datasets[]", [build(name, LARGEST.get(name, 128000)) for name in types_]),
        table("Indexed unreadable[]", [build("float32", 1), build("uint16", 1, multimodal=True)]),
        table(
            "Cut cuts[]",
            [
                f"{braces([*split.split(','), 0][:3])}, {size}, {braces(split_ends(split, size))}"
                for split in SPLITS
                for size in SEQUENCES
            ],
        ),
        table("Draws blends[]", [blend(weights) for weights in BLENDS]),
        table(
            "std::map<std::string_view, std::string_view> pickles",
            [f'"{name}",\n{literal(data)}' for name, data in pickles()],
        ),
        "} // namespace gptc::recorded\n",
    ]
    Path(__file__).with_name("Recorded.h").write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
