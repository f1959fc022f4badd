"""The tokenizers library at its fastest, for tokenize_speed.py. It runs in GPTC_TORCH_PYTHON.

fetch REPOSITORY         prints the path of its tokenizer.json
encode TOKENIZER JSONL   prints the seconds spent in encode_batch_fast, and a checksum of the ids
"""

from __future__ import annotations

import array
import json
import sys
import time
import zlib
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

BATCH = 1024


def encode(file: str, text: str) -> None:
    tokenizer = Tokenizer.from_file(file)
    documents = [json.loads(line)["text"] for line in Path(text).read_bytes().splitlines()]
    kind = "H" if tokenizer.get_vocab_size() <= 65536 else "I"
    seconds, checksum = 0.0, 0
    for first in range(0, len(documents), BATCH):
        start = time.perf_counter()
        encodings = tokenizer.encode_batch_fast(documents[first : first + BATCH])
        seconds += time.perf_counter() - start
        for encoding in encodings:
            checksum = zlib.crc32(array.array(kind, encoding.ids), checksum)
        del encodings
    print(json.dumps([seconds, checksum]))


if __name__ == "__main__":
    if sys.argv[1] == "fetch":
        print(hf_hub_download(sys.argv[2], "tokenizer.json"))
    else:
        encode(*sys.argv[2:])
