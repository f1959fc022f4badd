"""Files from the Hugging Face hub, for tests marked `pytorch`."""

from __future__ import annotations

import functools
import json
import os
from pathlib import Path

import pytest

from driver import execute

SCRIPT = """
import json, sys
from huggingface_hub import snapshot_download
try:
    print(json.dumps({"folder": snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:])}))
except OSError as error:
    print(json.dumps({"reason": f"{type(error).__name__}: {error}".splitlines()[0]}))
"""


@functools.cache
def _fetch(repo, patterns):
    done = execute(os.environ["GPTC_TORCH_PYTHON"], "-c", SCRIPT, repo, *patterns)
    return json.loads(done.stdout.splitlines()[-1])


def download(repo, patterns) -> Path:
    """The folder with the files that match `patterns`. Skips the test if they cannot be had."""
    answer = _fetch(repo, tuple(patterns))
    if "reason" in answer:
        pytest.skip(f"cannot download {repo}: {answer['reason']}")
    folder = Path(answer["folder"])
    # Without a network the hub's client returns its cache, which may hold only other files.
    for name in patterns:
        if "*" not in name and not (folder / name).exists():
            pytest.skip(f"cannot download {name} of {repo}")
    return folder
