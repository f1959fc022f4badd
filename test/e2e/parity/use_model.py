"""Opens Hugging Face folders with transformers, and prints what each gives, as JSON."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from parity.loading import load


def use(folder: str, seq_len: int, arguments: argparse.Namespace) -> dict[str, Any]:
    model = load(folder, torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = arguments.text.read_bytes().decode()
    # The class that a published model names may overrule its tokenizer.json.
    ids = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").encode(text).ids

    samples = torch.tensor(ids).unfold(0, seq_len + 1, seq_len)
    losses = [
        torch.nn.functional.cross_entropy(model(row[None, :-1]).logits[0].double(), row[1:]).item()
        for row in samples
    ]
    context = tokenizer(arguments.prompt)["input_ids"]
    for _ in range(arguments.tokens):
        context.append(int(model(torch.tensor([context])).logits[0, -1].argmax()))
    same_ids = tokenizer(text)["input_ids"] == ids
    return {"losses": losses, "greedy": tokenizer.decode(context), "same_ids": same_ids}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--text", type=Path, required=True, help="each sample's loss is given")
    parser.add_argument(
        "--seq-lens", type=int, nargs="+", required=True, help="one for each folder"
    )
    parser.add_argument("--prompt", required=True)
    parser.add_argument("--tokens", type=int, required=True)
    arguments = parser.parse_args()
    with torch.no_grad():
        print(
            json.dumps(
                [use(*each, arguments) for each in zip(arguments.folders, arguments.seq_lens)]
            )
        )


if __name__ == "__main__":
    main()
