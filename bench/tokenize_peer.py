"""The tokenizers library at its fastest, for tokenize_speed.py. It runs in GPTC_TORCH_PYTHON.

fetch REPOSITORY         prints the path of its tokenizer.json
train FORM TEXT FILE     saves a tokenizer of SentencePiece's kind that was learnt from the text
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
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

BATCH = 1024


def train(form: str, text: str, file: str) -> None:
    """As in SentencePiece, tokens are learnt within words, and a whole document is then merged."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation("contiguous")]
    )
    first = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=32000, special_tokens=first, show_progress=False)
    learner.train([text], trainer)
    learnt = json.loads(learner.to_str())["model"]
    merges = [tuple(pair) for pair in learnt["merges"]]
    tokenizer = Tokenizer(
        models.BPE(learnt["vocab"], merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.add_special_tokens(["<s>", "</s>"])
    replace = normalizers.Replace(" ", "▁")
    if form == "prepend":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), replace])
    elif form == "replace":
        tokenizer.normalizer = replace
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=form, split=False)
    tokenizer.save(file)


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
    elif sys.argv[1] == "train":
        train(*sys.argv[2:])
    else:
        encode(*sys.argv[2:])
