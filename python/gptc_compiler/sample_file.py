"""Writes tokenized conversations as a safetensors file, without holding them in memory."""

import json
import shutil
import struct
import tempfile
from array import array
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

# The bytes come last, so that every tensor is aligned.
TENSORS = {"tokens": ("I32", 4), "lengths": ("I32", 4), "lines": ("I32", 4), "trained": ("U8", 1)}


class SampleFile(ExitStack):
    """The header needs each tensor's size, so the tensors wait in nameless files in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self.parts = {
            name: self.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
            for name in TENSORS
        }

    def add(self, line: int, ids: list[int], trained: bytearray) -> None:
        for name, values in ("tokens", ids), ("lengths", [len(ids)]), ("lines", [line]):
            self.parts[name].write(array("i", values))
        self.parts["trained"].write(trained)

    def write(self, output: IO[bytes], metadata: dict[str, str]) -> None:
        header: dict[str, Any] = {"__metadata__": metadata}
        offset = 0
        for name, (dtype, width) in TENSORS.items():
            size = self.parts[name].tell()
            offsets = [offset, offset + size]
            header[name] = {"dtype": dtype, "shape": [size // width], "data_offsets": offsets}
            offset += size
        text = json.dumps(header, ensure_ascii=False).encode(errors="replace")
        text += b" " * (-len(text) % 8)
        output.write(struct.pack("<Q", len(text)) + text)
        for part in self.parts.values():
            part.seek(0)
            shutil.copyfileobj(part, output)
            part.close()
