"""The parity cases. Their sizes divide nothing: not each other, a vector or a tile."""

from __future__ import annotations

from typing import Any

from parity.case import SMALL, Case
from parity.families import VARIANT_CASES

_GPT2 = {"model_type": "gpt2", "n_layer": 2, "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
_LLAMA = {"model_type": "llama", "num_hidden_layers": 2}

# Every target, precision and sanitizer runs these.
CASES = {
    # Head size 24, biases, the tanh GELU, ignored targets and accumulation.
    "gpt2-biases": Case(
        model={**_GPT2, "vocab_size": 101, "n_positions": 37, "n_embd": 48, "n_head": 2},
        seq_len=37,
        global_batch=6,
        micro_batch=2,
        loss_chunk=29,
        ignore_token=7,
    ),
    # Head size 80, no biases, the erf GELU, unused positions, and several tiles of attention.
    "gpt2-plain": Case(
        model={
            **_GPT2,
            "vocab_size": 67,
            "n_positions": 140,
            "n_embd": 80,
            "n_head": 1,
            "n_inner": 90,
            "activation_function": "gelu",
            "layer_norm_epsilon": 1e-3,
        },
        seq_len=131,
        global_batch=1,
        micro_batch=1,
        loss_chunk="off",
        bias=False,
        optimizer={"betas": [0.8, 0.99]},
    ),
    # Head size 24, grouped heads wider than the model, untied, biases, a padding row, accumulation.
    "llama-grouped": Case(
        model={
            **_LLAMA,
            "vocab_size": 127,
            "hidden_size": 48,
            "intermediate_size": 100,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 24,
            # Lanes that barely turn would leave the key bias with a gradient of mere noise.
            "rope_theta": 500.0,
            "attention_bias": True,
            "mlp_bias": True,
            "pad_token_id": 3,
        },
        seq_len=43,
        global_batch=4,
        micro_batch=2,
        loss_chunk=31,
        ignore_token=126,
    ),
    # Head size 80, tied, no biases, and no clipping.
    "llama-tied": Case(
        model={
            **_LLAMA,
            "vocab_size": 53,
            "hidden_size": 44,
            "intermediate_size": 70,
            "num_attention_heads": 2,
            "head_dim": 80,
            "tie_word_embeddings": True,
            "rms_norm_eps": 1e-3,
        },
        seq_len=71,
        global_batch=2,
        micro_batch=2,
        loss_chunk=53,
        optimizer={"clip": 0},
    ),
}


def _small(model: dict[str, Any]) -> Case:
    return Case(SMALL | model, seq_len=23, global_batch=2, micro_batch=1, loss_chunk=17)


# Each departs from Llama in one way, and spells its keys as some published models do.
FAMILY_CASES = {
    # Its pairs take 6, 14, 30 and 64 or more positions a turn: one stays, two blend, five slow.
    "llama-scaled": _small(
        {
            "model_type": "llama",
            "head_dim": 16,
            "rope_theta": 500.0,
            "rope_scaling": {
                "rope_type": "llama3",
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 32,
            },
            "eos_token_id": [27, 28],
        }
    ),
    # The shortest window that hides nothing.
    "mistral": _small({"model_type": "mistral", "sliding_window": 23, "torch_dtype": "float16"}),
    # The padding row is the family's default.
    "olmo2": _small({"model_type": "olmo2", "attention_bias": True, "eos_token_id": 5}),
    # A window that is off, and a base at which every lane of the key bias has a gradient.
    "qwen2": _small(
        {
            "model_type": "qwen2",
            "rope_theta": 50.0,
            "sliding_window": 4,
            "use_sliding_window": False,
            "max_window_layers": 0,
        }
    ),
    "qwen3": _small(
        {
            "model_type": "qwen3",
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0},
            "layer_types": ["full_attention", "full_attention"],
            "sliding_window": None,
            "dtype": "float16",
        }
    ),
}

_MIXTRAL = SMALL | {"model_type": "mixtral", "num_local_experts": 5, "rope_theta": 500.0}

# Each batch is four micro-batches, so that four ranks take the same ones.
EXPERT_CASES = {
    "mixtral": Case(
        model=_MIXTRAL | {"output_router_logits": True, "router_aux_loss_coef": 0.1},
        seq_len=23,
        global_batch=8,
        micro_batch=2,
        loss_chunk=17,
    ),
    # No auxiliary loss. The idle expert's row of the router has a gradient of mere rounding.
    "mixtral-crowded": Case(
        model=_MIXTRAL,
        seq_len=23,
        global_batch=8,
        micro_batch=2,
        loss_chunk=17,
        optimizer={"eps": 1e-5},
        crowded=True,
    ),
    # Biases, three choices, ignored targets, and all that Megatron does otherwise.
    "gpt2-experts": Case(
        model={
            **_GPT2,
            "vocab_size": 29,
            "n_positions": 23,
            "n_embd": 20,
            "n_head": 2,
            "n_inner": 22,
        },
        seq_len=23,
        global_batch=8,
        micro_batch=2,
        loss_chunk=17,
        ignore_token=7,
        experts={
            "num_local_experts": 7,
            "num_experts_per_tok": 3,
            "router_softmax": "before",
            "output_router_logits": True,
            "router_aux_loss_coef": 0.1,
            "router_aux_loss_convention": "megatron",
            "router_aux_loss_scope": "sequence",
            "router_z_loss_coef": 0.01,
        },
    ),
}


def _with_heads_of(size: int, seq_len: int) -> Case:
    heads = {"head_dim": size, "num_attention_heads": 2, "num_key_value_heads": 1}
    model = SMALL | heads | {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 16}
    return Case(model, seq_len, global_batch=2, micro_batch=2, loss_chunk="off")


# Real models' head sizes, each of which has attention kernels of its own. Some libraries treat a
# length that divides by 128 apart.
HEAD_CASES = {
    "heads-64": _with_heads_of(64, seq_len=256),
    "heads-128": _with_heads_of(128, seq_len=133),
    "heads-256": _with_heads_of(256, seq_len=70),
}

# Rotary and learned positions under a document mask. A sequence spans several tiles.
DOCUMENT_CASES = {
    "llama-documents": Case(
        model=SMALL | {"model_type": "llama", "rope_theta": 500.0},
        seq_len=141,
        global_batch=2,
        micro_batch=1,
        loss_chunk=53,
        document_end=5,
    ),
    "gpt2-documents": Case(
        model={**_GPT2, "vocab_size": 29, "n_positions": 75, "n_embd": 16, "n_head": 2},
        seq_len=75,
        global_batch=4,
        micro_batch=2,
        loss_chunk="off",
        document_end=5,
    ),
}

_ALL_LINEAR = {"r": 8, "lora_alpha": 12, "target_modules": "all-linear"}
_ADAPTED_GPT2 = {**_GPT2, "vocab_size": 29, "n_positions": 23, "n_embd": 32, "n_head": 2}
_ADAPTED_GPT2 |= {"n_inner": 48}
_ADAPTED_LLAMA = SMALL | {"model_type": "llama", "rope_theta": 500.0}


def _adapted(model: dict[str, Any], lora: dict[str, Any], nf4: str = "") -> Case:
    return Case(model, 23, global_batch=4, micro_batch=2, loss_chunk=17, lora=lora, nf4=nf4)


# PEFT trains these, from an adapter that it saved.
ADAPTER_CASES = {
    # Transposed weights with biases, and one adapter for all of Q, K and V.
    "lora-gpt2": _adapted(_ADAPTED_GPT2, _ALL_LINEAR | {"fan_in_fan_out": True}),
    # Packed matrices, a tied head and the rank-stabilized scale.
    "lora-llama": _adapted(
        _ADAPTED_LLAMA | {"tie_word_embeddings": True}, _ALL_LINEAR | {"use_rslora": True}
    ),
    # Parts of packed matrices, an odd rank, and the embedding and the head in full.
    "lora-llama-parts": _adapted(
        _ADAPTED_LLAMA | {"attention_bias": True},
        {"r": 3, "lora_alpha": 3, "target_modules": ["q_proj", "v_proj", "up_proj"]}
        | {"modules_to_save": ["embed_tokens", "lm_head"]},
    ),
    "lora-mixtral": _adapted(
        _MIXTRAL | {"num_local_experts": 3},
        {"r": 4, "lora_alpha": 8, "target_modules": ["q_proj", "o_proj", "w1", "w2", "w3"]},
    ),
    # Rows of whole words of codes, whose blocks run on into the next row.
    "qlora-gpt2": _adapted(_ADAPTED_GPT2, _ALL_LINEAR | {"fan_in_fan_out": True}, "streamed"),
    # Double quantization, and rows that start in the middle of a word or, once split, of a byte.
    "qlora-llama": _adapted(_ADAPTED_LLAMA, _ALL_LINEAR, "saved"),
}

ALL_CASES = CASES | FAMILY_CASES | EXPERT_CASES | HEAD_CASES | DOCUMENT_CASES | VARIANT_CASES
# transformers has a class for these.
EXPORTED_CASES = {
    name: case for name, case in (CASES | FAMILY_CASES | EXPERT_CASES).items() if not case.experts
}

_LLAMA = {"model_type": "llama", **SMALL}
_MIXTRAL = {"model_type": "mixtral", **SMALL, "num_local_experts": 4, "num_experts_per_tok": 2}
_PAIRS = {"data": {"train": "tokens.bin", "order": "sequential", "split": [1]}}
_GROUPS = [
    {"parameters": ["*norm*"], "lr": 3e-3, "weight_decay": 0.5},
    {"parameters": ["*.down_proj.weight", "*embed*"], "lr": 4e-4},
    {"parameters": ["lm_head*"], "weight_decay": 0},
]
_EXAMPLES = "../../../../examples"
# Of another family and width than its student, and with a cap on its logits that bites.
TEACHER = Case(
    {"model_type": "gemma2", **SMALL, "hidden_size": 24, "final_logit_softcapping": 2.0}
    | {"query_pre_attn_scalar": 8, "sliding_window": 7},
    *(18, 4, 2, 23),
)
OBJECTIVE_CASES = {
    "dpo": Case(_LLAMA, 96, 8, 2, 50, sections=_PAIRS | {"dpo": {"beta": 0.3}}),
    "simpo-lion": Case(
        *(_LLAMA, 96, 8, 2, 50),
        optimizer={"graph": f"{_EXAMPLES}/lion.mlir", "groups": _GROUPS},
        sections=_PAIRS | {"dpo": {"beta": 2}, "objective": {"graph": f"{_EXAMPLES}/simpo.mlir"}},
    ),
    "distill": Case(
        *(_LLAMA, 18, 4, 2, 23),
        ignore_token=28,
        sections={"distill": {"teacher": "teacher", "temperature": 2, "weight": 0.7}},
    ),
    "muon": Case(
        *(_LLAMA | {"num_hidden_layers": 3}, 18, 4, 2, 23),
        optimizer={"kind": "muon", "groups": _GROUPS},
    ),
    "muon-experts": Case(_MIXTRAL, 18, 4, 2, 23, optimizer={"kind": "muon"}),
}
