"""Times PyTorch's training step for the GPU kit: torch.compile, bf16, fused AdamW, a chunked loss.

Prints one JSON object. Each block is compiled, as torchtitan does, and so is the loss of a chunk.
"""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path
from statistics import median

import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.nn import functional

from peer_model import hidden_states, make_model, make_optimizer, run_block

LOSS_CHUNK = 8192
WARM_UP_STEPS = 2


def summed_loss(rows: torch.Tensor, head: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(functional.linear(rows, head).float(), targets, reduction="sum")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    config, device = json.loads(arguments.config.read_text()), arguments.device
    shape, train = config["model"], config["train"]
    tokens_per_step = train["global_batch"] * train["seq_len"]

    torch.manual_seed(0)
    model = make_model(config).to(device)
    optimizer = make_optimizer(model)
    block_runner, chunk_loss = torch.compile(run_block), torch.compile(summed_loss)

    def accumulate(batch: torch.Tensor) -> torch.Tensor:
        """Each chunk's logits are freed by its own backward pass before the next are made."""
        with torch.autocast(device, torch.bfloat16):
            hidden = hidden_states(model, shape, batch[:, :-1], block_runner, torch.bfloat16)
        hidden = hidden.bfloat16()
        chunks = [rows.requires_grad_() for rows in hidden.detach().split(LOSS_CHUNK)]
        total = torch.zeros((), device=device)
        for rows, targets in zip(chunks, batch[:, 1:].flatten().split(LOSS_CHUNK)):
            with torch.autocast(device, torch.bfloat16):
                loss = chunk_loss(rows, model.head.weight, targets) / tokens_per_step
            loss.backward()
            total += loss.detach()
        hidden.backward(torch.cat([rows.grad for rows in chunks]))
        return total

    seconds, losses = [], []
    for _ in range(train["steps"]):
        size = (train["global_batch"], train["seq_len"] + 1)
        start = time.perf_counter()
        batch = torch.randint(shape["vocab_size"], size, device=device)
        loss = torch.stack([accumulate(micro) for micro in batch.split(train["micro_batch"])]).sum()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())  # Also waits for the GPU.
        seconds.append(time.perf_counter() - start)

    report = {
        "version": torch.__version__,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "compiled_graphs": counters["stats"]["unique_graphs"],
        "first_loss": losses[0],
        "tokens_per_second": tokens_per_step / median(seconds[WARM_UP_STEPS:]),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
