"""Loads a model's tokenizer and chat template, by transformers."""

import tempfile
from pathlib import Path
from typing import Any

from gptc_compiler.errors import InputError, cause_of


def load_folder(folder: Path, model: str) -> Any:
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    names = {file.name for file in folder.glob("*.json")}
    if not names & {"tokenizer.json", "vocab.json"}:
        raise InputError(f"{model}: there is no tokenizer.json")
    described = names & {"tokenizer_config.json", "config.json"}
    loader = AutoTokenizer if described else PreTrainedTokenizerFast
    try:
        tokenizer = loader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.no_padding()
    except Exception as error:  # The tokenizers library raises nothing more exact.
        cause = cause_of(error).replace(str(folder), model)
        raise InputError(f"{model}: cannot load the tokenizer ({cause})") from error
    return tokenizer


def load_tokenizer(
    model: str, files: dict[str, str] | None = None, chat_template: str | None = None
) -> Any:
    """`model` is a folder, or only a name for messages if `files` says where each of its files is.

    `chat_template` is a file that replaces the model's templates.
    """
    if files is None:
        tokenizer = load_folder(Path(model), model)
    else:
        with tempfile.TemporaryDirectory() as folder:
            for name, file in files.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).symlink_to(Path(file).absolute())
            tokenizer = load_folder(Path(folder), model)
    if chat_template:
        try:
            tokenizer.chat_template = Path(chat_template).read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{chat_template}: this is not UTF-8; save it as UTF-8") from error
    return tokenizer
