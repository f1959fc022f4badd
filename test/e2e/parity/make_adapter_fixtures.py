"""Makes the LoRA fixtures by training each case with PEFT in float64.

Run it from test/e2e with PEFT and bitsandbytes on Python's path, once with transformers 5 and once
with transformers 4, which alone has a module for each expert:
python -m parity.make_adapter_fixtures fixtures
"""

from __future__ import annotations

import argparse
import copy
import json
import random
import shutil
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from bitsandbytes import functional as bnb
from transformers.pytorch_utils import Conv1D

from parity.case import Case
from parity.cases import ADAPTER_CASES
from parity.make_fixtures import (
    SEED,
    WEIGHT_DEVIATION,
    gptc_config,
    make_model,
    make_tokens,
    train,
    write_inputs,
)


def round_to_nf4(model: Any, double: bool) -> None:
    """Gives each linear layer but the head the weights that its NF4 codes stand for."""
    for name, module in model.named_modules():
        if isinstance(module, (torch.nn.Linear, Conv1D)) and name != "lm_head":
            matrix = module.weight.data.T if isinstance(module, Conv1D) else module.weight.data
            codes, state = bnb.quantize_4bit(
                matrix.float().contiguous(), quant_type="nf4", compress_statistics=double
            )
            matrix.copy_(bnb.dequantize_4bit(codes, state))


def save_in_nf4(folder: Path) -> None:
    """Replaces a model's folder with the one that transformers saves for it in 4 bits."""
    settings = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=settings, dtype=torch.float32, device_map="cpu"
    )
    with tempfile.TemporaryDirectory() as saved:
        model.save_pretrained(saved)
        for name in ("config.json", "model.safetensors"):
            shutil.copy(Path(saved, name), folder)


def add_adapter(model: Any, case: Case, rng: random.Random, folder: Path) -> Any:
    """B is random too, since A has no gradient while B is zero."""
    adapted = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **case.lora))
    adapted.double()
    for name, parameter in sorted(adapted.named_parameters()):
        if parameter.requires_grad:
            deviation = WEIGHT_DEVIATION / (2 if "lora_" in name else 1)
            values = [rng.gauss(0, deviation) for _ in range(parameter.numel())]
            parameter.data.copy_(torch.tensor(values).half().view_as(parameter))
    copy.deepcopy(adapted).half().save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    return adapted


def write_fixture(case: Case, folder: Path) -> None:
    rng = random.Random(SEED)
    model, tokens = make_model(case, rng), make_tokens(case, rng)
    config = gptc_config(case) | {"lora": {"from": "adapter"}}
    if case.nf4 == "streamed":
        config["model"] |= {"quantize": "nf4", "double_quantize": False}
    write_inputs(case, model, tokens, folder, torch.float16)
    (folder / "train.json").write_text(json.dumps(config, indent=2) + "\n")
    if case.nf4 == "saved":
        save_in_nf4(folder / "model")
    if case.nf4:
        round_to_nf4(model, double=case.nf4 == "saved")
    train(case, add_adapter(model, case, rng, folder / "adapter"), tokens, folder / "expected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    transformers.logging.set_verbosity_error()
    for name, case in ADAPTER_CASES.items():
        if (case.model["model_type"] == "mixtral") == transformers.__version__.startswith("4."):
            write_fixture(case, folder / name)


if __name__ == "__main__":
    main()
