"""Builds and opens models so that transformers is a valid reference for them."""

from __future__ import annotations

import sys
from typing import Any

import torch
import transformers


def class_of(config: Any) -> Any:
    if hasattr(config, "vision_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def is_of_text(name: str) -> bool:
    """For a tensor of a model that also sees images."""
    return name.startswith(("model.language_model.", "lm_head."))


def attention_of(config: Any) -> str:
    """SDPA drops a cap on the scores, and refuses sinks."""
    return "eager" if config.model_type in ("gemma2", "gpt_oss") else "sdpa"


def load(folder: str, dtype: torch.dtype) -> Any:
    """Exits unless the files hold exactly the model's tensors."""
    config = transformers.AutoConfig.from_pretrained(folder)
    model, problems = class_of(config).from_pretrained(
        folder,
        dtype=dtype,
        output_loading_info=True,
        attn_implementation=attention_of(config),
        experts_implementation="eager",
    )
    if any(problems.values()):
        sys.exit(f"error: the weights of {folder} do not fit the model: {problems}")
    return model
