"""Small Hugging Face folders, written without transformers."""

import json
import shutil

import numpy as np
from safetensors.numpy import load_file, save_file

from driver import FIXTURES, HERE

# Of 48 tokens, with <|endoftext|> as 0 and the letters of these words.
TOKENIZER = HERE / "released/62427dc/tokenizer.json"
WORDS = "the cat sees a red fox and then the old dog finds a small bird. "
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
END = "<|endoftext|>"


def read_json(file):
    return json.loads(file.read_text())


def update_json(file, **keys):
    file.write_text(json.dumps((read_json(file) if file.exists() else {}) | keys))


def update_tensors(folder, change):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def make_folder(folder, tokenizer=True):
    """A tied llama with as many tokens as its tokenizer, a text, and train.json beside it."""
    shutil.copytree(FIXTURES / "llama-tied/model", folder)
    update_json(folder / "config.json", vocab_size=48)

    def resize(tensors):
        tensors[EMBEDDING] = np.resize(tensors[EMBEDDING], (48, tensors[EMBEDDING].shape[1]))

    update_tensors(folder, resize)
    if tokenizer:
        shutil.copy(TOKENIZER, folder)
    (folder.parent / "words.txt").write_text(WORDS * 40)
    config = {
        "model": {"from": folder.name},
        "data": {"train": "words.txt"},
        "train": {"seq_len": 16, "global_batch": 2, "steps": 2},
        "optimizer": {"lr": 1e-2},
    }
    (folder.parent / "train.json").write_text(json.dumps(config))
    return folder
