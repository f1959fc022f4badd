"""A tiny chat model's tokenizer, and a way to prepare a file for it."""

import json
import shutil

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from gptc_compiler.prepare import prepare
from helpers import TEMPLATE, Prepared, json_lines


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "</s>", "<|open|>", "<|close|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(["user\nassistant\nThe sky is blue"], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    # A saved limit must not cut a record short.
    tokenizer.enable_truncation(8)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture
def base_model(model, tmp_path):
    """The same without a template."""
    return shutil.copytree(model, tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja"))


@pytest.fixture
def prepared(model, tmp_path, monkeypatch):
    """Prepares records, or a file's bytes. Returns a `Prepared`, or the bytes for text."""
    monkeypatch.chdir(tmp_path)

    def run(*records, name="data.jsonl", template=None, **request):
        given = records[0] if isinstance(records[0], bytes) else json_lines(*records)
        (tmp_path / name).write_bytes(given)
        if template:
            (tmp_path / "own.jinja").write_text(template)
            request["chat_template"] = "own.jinja"
        prepare(**{"input": name, "output": "out", "model": str(model)} | request)
        output = tmp_path / "out"
        return output.read_bytes() if request.get("format") == "text" else Prepared(output, model)

    return run
