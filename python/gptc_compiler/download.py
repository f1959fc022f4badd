"""The `download` command: a model's or an adapter's files, from the hub or from its cache."""

import contextlib
import json
import re
from pathlib import Path

import httpx
from huggingface_hub import model_info, snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    IncompleteSnapshotError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RevisionNotFoundError,
)
from huggingface_hub.utils import disable_progress_bars

from gptc_compiler.errors import InputError, cause_of, note

INDEX = "model.safetensors.index.json"
ADAPTER = ["adapter_config.json", "adapter_model.safetensors"]
NEEDED = [
    *ADAPTER,
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
]
# Other tools leave these out of the cache, and a snapshot is usable without them.
EXTRA = ["vocab.json", "merges.txt", "tokenizer.model", "README.md", "LICEN[SC]E*", "NOTICE*"]
EXTRA += ["*processor_config.json", "chat_template.json"]  # Of a model that also sees images.
TIMEOUT_SECONDS = 10
HUB_ERRORS = (httpx.HTTPError, OfflineModeIsEnabled, LocalEntryNotFoundError)


def snapshot(name: str, revision: str, weights: bool, *, cached: bool) -> Path:
    def fetch(files: list[str], at: str) -> Path:
        return Path(
            snapshot_download(name, revision=at, allow_patterns=files, local_files_only=cached)
        )

    # The library draws its bars even when it has nothing to fetch.
    with disable_progress_bars():
        folder = fetch(NEEDED + ([] if cached else EXTRA) + ([INDEX] if weights else []), revision)
    is_adapter = (folder / ADAPTER[0]).exists()
    files = ADAPTER if is_adapter else ["config.json"]
    if weights and not is_adapter:
        # The index tells the model's shards from other copies of the weights.
        files += shards_in(folder / INDEX) if (folder / INDEX).exists() else ["model.safetensors"]
        if not cached and not all((folder / file).exists() for file in files[1:]):
            note(f"downloading the weights of {name}")
            fetch(files, folder.name)
    for file in files:
        if not (folder / file).exists():
            if cached:
                raise IncompleteSnapshotError(file, snapshot_path=str(folder))
            raise InputError(f"{name}: the model has no {file} on the hub, which gptc needs")
    return folder


def shards_in(index: Path) -> list[str]:
    try:
        return sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{index}: expected a JSON object with a weight_map") from error


def explain(error: Exception, revision: str, cache: str) -> str:
    """`cache` says what the cache lacks."""
    log_in = "set HF_TOKEN or run `hf auth login`"
    if isinstance(error, GatedRepoError):
        return f"the hub's model is gated; accept its terms on its page, then {log_in}"
    if isinstance(error, RevisionNotFoundError):
        return f"the hub's model has no branch, tag or commit '{revision}'"
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            return (
                f"the hub has no such model that you may read (HTTP {status}); check the spelling, "
                f"or for a private model {log_in}"
            )
        return f"{cache}, and the hub answered with HTTP {status}"
    if isinstance(error, OfflineModeIsEnabled):
        return f"{cache}, and HF_HUB_OFFLINE forbids a download"
    return f"{cache}, and the hub cannot be reached ({cause_of(error.__cause__ or error)})"


def locate(name: str, revision: str, weights: bool) -> Path:
    if re.fullmatch("[0-9a-f]{40}", revision):
        with contextlib.suppress(LocalEntryNotFoundError):
            return snapshot(name, revision, weights, cached=True)
    try:
        # This request has a time limit and no retries, unlike those of a download.
        model_info(name, revision=revision, timeout=TIMEOUT_SECONDS)
        return snapshot(name, revision, weights, cached=False)
    except HUB_ERRORS as error:
        try:
            return snapshot(name, revision, weights, cached=True)
        except IncompleteSnapshotError:
            cache = "the cached copy is incomplete"
        except LocalEntryNotFoundError:
            cache = "it is not in the hub's cache"
        cause = explain(error, revision, cache)
        raise InputError(f"{name}: there is no such folder, and {cause}") from error


def download(name: str, revision: str = "main", weights: bool = True) -> dict[str, str]:
    try:
        folder = locate(name, revision, weights)
    except HFValidationError as error:
        raise InputError(
            f"{name}: there is no such folder, and it is no hub name, which is like org/name"
        ) from error
    return {"folder": str(folder), "commit": folder.name}
