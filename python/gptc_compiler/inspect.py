"""The `inspect` command, by which gptc tells conversations from text."""

import tempfile
from pathlib import Path

from gptc_compiler.records import DataFile


def inspect(input: str) -> dict[str, list[str] | None]:
    """The names of the first record's fields that have values, or null for plain text."""
    with Path(input).open("rb") as file:
        data = DataFile(Path(input), file, Path(tempfile.gettempdir()))
        if not data.has_records:
            return {"fields": None}
        _, record = next(data.records(), (0, dict[str, object]()))
    return {"fields": [name for name, value in record.items() if value is not None]}
