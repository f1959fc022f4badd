"""Writes model folders with random settings, and says what transformers makes of any folder.

make FOLDER MODELS TOKENIZERS   writes model-N/ and tokenizer-N/, each from the seed N
use TEXT SEQ_LEN FOLDER...      prints, as JSON, each folder's ids, and any model's loss

`make` needs transformers 5; `use` also runs under 4.57.
"""

from __future__ import annotations

import json
import logging
import random
import sys
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import normalizers, pre_tokenizers, processors

TEXT = (
    "the quick<plan>fox sees 12 dogs <s>and<|endoftext|> the fox </s>rests,\n café  <pad> the"
    "<end>dog <extra> of the <unk>night 2024 quickly"
)
QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FAMILIES = ["llama", "gpt2", "mixtral", "qwen2", "olmo2", "qwen3", "mistral"]
UNSCALED = ("gpt2", "olmo2")  # Transformers 4 refuses Llama 3's rotary scaling in OLMo 2.
VOCABULARY = 320
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 2.0,
    "original_max_position_embeddings": 8,
}


def write_json(file: Path, value: Any) -> None:
    file.write_text(json.dumps(value))


def make_pipeline(draw: random.Random, kind: str) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=290, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([TEXT, "the fox 2024 12 the dog"] * 2, trainer)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    if kind == "Qwen2Tokenizer" or (kind != "GPT2Tokenizer" and draw.random() < 0.5):
        split = pre_tokenizers.Split(tokenizers.Regex(QWEN), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, tokenizer.pre_tokenizer])
        tokenizer.normalizer = normalizers.NFC()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=draw.random() < 0.2)
    tokenizer.add_special_tokens(
        draw.sample(["<|endoftext|>", "</s>", "<pad>"], draw.randint(0, 3))
    )
    if draw.random() < 0.3:
        tokenizer.add_tokens(["<unk>"])  # It is not special here, though a role may name it.
    if draw.random() < 0.4:
        tokenizer.add_special_tokens(["<s>"])
        first = [("<s>", tokenizer.token_to_id("<s>"))]
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=first)
    return tokenizer


def make_tokenizer(folder: Path, draw: random.Random, family: str) -> None:
    usual = {"gpt2": "GPT2Tokenizer", "qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer"}
    generic = "PreTrainedTokenizerFast"
    kind = usual.get(family) or draw.choice([generic, generic, "GPT2Tokenizer", "Qwen2Tokenizer"])
    tokenizer = make_pipeline(draw, kind)
    tokenizer.save(str(folder / "tokenizer.json"))

    config: dict[str, Any] = {}
    if family not in usual or draw.random() < 0.6:
        config["tokenizer_class"] = kind
    # New tokens are listed in the configuration, in the older file, or only by their roles.
    new = draw.sample(["<plan>", "<end>", "of the"], draw.randint(0, 3))
    numbered = {name: tokenizer.get_vocab_size() + place for place, name in enumerate(new)}
    listed = draw.random() < 0.6
    if listed:
        known = tokenizer.get_added_tokens_decoder()
        config["added_tokens_decoder"] = {key: token.__getstate__() for key, token in known.items()}
        for name, key in numbered.items():
            flags = ["lstrip", "rstrip", "single_word", "normalized", "special"]
            token = {flag: draw.random() < 0.3 for flag in flags}
            config["added_tokens_decoder"][key] = {"content": name, **token}
    elif new:
        write_json(folder / "added_tokens.json", numbered)

    roles = {"eos_token": ["<end>", "</s>"], "pad_token": ["<pad>", "fox"], "unk_token": ["<unk>"]}
    older = {}
    for role, names in roles.items():
        if draw.random() < 0.5:
            config[role] = draw.choice(names)
        if draw.random() < 0.3:
            older[role] = draw.choice(names)
    if older:
        write_json(folder / "special_tokens_map.json", older)
    optional = {
        "additional_special_tokens": ["<extra>"],
        "add_prefix_space": draw.random() < 0.5,
        "add_bos_token": True,
        "model_max_length": 12,
        "padding_side": "left",
    }
    config |= {key: value for key, value in optional.items() if draw.random() < 0.2}
    if draw.random() < 0.3:
        config["split_special_tokens"] = True
    if config:
        write_json(folder / "tokenizer_config.json", config)


def draw_settings(draw: random.Random, family: str) -> dict[str, Any]:
    keys: dict[str, Any] = {"vocab_size": VOCABULARY, "initializer_range": 0.2}
    keys |= {"bos_token_id": 1, "eos_token_id": 2, "tie_word_embeddings": draw.random() < 0.7}
    keys |= {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 8}
    if family == "gpt2":
        keys |= {"scale_attn_weights": draw.random() < 0.5, "n_positions": 16}
        return keys | {"activation_function": draw.choice(["gelu", "gelu_new"])}
    keys |= {"intermediate_size": 12, "num_key_value_heads": draw.choice([1, 2]), "head_dim": 4}
    keys |= {
        "max_position_embeddings": draw.choice([12, 64]),
        "pad_token_id": draw.choice([None, 5]),
    }
    if family == "mixtral":
        keys["num_local_experts"] = 3
    if family in ("llama", "qwen3", "olmo2"):
        keys["attention_bias"] = draw.random() < 0.5
    rotary = LLAMA3 if family not in UNSCALED and draw.random() < 0.5 else {"rope_type": "default"}
    return keys | {"rope_parameters": rotary | {"rope_theta": draw.choice([50.0, 1e4])}}


def make_model(folder: Path, draw: random.Random, family: str) -> None:
    torch.manual_seed(draw.randrange(1 << 30))
    config = transformers.AutoConfig.for_model(family, **draw_settings(draw, family))
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(draw.choice([torch.float32, torch.bfloat16]))
    model.save_pretrained(folder, save_original_format=draw.random() < 0.3)

    tensors = load_file(folder / "model.safetensors")
    embedding = next(name for name in tensors if "wte" in name or "embed_tokens" in name)
    if config.tie_word_embeddings:
        head = draw.choice(["trained", "trained", "copied", "alone", "absent"])
        if head != "absent":
            tensors["lm_head.weight"] = tensors[embedding].roll(int(head == "trained"), 0).clone()
        if head == "alone":
            del tensors[embedding]
    if family != "gpt2" and draw.random() < 0.5:
        tensors["model.rotary_emb.inv_freq"] = torch.ones(2)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    keys = json.loads((folder / "config.json").read_text())
    keys["release_label"] = {"by": "its publisher", "limits": [0, float("inf")]}
    if family not in UNSCALED and draw.random() < 0.4:
        keys["rope_scaling"] = LLAMA3 | {"factor": 2.0}
    if family == "mixtral":
        keys |= {"layer_types": ["full_attention"], "router_softmax": "before"}
    write_json(folder / "config.json", keys)
    (folder / "LICENSE").write_text("Do as you please.\n")


def make(root: Path, models: int, tokenizer_count: int) -> None:
    (root / "text.txt").write_text(TEXT)
    for kind, count in (("model", models), ("tokenizer", tokenizer_count)):
        for seed in range(count):
            folder, draw = root / f"{kind}-{seed}", random.Random(f"{kind} {seed}")
            folder.mkdir()
            family = FAMILIES[seed % len(FAMILIES)]
            if kind == "model":
                make_model(folder, draw, family)
            else:
                write_json(folder / "config.json", {"model_type": family})
            make_tokenizer(folder, draw, family)


class Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def use(folder: Path, text: str, seq_len: int) -> dict[str, Any]:
    """Goes the way that users do: model(**tokenizer(text)), and generate."""
    warnings = Warnings()
    logger = logging.getLogger("transformers")
    logger.addHandler(warnings)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(text, return_tensors="pt")
    result = {"ids": inputs["input_ids"][0].tolist(), "warnings": warnings.messages}
    result["special"] = {
        role: tokenizer.special_tokens_map.get(role) for role in ("bos_token", "pad_token")
    }
    result["end"] = tokenizer.eos_token_id
    if (folder / "model.safetensors").exists() and seq_len:
        # In transformers 4, only eager attention heeds GPT-2's `scale_attn_weights`.
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        )
        logits = model(**{key: value[:, :seq_len] for key, value in inputs.items()}).logits
        targets = inputs["input_ids"][0, 1 : seq_len + 1]
        result["loss"] = torch.nn.functional.cross_entropy(logits[0].double(), targets).item()
        model.generate(**{key: value[:, :4] for key, value in inputs.items()}, max_new_tokens=2)
        ends = model.generation_config.eos_token_id
        result["stops"] = ends if isinstance(ends, list) else [ends]
    logger.removeHandler(warnings)
    return result


def main() -> None:
    if sys.argv[1] == "make":
        make(Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
        return
    text, seq_len = Path(sys.argv[2]).read_text(), int(sys.argv[3])
    with torch.no_grad():
        print(json.dumps([use(Path(folder), text, seq_len) for folder in sys.argv[4:]]))


if __name__ == "__main__":
    main()
