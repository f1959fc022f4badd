"""Prints, as a JSON list, what transformers builds from each config.json. No weights are made."""

from __future__ import annotations

import argparse
import json
from typing import Any

import torch
import transformers

from parity.loading import class_of, is_of_text


def describe(path: str) -> dict[str, Any]:
    config = transformers.AutoConfig.from_pretrained(path)
    with torch.device("meta"):
        model = class_of(config).from_config(config)
    rotation = getattr(model.get_decoder(), "rotary_emb", None)
    tables = type(rotation)(config.get_text_config()).named_buffers() if rotation else []
    return {
        "class": type(model).__name__,
        "config": json.loads(config.to_json_string(use_diff=False)),
        "shapes": {
            name: list(value.shape)
            for name, value in model.named_parameters()
            if config.get_text_config() is config or is_of_text(name)
        },
        "frequencies": sorted(table.tolist() for name, table in tables if "original" not in name),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    transformers.logging.set_verbosity_error()
    print(json.dumps([describe(path) for path in parser.parse_args().files]))


if __name__ == "__main__":
    main()
