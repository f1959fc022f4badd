"""Prints, as a JSON list, what transformers builds from each config.json. No weights are made."""

from __future__ import annotations

import argparse
import json
from typing import Any

import torch
import transformers


def describe(path: str) -> dict[str, Any]:
    config = transformers.AutoConfig.from_pretrained(path)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    rotation = getattr(model.base_model, "rotary_emb", None)
    return {
        "class": type(model).__name__,
        "config": json.loads(config.to_json_string(use_diff=False)),
        "shapes": {name: list(value.shape) for name, value in model.named_parameters()},
        "frequencies": type(rotation)(config).inv_freq.tolist() if rotation else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    transformers.logging.set_verbosity_error()
    print(json.dumps([describe(path) for path in parser.parse_args().files]))


if __name__ == "__main__":
    main()
