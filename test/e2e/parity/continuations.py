"""For each Hugging Face folder, prints transformers' loss on some ids and their continuation."""

from __future__ import annotations

import argparse
import json

import torch
import transformers

from parity.loading import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--prompt", type=int, nargs="+", required=True)
    parser.add_argument("--tokens", type=int, required=True, help="to add, greedily")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    results = []
    for folder in arguments.folders:
        model, ids = load(folder, torch.float64).requires_grad_(False), list(arguments.prompt)
        logits = model(torch.tensor([ids[:-1]]), use_cache=False).logits[0]
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:])).item()
        for _ in range(arguments.tokens):
            ids.append(int(model(torch.tensor([ids]), use_cache=False).logits[0, -1].argmax()))
        results.append({"loss": loss, "ids": ids})
    print(json.dumps(results))


if __name__ == "__main__":
    main()
