"""Trains a model with transformers in float64, running each conversation alone.

Every step takes all the records, so the result does not depend on how gptc packs them.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import torch
import transformers

from parity.compare import GRADIENTS_FILE
from parity.make_fixtures import OPTIMIZER, make_optimizer, save, trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "records", "run"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--template", required=True, help="with marks around the answers")
    parser.add_argument("--steps", type=int, required=True)
    arguments = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float64)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    records = [
        tokenizer.apply_chat_template(
            json.loads(line)["messages"],
            chat_template=arguments.template,
            return_assistant_tokens_mask=True,
        )
        for line in arguments.records.read_text().splitlines()
    ]
    targets = sum(sum(record["assistant_masks"]) for record in records)
    parameters, lines = trained(model), []
    optimizer = make_optimizer(parameters, OPTIMIZER)
    for step in range(1, arguments.steps + 1):
        optimizer.zero_grad()
        loss = torch.zeros((), dtype=torch.float64)
        for record in records:
            ids, mask = torch.tensor(record["input_ids"]), torch.tensor(record["assistant_masks"])
            logits = model(ids[None], use_cache=False).logits[0, :-1]
            losses = torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none")
            loss = loss + (losses * mask[1:]).sum() / targets
        loss.backward()
        if step == 1:
            gradients = {name: each.grad for name, each in parameters.items()}
            save(gradients, torch.float32, arguments.run / GRADIENTS_FILE)
        norm = torch.nn.utils.clip_grad_norm_(parameters.values(), OPTIMIZER["clip"])
        optimizer.step()
        figures = {"loss": loss.item(), "grad_norm": norm.item(), "lr": OPTIMIZER["lr"]}
        lines.append(json.dumps({"step": step, "targets": targets, **figures}) + "\n")
    (arguments.run / "metrics.jsonl").write_text("".join(lines))
    save(parameters, torch.float32, arguments.run / "model.safetensors")


if __name__ == "__main__":
    main()
