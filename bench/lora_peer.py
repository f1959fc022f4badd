"""PEFT's side of the LoRA benchmark."""

from __future__ import annotations

import argparse

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from peer_step import time_step
from peers import serve
from workload import load_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark")
    parser.add_argument("--micro-batch", type=int, default=1)
    parser.add_argument("--compile", action="store_true", help="use torch.compile on each layer")
    parser.add_argument("--checkpointing", action="store_true", help="recompute each layer")
    arguments = parser.parse_args()

    config = load_config(arguments.benchmark)
    train, lora = config["train"], config["lora"]
    base = AutoModelForCausalLM.from_pretrained(
        config["model"]["from"], dtype=torch.float32, use_cache=False
    )
    if arguments.checkpointing:
        base.gradient_checkpointing_enable()
    adapters = LoraConfig(r=lora["rank"], lora_alpha=lora["alpha"], target_modules="all-linear")
    model = get_peft_model(base, adapters).train()
    if arguments.compile:
        for layer in base.model.layers:
            layer.compile()
        base.loss_function = torch.compile(base.loss_function)
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(trained, config["optimizer"]["lr"], fused=True)

    def timed_step() -> float:
        batch = torch.randint(base.config.vocab_size, (train["global_batch"], train["seq_len"]))
        parts = batch.split(arguments.micro_batch)
        losses = (model(part, labels=part).loss * len(part) / len(batch) for part in parts)
        return time_step(losses, optimizer)

    serve(timed_step)


if __name__ == "__main__":
    main()
