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


def _yarn(factor: float, context: int, **keys: Any) -> dict[str, Any]:
    scaling = {"rope_type": "yarn", "factor": factor, "original_max_position_embeddings": context}
    return {"max_position_embeddings": int(factor * context), "rope_scaling": scaling | keys}


_TIED = {"tie_word_embeddings": True}
_GEMMA3 = {"head_dim": 256, "rope_theta": 1e6, "rope_local_base_freq": 1e4}
_GEMMA3_4B = _model("gemma3_text", (262208, 2560, 10240, 34), sliding_window=1024)
_GEMMA3_4B["rope_scaling"] = {"rope_type": "linear", "factor": 8.0}
_QWEN35 = _model("qwen3_5_text", (248320, 1024, 3584, 24, 8, 2), linear_num_value_heads=16, **_TIED)
_QWEN35["rope_parameters"] = {
    "rope_type": "default",
    "rope_theta": 1e7,
    "partial_rotary_factor": 0.25,
}
_QWEN35["rope_parameters"] |= {"mrope_section": [11, 11, 10], "mrope_interleaved": True}
# The published divisors were found by a search. These have only their count and their range.
_LONGROPE = {
    "type": "longrope",
    "short_factor": [1 + pair / 25 for pair in range(48)],
    "long_factor": [1 + pair * 1.35 for pair in range(48)],
}
_REMOTE_CODE = {"auto_map": {"AutoModelForCausalLM": "modeling.Model"}}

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
    "gemma2-9b": (
        _model("gemma2", (256000, 3584, 14336, 42, 16, 8), hidden_act="gelu_pytorch_tanh"),
        9_241_705_984,
    ),
    "gemma3-1b": (
        _model("gemma3_text", (262144, 1152, 6912, 26, 4, 1), sliding_window=512, **_GEMMA3),
        999_885_952,
    ),
    # These two count only their text parts.
    "gemma3-4b": ({"model_type": "gemma3", "text_config": _GEMMA3_4B}, 3_880_263_168),
    "qwen3.5-0.8b": ({"model_type": "qwen3_5", "text_config": _QWEN35, **_TIED}, 752_393_024),
    "phi3.5-mini": (
        _model(
            "phi3",
            (),
            max_position_embeddings=131072,
            sliding_window=262144,
            rope_scaling=_LONGROPE,
            **_REMOTE_CODE,
        ),
        3_821_079_552,
    ),
    "smollm3-3b": (
        _model("smollm3", (), rope_theta=5e6, no_rope_layers=[1, 1, 1, 0] * 9),
        3_075_098_624,
    ),
    "olmo3-7b": (_model("olmo3", (100278,), rope_theta=5e5, **_yarn(8.0, 8192)), 7_298_011_136),
    "pythia-70m": (_model("gpt_neox", (50304, 512, 2048, 6, 8), rotary_pct=0.25), 70_426_624),
    "qwen3-30b-a3b": (
        _model(
            "qwen3_moe",
            (151936, 2048, 6144, 48),
            head_dim=128,
            rope_theta=1e6,
            norm_topk_prob=True,
            mlp_only_layers=[],
        ),
        30_532_122_624,
    ),
    "gpt-oss-20b": (
        _model(
            "gpt_oss",
            (201088, 2880, 2880, 24),
            num_local_experts=32,
            quantization_config={"quant_method": "mxfp4"},
            **_yarn(32.0, 4096, truncate=False),
        ),
        20_914_757_184,
    ),
    "deepseek-v3": (
        _model(
            "deepseek_v3",
            (),
            scoring_func="sigmoid",
            moe_layer_freq=1,
            **_REMOTE_CODE,
            **_yarn(40.0, 4096, mscale=1.0, mscale_all_dim=1.0),
        ),
        671_026_404_352,
    ),
}


def write_config(model: dict[str, Any], folder: Path) -> Path:
    """Writes `model` as config.json, and returns a configuration that starts from it."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model))
    config = {"model": {"from": "config.json"}, "train": {"seq_len": 512, "global_batch": 1}}
    (folder / "train.json").write_text(json.dumps(config))
    return folder / "train.json"
