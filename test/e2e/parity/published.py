"""The shapes of published models, with the parameter counts that transformers gives them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)


def _model(family: str, sizes: tuple[int, ...], **keys: Any) -> dict[str, Any]:
    return {"model_type": family, **dict(zip(_SIZES, sizes)), **keys}


def _llama3(factor: float) -> dict[str, Any]:
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    context = {"original_max_position_embeddings": 8192}
    return {
        "max_position_embeddings": 131072,
        "rope_theta": 5e5,
        "rope_scaling": {"rope_type": "llama3", "factor": factor, **bands, **context},
    }


_TIED = {"tie_word_embeddings": True}

PUBLISHED = {
    "llama3.1-8b": (
        _model("llama", (128256, 4096, 14336, 32, 32, 8), **_llama3(8.0)),
        8_030_261_248,
    ),
    "llama3.2-1b": (
        _model("llama", (128256, 2048, 8192, 16, 32, 8), **_llama3(32.0), **_TIED),
        1_235_814_400,
    ),
    "olmo2-7b": (_model("olmo2", (100352,), rope_theta=5e5), 7_298_617_344),
    "qwen2.5-7b": (
        _model("qwen2", (152064, 3584, 18944, 28, 28, 4), rope_theta=1e6),
        7_615_616_512,
    ),
    "qwen3-0.6b": (
        _model("qwen3", (151936, 1024, 3072, 28, 16, 8), rope_theta=1e6, **_TIED),
        596_049_920,
    ),
    "mistral-7b": (_model("mistral", ()), 7_241_732_096),
    "mixtral-8x7b": (_model("mixtral", ()), 46_702_792_704),
}


def write_config(model: dict[str, Any], folder: Path) -> Path:
    """Writes `model` as config.json, and returns a configuration that starts from it."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model))
    config = {"model": {"from": "config.json"}, "train": {"seq_len": 512, "global_batch": 1}}
    (folder / "train.json").write_text(json.dumps(config))
    return folder / "train.json"
