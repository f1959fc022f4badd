"""Loads a model's tokenizer and chat template, by transformers."""

from pathlib import Path
from typing import Any

from gptc_compiler.errors import InputError, cause_of


def load_tokenizer(folder: str, chat_template: str | None = None) -> Any:
    """`chat_template` is a file that replaces the model's templates."""
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    if not any(Path(folder, name).is_file() for name in ("tokenizer.json", "vocab.json")):
        raise InputError(f"{folder}: there is no tokenizer.json")
    described = any(
        Path(folder, name).exists() for name in ("tokenizer_config.json", "config.json")
    )
    loader = AutoTokenizer if described else PreTrainedTokenizerFast
    try:
        tokenizer = loader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.no_padding()
    except Exception as error:  # The tokenizers library raises nothing more exact.
        raise InputError(f"{folder}: cannot load the tokenizer ({cause_of(error)})") from error
    if chat_template:
        try:
            tokenizer.chat_template = Path(chat_template).read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{chat_template}: this is not UTF-8; save it as UTF-8") from error
    return tokenizer
