"""The `doctor` command."""

import platform
from importlib import metadata
from typing import Any

LIBRARIES = ("httpx", "huggingface_hub", "ijson", "jinja2", "pyarrow", "tqdm", "transformers")


def version_of(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def doctor() -> dict[str, Any]:
    """The versions of Python and of each library. A missing library's is null."""
    libraries = {library: version_of(library) for library in LIBRARIES}
    return {"python": platform.python_version(), "libraries": libraries}
