"""Opens a Hugging Face folder with transformers, and prints its greedy continuation as JSON ids."""

from __future__ import annotations

import argparse
import json
import sys

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--prompt", type=int, nargs="+", required=True)
    parser.add_argument("--tokens", type=int, required=True)
    arguments = parser.parse_args()

    model, problems = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.folder, dtype=torch.float64, output_loading_info=True
    )
    if any(problems.values()):
        sys.exit(f"error: the weights do not fit the model: {problems}")
    ids = list(arguments.prompt)
    with torch.no_grad():
        for _ in range(arguments.tokens):
            ids.append(int(model(torch.tensor([ids])).logits[0, -1].argmax()))
    print(json.dumps(ids[len(arguments.prompt) :]))


if __name__ == "__main__":
    main()
