"""What describes a parity case."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    model: dict[str, Any]  # A Hugging Face config.json.
    seq_len: int
    global_batch: int
    micro_batch: int
    loss_chunk: int | str
    bias: bool = True
    ignore_token: int | None = None
    optimizer: dict[str, Any] = field(default_factory=dict)
    experts: dict[str, Any] = field(default_factory=dict)  # Keys that only gptc reads.
    crowded: bool = False  # One expert gets every token, and one none.
    published: bool = False  # transformers itself saves the weights.
    clamped: bool = False  # Some inputs of the experts' activation are beyond its limits.
    document_end: int | None = None  # With this token, transformers runs each document alone.
    lora: dict[str, Any] = field(default_factory=dict)  # PEFT's LoraConfig.
    nf4: str = ""  # "streamed" if gptc quantizes the base, or "saved" if bitsandbytes has.
    sections: dict[str, Any] = field(default_factory=dict)  # More of gptc's configuration.


SMALL = {
    "num_hidden_layers": 2,
    "vocab_size": 29,
    "hidden_size": 20,
    "intermediate_size": 22,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
}
