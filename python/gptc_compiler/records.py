"""Streams the records of a data file. Its name's suffixes give its kind and its compression."""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from gptc_compiler.errors import InputError, cause_of

Record = dict[str, Any]
Numbered = Iterator[tuple[int, Any]]
ROWS_AT_ONCE = 256


def open_zstd(file: IO[bytes]) -> Any:
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))


DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": open_zstd,
    ".zstd": open_zstd,
}
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)
DELIMITERS = {".csv": ",", ".tsv": "\t"}
JSON = (".json", ".jsonl", ".jsonlines", ".ndjson")
ARROW = (".parquet", ".arrow", ".arrows", ".feather", ".ipc")


def without_nulls(value: Any) -> Any:
    """Arrow gives each object the keys of all the others, with nulls that a template would show."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def column_names(cells: list[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    if len(names) == 1 and set(names[0]) & set(",;\t|"):
        raise csv.Error(f"the only column is named {names[0]!r}")
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise csv.Error(f"two columns are named '{twice[0]}'")
    # A cell's first space is kept, since it is part of a completion's first token.
    if len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]):
        raise csv.Error("a space follows each separator, and would be trained")
    return names


class DataFile:
    def __init__(self, path: Path, file: IO[bytes], scratch: Path) -> None:
        self.path = path
        self.scratch = scratch
        decompress = DECOMPRESSORS.get(path.suffix.lower())
        self.compressed = decompress is not None
        self.stream: Any = decompress(file) if decompress else file
        self.kind = (Path(path.stem) if decompress else path).suffix.lower()
        self.unit = "line"

    @property
    def has_records(self) -> bool:
        return self.kind in (*JSON, *DELIMITERS, *ARROW)

    def error(self, number: int, message: object) -> InputError:
        place = f":{number}" if self.unit == "line" else f": row {number}"
        return InputError(f"{self.path}{place}: {message}")

    def damaged(self, error: Exception) -> InputError:
        kind = "".join(self.path.suffixes[-1 - self.compressed :])
        return InputError(f"{self.path}: cannot be read as a {kind} file ({cause_of(error)})")

    def blocks(self) -> Iterator[bytes]:
        try:
            yield from iter(lambda: self.stream.read(1 << 20), b"")
        except DAMAGE as error:
            raise self.damaged(error) from error

    def records(self) -> Iterator[tuple[int, Record]]:
        """Each record, with the number of its first line or of its row."""
        try:
            for number, record in self.choose_reader():
                if not isinstance(record, dict):
                    raise self.error(number, "a record must be a JSON object")
                yield number, record
        except DAMAGE as error:
            raise self.damaged(error) from error

    def choose_reader(self) -> Numbered:
        if self.kind in DELIMITERS:
            return self.read_table()
        if self.kind in ARROW:
            self.unit = "row"
            return self.read_arrow()
        if self.stream.peek(3).startswith(codecs.BOM_UTF8):
            self.stream.read(3)
        if self.stream.peek(1).lstrip().startswith(b"["):
            self.unit = "row"
            return self.read_json_array()
        return self.read_json_lines()

    def lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(self.stream, encoding="utf-8-sig", errors="surrogateescape")
        try:
            for number, line in enumerate(text, 1):
                try:
                    line.encode()
                except UnicodeEncodeError:
                    raise self.error(number, "this is not UTF-8; save the file as UTF-8") from None
                yield line
        finally:
            if not text.closed:
                text.detach()

    def read_json_lines(self) -> Numbered:
        for number, line in enumerate(self.lines(), 1):
            if line.strip():
                try:
                    yield number, json.loads(line.rstrip())
                except json.JSONDecodeError as error:
                    raise self.error(
                        number,
                        f"invalid JSON at column {error.colno} ({error.msg.lower()}); expected one "
                        "record on each line, or one array of records",
                    ) from error

    def read_json_array(self) -> Numbered:
        import ijson

        number = 0
        try:
            for number, record in enumerate(ijson.items(self.stream, "item", use_float=True), 1):
                yield number, record
        except (ijson.JSONError, UnicodeDecodeError) as error:
            raise self.error(number + 1, f"invalid JSON ({cause_of(error)})") from error

    def read_table(self) -> Numbered:
        csv.field_size_limit(sys.maxsize)
        reader = csv.reader(self.lines(), delimiter=DELIMITERS[self.kind], strict=True)
        separators = "commas" if self.kind == ".csv" else "tabs"
        names: list[str] = []
        number = 1
        try:
            for cells in reader:
                if not any(cell.strip() for cell in cells):
                    pass
                elif not names:
                    names = column_names(cells)
                elif len(cells) == len(names):
                    yield number, dict(zip(names, cells, strict=True))
                else:
                    raise csv.Error(f"this row has {len(cells)} cells and the header {len(names)}")
                number = reader.line_num + 1
        except csv.Error as error:
            raise self.error(
                number,
                f"{error}; expected the columns' names on the first line, {separators} between "
                "cells, and double quotes around a cell that holds those",
            ) from error

    def read_arrow(self) -> Numbered:
        import pyarrow

        with tempfile.TemporaryFile(dir=self.scratch) as copy:
            if self.compressed:  # These formats are read out of order.
                shutil.copyfileobj(self.stream, copy)
            try:
                batches = self.arrow_batches(copy if self.compressed else self.stream)
                rows = (
                    row
                    for batch in batches
                    for first in range(0, len(batch), ROWS_AT_ONCE)
                    for row in batch.slice(first, ROWS_AT_ONCE).to_pylist(maps_as_pydicts="lossy")
                )
                yield from enumerate(map(without_nulls, rows), 1)
            except (pyarrow.ArrowException, UnicodeDecodeError) as error:
                raise self.damaged(error) from error

    def arrow_batches(self, file: IO[bytes]) -> Any:
        from pyarrow import ipc, parquet

        if self.kind == ".parquet":
            table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            return table.iter_batches(ROWS_AT_ONCE, use_threads=False)
        file.seek(0)
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        if is_stream:
            return ipc.open_stream(file)
        reader = ipc.open_file(file)
        return map(reader.get_batch, range(reader.num_record_batches))
