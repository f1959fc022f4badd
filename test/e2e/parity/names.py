"""The names and shapes that gptc gives a model's tensors, from those that transformers holds."""

from __future__ import annotations

import torch

Tensors = dict[str, torch.Tensor]


def _separate(owner: str, own: str, stack: torch.Tensor, family: str) -> Tensors:
    """One tensor for each expert and matrix."""
    kind = "bias" if own.endswith("_bias") else "weight"
    parts = ["gate_proj", "up_proj"] if own.startswith("gate_up") else ["down_proj"]
    if family == "mixtral":
        parts = ["w1", "w3"] if len(parts) == 2 else ["w2"]
    apart = {}
    for index, expert in enumerate(stack):
        for number, part in enumerate(parts):
            if family == "gpt_oss":
                piece = expert.transpose(0, -1)[number :: len(parts)]
            else:
                piece = expert.chunk(len(parts))[number]
            apart[f"{owner}.{index}.{part}.{kind}"] = piece.contiguous().clone()
    return apart


def as_in_runs(tensors: Tensors, family: str) -> Tensors:
    named: Tensors = {}
    for name, tensor in tensors.items():
        spelt = name.replace(".mlp.", ".block_sparse_moe.") if family == "mixtral" else name
        owner, _, own = spelt.rpartition(".")
        if owner.endswith(".experts"):
            named |= _separate(owner, own, tensor, family)
        else:
            named[spelt] = tensor.squeeze(1) if owner.endswith(".conv1d") else tensor
    return named
