"""Saves adapters with PEFT, or opens gptc's exports with it, and prints the losses as JSON.

usage: python -m parity.peft_models make|open CASE...

Each CASE is a folder with case.json, the base in model/ and the tokens in held.bin. `make` writes
adapter/. `open` reads exported/, an adapter, and merged/, a whole model.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers


def load(folder: Path) -> Any:
    # The grouped kernels of transformers 5 take no matrices as small as these.
    options = {"experts_implementation": "eager"} if transformers.__version__ >= "5" else {}
    model, problems = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    if any(problems.values()):
        sys.exit(f"error: the weights of {folder} do not fit the model: {problems}")
    return model


def load_base(case: Path, recipe: dict[str, Any]) -> Any:
    model = load(case / "model")
    if "vocabulary" in recipe:
        model.resize_token_embeddings(recipe["vocabulary"], mean_resizing=False)
    if recipe.get("nf4"):
        from bitsandbytes.functional import dequantize_4bit, quantize_4bit

        for name, weight in model.named_parameters():
            if name.endswith("_proj.weight"):
                weight.copy_(dequantize_4bit(*quantize_4bit(weight.data, quant_type="nf4")))
    return model


def score(model: Any, case: Path, recipe: dict[str, Any]) -> tuple[torch.Tensor, float]:
    """The logits and the loss of the held-out tokens."""
    ids = torch.tensor(np.fromfile(case / "held.bin", "<u2").astype(np.int64))
    samples = ids.unfold(0, recipe["seq_len"] + 1, recipe["seq_len"])
    logits = model.eval()(samples[:, :-1]).logits.double()
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), samples[:, 1:].flatten())
    return logits, loss.item()


def make(case: Path, recipe: dict[str, Any]) -> dict[str, float]:
    torch.manual_seed(0)
    config = peft.LoraConfig(task_type="CAUSAL_LM", **recipe["peft"])
    model = peft.get_peft_model(load_base(case, recipe), config)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.add_(torch.randn_like(weight), alpha=0.1)
    model.save_pretrained(case / "adapter")
    return {"loss": score(model, case, recipe)[1]}


def open_exports(case: Path, recipe: dict[str, Any]) -> dict[str, float]:
    base = load_base(case, recipe)
    bare = score(base, case, recipe)[0]
    logits, loss = score(peft.PeftModel.from_pretrained(base, case / "exported"), case, recipe)
    merged, merged_loss = score(load(case / "merged"), case, recipe)
    return {
        "adapter_loss": loss,
        "merged_loss": merged_loss,
        "merged_distance": (logits - merged).abs().max().item(),
        "base_distance": (logits - bare).abs().max().item(),
    }


def main() -> None:
    command = {"make": make, "open": open_exports}[sys.argv[1]]
    results = {}
    with torch.no_grad():
        for case in map(Path, sys.argv[2:]):
            results[case.name] = command(case, json.loads((case / "case.json").read_text()))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
