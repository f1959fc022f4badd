"""A parity case for each way in which a family departs from Llama's attention, norms or experts.

Windows, caps and original contexts are small enough to change every result. Each case spells its
keys as some published models do.
"""

from __future__ import annotations

from typing import Any

from parity.case import SMALL, Case


def _case(model: dict[str, Any], seq_len: int = 23, **options: Any) -> Case:
    batch, micro_batch = 4, 2
    return Case(model, seq_len, batch, micro_batch, seq_len * 3 // 4, published=True, **options)


def _without(*keys: str) -> dict[str, Any]:
    return {key: value for key, value in SMALL.items() if key not in keys}


def _text_part(family: str, text: dict[str, Any], **keys: Any) -> dict[str, Any]:
    return {"model_type": family, "vocab_size": text["vocab_size"], "text_config": text, **keys}


_WINDOW = {"sliding_window": 5}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
_YARN |= {"beta_fast": 2.0, "beta_slow": 0.25}
_GEMMA = SMALL | _WINDOW | {"query_pre_attn_scalar": 3}
_GEMMA3 = _GEMMA | {"model_type": "gemma3_text"}
_QWEN35 = SMALL | {
    "model_type": "qwen3_5_text",
    "head_dim": 16,
    "rms_norm_eps": 1e-3,  # A head's output can be nearly 0, and its norm would magnify rounding.
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 12,
}
_BALANCED = {"output_router_logits": True, "router_aux_loss_coef": 0.1}
_DEEPSEEK = _without("head_dim") | {
    "model_type": "deepseek_v3",
    "num_key_value_heads": 4,
    "kv_lora_rank": 10,
    "qk_nope_head_dim": 8,
    "qk_rope_head_dim": 8,
    "v_head_dim": 8,
    "moe_intermediate_size": 6,
    "first_k_dense_replace": 1,
    "rope_theta": 100.0,
}
# Adam would magnify the rounding of gradients near 0: a key's bias in lanes that do not turn, and
# weights behind a clamp.
_DAMPED = {"eps": 1e-5}

DENSE_CASES = {
    "mistral-window": _case(SMALL | _WINDOW | {"model_type": "mistral", "rope_theta": 500.0}),
    # Only the last two layers slide.
    "qwen2-window": _case(
        SMALL
        | _WINDOW
        | {"model_type": "qwen2", "num_hidden_layers": 3, "rope_theta": 50.0}
        | {"use_sliding_window": True, "max_window_layers": 1, "rope_scaling": _YARN}
    ),
    "gemma2": _case(
        _GEMMA
        | {"model_type": "gemma2", "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
    ),
    # The keys of transformers 4, and a cap that transformers ignores.
    "gemma3-text": _case(
        _GEMMA3
        | {"num_hidden_layers": 3, "sliding_window_pattern": 2, "attn_logit_softcapping": 2.0}
        | {"rope_theta": 900.0, "rope_local_base_freq": 30.0, "final_logit_softcapping": 3.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}
    ),
    # The keys of transformers 5, beside a vision encoder.
    "gemma3": _case(
        _text_part(
            "gemma3",
            _GEMMA3
            | {"layer_types": ["full_attention", "sliding_attention"]}
            | {
                "rope_parameters": {
                    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 70.0},
                    "sliding_attention": {"rope_type": "default", "rope_theta": 400.0},
                }
            },
            vision_config={"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
            | {"num_attention_heads": 1, "image_size": 4, "patch_size": 2},
            mm_tokens_per_image=4,
        )
    ),
    # The sequence is longer than the original context, and three quarters of a head turn.
    "phi3": _case(
        _without("head_dim")
        | _WINDOW
        | {
            "model_type": "phi3",
            "hidden_size": 32,
            "pad_token_id": 2,
            "partial_rotary_factor": 0.75,
        }
        | {"max_position_embeddings": 64, "original_max_position_embeddings": 16}
        | {
            "rope_scaling": {
                "type": "longrope",
                "short_factor": [1.0, 1.1, 1.2],
                "long_factor": [1.5, 2.5, 4.0],
            }
        }
    ),
    # The layer without positions slides.
    "smollm3": _case(
        SMALL
        | _WINDOW
        | {"model_type": "smollm3", "no_rope_layers": [0, 1], "use_sliding_window": True}
        | {"rope_theta": 500.0, "pad_token_id": None}
    ),
    "olmo3": _case(
        SMALL
        | _WINDOW
        | {"model_type": "olmo3", "layer_types": ["sliding_attention", "full_attention"]}
        | {
            "rope_parameters": {
                "full_attention": _YARN | {"rope_theta": 100.0, "attention_factor": 1.3},
                "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
            }
        }
    ),
    "gpt-neox": _case(
        _without("head_dim", "num_key_value_heads")
        | {"model_type": "gpt_neox", "hidden_size": 32, "rotary_pct": 0.5, "rotary_emb_base": 50},
        optimizer=_DAMPED,
    ),
    # Two chunks and a part of a third.
    "qwen3.5-text": _case(
        _QWEN35 | {"full_attention_interval": 2, "rope_theta": 500.0}, seq_len=139
    ),
    "qwen3.5": _case(
        _text_part(
            "qwen3_5",
            _QWEN35
            | {"layer_types": ["full_attention", "linear_attention"], "linear_conv_kernel_dim": 3}
            | {
                "rope_parameters": {"rope_type": "default", "rope_theta": 100.0}
                | {"partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]}
                | {"mrope_interleaved": True}
            },
            vision_config={"depth": 1, "hidden_size": 4, "intermediate_size": 4, "num_heads": 1}
            | {"out_hidden_size": 20, "patch_size": 2, "num_position_embeddings": 4},
        )
    ),
}

# In 16 bits, a close choice of experts could fall the other way.
ROUTED_CASES = {
    # A dense layer between two with experts.
    "qwen3-moe": _case(
        SMALL
        | _BALANCED
        | {"model_type": "qwen3_moe", "num_hidden_layers": 3, "mlp_only_layers": [1]}
        | {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 6}
        | {"rope_theta": 500.0}
    ),
    "gpt-oss": _case(
        SMALL
        | _WINDOW
        | _BALANCED
        | {"model_type": "gpt_oss", "num_local_experts": 3, "num_experts_per_tok": 2}
        | {"rope_theta": 50.0, "rope_scaling": _YARN | {"truncate": False}},
        clamped=True,
        optimizer=_DAMPED,
    ),
    "deepseek-v3": _case(
        _DEEPSEEK
        | {"q_lora_rank": 12, "n_routed_experts": 8, "num_experts_per_tok": 3}
        | {"n_group": 4, "topk_group": 2, "n_shared_experts": 2}
        | {"rope_scaling": _YARN | {"mscale": 1.0, "mscale_all_dim": 0.7}}
    ),
}

VARIANT_CASES = DENSE_CASES | ROUTED_CASES
