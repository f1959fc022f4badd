"""Writes small models in MXFP4, in FP8 and stacked, and saves what transformers reads from any."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

SIZES = {
    "vocab_size": 48,
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "num_local_experts": 3,
    "num_experts_per_tok": 2,
}
BLOCK = (16, 32)
WEIGHTS, READ = "model.safetensors", "as-read.safetensors"


def save_model(folder: Path, model_type: str, original: bool = True, **keys: int) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES, **keys)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.1)
    model.save_pretrained(folder, save_original_format=original)


def to_mxfp4(name: str, tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    if not name.endswith("_proj"):
        return {name: tensor}
    experts, inputs, outputs = tensor.shape
    shape = (experts, outputs, inputs // 32)
    return {
        f"{name}_blocks": torch.randint(256, (*shape, 16), dtype=torch.uint8),
        f"{name}_scales": torch.randint(119, 124, shape, dtype=torch.uint8),
    }


def to_fp8(name: str, tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    if not name.endswith("_proj.weight"):
        return {name: tensor}
    scales = torch.rand([size // side for size, side in zip(tensor.shape, BLOCK)])
    return {name: (100 * tensor).to(torch.float8_e4m3fn), f"{name}_scale_inv": 0.02 * scales}


def quantize(folder: Path, convert: Any, settings: dict[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}
    for name, tensor in load_file(folder / WEIGHTS).items():
        tensors |= convert(name, tensor.clone())
    save_file(tensors, folder / WEIGHTS, metadata={"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))


def write(folder: Path) -> None:
    save_model(folder / "mxfp4", "gpt_oss", intermediate_size=96)
    quantize(folder / "mxfp4", to_mxfp4, {"quant_method": "mxfp4"})
    save_model(folder / "stacked", "qwen3_moe", original=False, moe_intermediate_size=96)
    save_model(folder / "fp8", "qwen3_moe", moe_intermediate_size=96)
    quantize(folder / "fp8", to_fp8, {"quant_method": "fp8", "weight_block_size": BLOCK})


def read(folder: Path) -> None:
    """Without a GPU, transformers expands quantized weights as it loads them."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    save_file({name: each.float() for name, each in model.state_dict().items()}, folder / READ)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "read"])
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        (write if arguments.action == "write" else read)(folder)


if __name__ == "__main__":
    main()
