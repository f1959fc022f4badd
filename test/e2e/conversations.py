"""A tiny chat model, and conversations for it."""

import json
import random
import shutil

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from driver import FIXTURES, GPTC, assignments, execute
from folders import WORDS, update_json

SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
END_OF_TEXT, START_OF_TURN, END_OF_TURN = 256, 257, 258
# gptc gets this without the marks, by which transformers finds the answers.
MARKED_TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
TEMPLATE = MARKED_TEMPLATE.replace("{% generation %}", "").replace("{% endgeneration %}", "")


def make_chat_model(folder, case="llama-grouped", template=TEMPLATE):
    """A parity fixture's model, with a token for each byte. It ends a text, but not yet a turn."""
    shutil.copytree(FIXTURES / case / "model", folder)
    config = json.loads((folder / "config.json").read_text())
    tensors, rng = load_file(folder / "model.safetensors"), np.random.default_rng(0)
    for name in sorted(tensors):
        if name.endswith(("embed_tokens.weight", "lm_head.weight")):
            tensors[name] = rng.normal(0, 0.2, (259, config["hidden_size"])).astype(np.float16)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    update_json(
        folder / "config.json",
        vocab_size=259,
        max_position_embeddings=512,
        eos_token_id=END_OF_TEXT,
        pad_token_id=None,
    )
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({each: index for index, each in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": SPECIALS[0]}
    settings |= {"chat_template": template} if template else {}
    update_json(folder / "tokenizer_config.json", **settings)
    return folder


def conversation(*texts):
    roles = ["user", "assistant"] * len(texts)
    return {"messages": [{"role": role, "content": text} for role, text in zip(roles, texts)]}


def random_conversations(count, seed=0):
    rng, words = random.Random(seed), WORDS.split()

    def text():
        return " ".join(rng.choices(words, k=rng.randint(1, 4)))

    return [conversation(*(text() for _ in range(rng.choice([2, 2, 4])))) for _ in range(count)]


def write_records(file, records):
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def write_config(folder, **sections):
    config = {
        "model": {"from": "model"},
        "data": {"train": "chat.jsonl", "split": [1]},
        "train": {"seq_len": 160, "global_batch": 2, "steps": 2, "precision": "fp32"},
        "optimizer": {"lr": 1e-3, "schedule": "constant"},
    }
    for name, keys in sections.items():
        config[name] = config.get(name, {}) | keys
    (folder / "chat.json").write_text(json.dumps(config))
    return folder / "chat.json"


def show(config, settings=None, count=10**6):
    """What `gptc data` says."""
    words = [GPTC, "data", config, "--json", "--show", count, *assignments(settings)]
    return json.loads(execute(*words).stdout)


def chat(model, turns, *options):
    """The answers of `gptc chat` to piped turns."""
    script = 'printf "%s" "$1" | "${@:2}"'
    done = execute("bash", "-c", script, "-", "\n".join(turns), GPTC, "chat", model, *options)
    return done.stdout.splitlines()
