"""Trains a model with TRL's DPOTrainer on all of a file's pairs at once, and prints its log.

usage: python -m parity.trl_dpo MODEL PAIRS STEPS
"""

from __future__ import annotations

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import datasets
import torch
import transformers
import trl


def main(folder: str, file: str, steps: str) -> None:
    records = [json.loads(line) for line in Path(file).read_text().splitlines()]
    with tempfile.TemporaryDirectory() as output, contextlib.redirect_stdout(sys.stderr):
        settings = trl.DPOConfig(
            output,
            per_device_train_batch_size=len(records),
            max_steps=int(steps),
            learning_rate=1e-3,
            lr_scheduler_type="constant",
            adam_beta2=0.95,
            logging_steps=1,
            save_strategy="no",
            report_to=[],
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
        )
        model, reference = (
            transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
            for _ in range(2)
        )
        trainer = trl.DPOTrainer(
            model,
            reference,
            args=settings,
            train_dataset=datasets.Dataset.from_list(records),
            processing_class=transformers.AutoTokenizer.from_pretrained(folder),
        )
        trainer.train()
    print(json.dumps([each for each in trainer.state.log_history if "loss" in each]))


if __name__ == "__main__":
    main(*sys.argv[1:])
