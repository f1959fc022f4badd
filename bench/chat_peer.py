"""TRL's side of chat_speed.py, whose request is the argument. Writes each step's figures."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
import trl

# The model's own template, with the marks by which TRL finds the answers.
TEMPLATE = (
    "{{ '<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n' }}{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' }}"
    "{% if message.role == 'assistant' %}{% generation %}{{ message.content + '<|im_end|>' }}"
    "{% endgeneration %}{% else %}{{ message.content + '<|im_end|>' }}{% endif %}{{ '\n' }}"
    "{% endfor %}"
)


def options_of(setting: str, records: int, sequences: int) -> dict[str, Any]:
    """`records` or packed `sequences` make an optimizer step."""

    def split(total: int, at_once: int) -> dict[str, Any]:
        return {
            "per_device_train_batch_size": at_once,
            "gradient_accumulation_steps": total // at_once,
        }

    return {
        "alone": split(records, 1),
        "padded": split(records, 2),
        "grouped": split(records, 2) | {"train_sampling_strategy": "group_by_length"},
        "flattened": split(records, 4) | {"padding_free": True},
        "packed": split(sequences, 1) | {"packing": True},
        "compiled": split(sequences, 1)
        | {"packing": True, "torch_compile": True, "pad_to_multiple_of": 1024},
    }[setting]


def main() -> None:
    request = json.loads(sys.argv[1])
    lines = Path(request["records"]).read_text().splitlines()
    tokenizer = transformers.AutoTokenizer.from_pretrained(request["model"])
    tokenizer.chat_template = TEMPLATE
    options = {"train_sampling_strategy": "sequential"} | options_of(
        request["setting"], len(lines) // request["steps"], request["batch"]
    )
    steps: list[dict[str, float]] = []

    class Timer(transformers.TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            steps.append({"targets": 0, "step_seconds": -time.perf_counter()})

        def on_step_end(self, *_: Any, **__: Any) -> None:
            steps[-1]["step_seconds"] += time.perf_counter()

    class CountingTrainer(trl.SFTTrainer):
        def training_step(self, model: Any, inputs: Any, *more: Any) -> Any:
            steps[-1]["targets"] += int((inputs["labels"][:, 1:] != -100).sum())
            return super().training_step(model, inputs, *more)

    with tempfile.TemporaryDirectory() as folder:
        config = trl.SFTConfig(
            folder,
            max_steps=request["steps"] + 1,
            max_length=request["sequence"],
            learning_rate=1e-5,
            assistant_only_loss=True,
            gradient_checkpointing=False,
            optim="adamw_torch_fused",
            bf16=False,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
            **options,
        )
        CountingTrainer(
            transformers.AutoModelForCausalLM.from_pretrained(
                request["model"], dtype=torch.float32
            ),
            config,
            train_dataset=datasets.Dataset.from_list([json.loads(line) for line in lines]),
            processing_class=tokenizer,
            callbacks=[Timer()],
        ).train()
    Path(request["output"]).write_text(json.dumps(steps))


if __name__ == "__main__":
    main()
