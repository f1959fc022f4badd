"""Opens a Hugging Face folder with transformers, and prints its greedy continuation as JSON ids."""

from __future__ import annotations

import argparse
import json

import torch

from parity.loading import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--prompt", type=int, nargs="+", required=True)
    parser.add_argument("--tokens", type=int, required=True)
    arguments = parser.parse_args()

    model = load(arguments.folder, torch.float64)
    ids = list(arguments.prompt)
    with torch.no_grad():
        for _ in range(arguments.tokens):
            ids.append(int(model(torch.tensor([ids])).logits[0, -1].argmax()))
    print(json.dumps(ids[len(arguments.prompt) :]))


if __name__ == "__main__":
    main()
