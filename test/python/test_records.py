"""Each kind of data file gives the same records, or says what is wrong with it."""

import bz2
import csv
import gzip
import io
import json
import lzma
from functools import partial

import pyarrow
import pytest
from pyarrow import ipc, parquet

from gptc_compiler.errors import InputError
from gptc_compiler.inspect import inspect
from helpers import assistant, call, json_lines, user

RECORDS = [{"id": 1, "text": 'a, "b"\tc\nd'}, {"id": 2, "text": "é😀"}]
TEXTS = '{"text": "a, \\"b\\"\\tc\\nd"}\n{"text": "é😀"}\n'.encode()


def table(records, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([records[0], *map(dict.values, records)])
    return text.getvalue().encode()


def arrow(records, writer):
    rows, file = pyarrow.Table.from_pylist(records), io.BytesIO()
    with writer(file, rows.schema) as opened:
        opened.write_table(rows)
    return file.getvalue()


FILES = {
    "a.jsonl": json_lines(*RECORDS),
    "lines.json": json_lines(*RECORDS),
    "array.json": json.dumps(RECORDS, indent=1).encode(),
    "a.csv": table(RECORDS),
    "a.TSV": table(RECORDS, delimiter="\t"),
    "a.parquet": arrow(RECORDS, parquet.ParquetWriter),
    "file.arrow": arrow(RECORDS, ipc.new_file),
    "stream.arrow": arrow(RECORDS, ipc.new_stream),
}
COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
}


@pytest.fixture
def converted(prepared):
    return partial(prepared, format="text")


@pytest.mark.parametrize("name", FILES)
def test_each_kind_with_each_compression(converted, name):
    for suffix, compress in ({"": bytes} | COMPRESSORS).items():
        assert converted(compress(FILES[name]), name=name + suffix) == TEXTS
        assert inspect(name + suffix) == {"fields": ["id", "text"]}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_plain_text_keeps_its_bytes_and_damage_is_noticed(converted, suffix):
    text = bytes(range(256)) * 9
    packed = COMPRESSORS[suffix](text)
    assert converted(packed, name="a.txt" + suffix) == text
    assert inspect("a.txt" + suffix) == {"fields": None}
    for damaged in packed[:-20], text:
        with pytest.raises(InputError, match=f"^a.txt{suffix}: cannot be read as a .txt{suffix}"):
            converted(damaged, name="a.txt" + suffix)


@pytest.mark.parametrize("name", ["a.jsonl", "array.json", "a.csv"])
def test_files_saved_on_windows(converted, name):
    text = FILES[name].decode().replace("\r", "").replace("\n", "\r\n") + "\r\n"
    assert converted(text.encode("utf-8-sig"), name=name) == TEXTS
    with pytest.raises(InputError, match=f"^{name}:1: this is not UTF-8"):
        converted(text.encode("utf-16"), name=name)


def test_another_field(converted):
    assert converted({"body": "a"}, field="body") == b'{"body": "a"}\n'


def test_arrows_padding_does_not_reach_the_prompt(prepared):
    calls = call("f", a=1), call("g", b="x")
    records = [{"messages": [user("Go"), assistant(None, tool_calls=[each])]} for each in calls]
    file = prepared(arrow(records, parquet.ParquetWriter), name="a.parquet")
    assert (file.lines, file.metadata["unit"]) == ([1, 2], "row")
    assert file.texts == prepared(*records).texts


def test_a_cell_may_hold_messages_and_several_lines(prepared):
    messages = [user("a"), assistant("b")]
    file = prepared(table([{"messages": json.dumps(messages, indent=0)}] * 2), name="a.csv")
    assert file.lines == [2, 12]  # Each of the two messages takes four lines, and the list two.
    assert file.texts == prepared({"messages": messages}).texts * 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n\n{"text": ', ":3: invalid JSON at column 9"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "\xe9"}', ":2: this is not UTF-8"),
        ("a.jsonl", b'{"text": "a"}\n{"body": "b"}', r":2: expected the field 'text' \(data.field"),
        ("a.jsonl", b'{"text": 1}', ":1: text must be a string"),
        ("a.jsonl", b"\n", ": the file has no records"),
        ("a.json", b'[{"text": "a"}, {"text": }]', ": row 2: invalid JSON"),
        ("a.json", b'[{"text": "a"}, {"text": "b"}', ": row 3: invalid JSON"),
        ("a.json", b'[{"text": "a"}, {"text": "\xe9"}]', ": row 2: .*UTF-?8"),
        ("a.csv", b"id,text\n1,a\n2,b, c\n", ":3: this row has 3 cells and the header 2"),
        ("a.csv", b'id,text\n1,"a\n2,b\n', ":2: unexpected end of data"),
        ("a.csv", b"text,text\na,b\n", ":1: two columns are named 'text'"),
        ("a.csv", b"id;text\n1;a\n", ":1: .*commas between cells"),
        ("a.csv", b"id, text\n1, a\n", ":1: a space follows each separator"),
        ("a.parquet", FILES["a.parquet"][:-9], ": cannot be read as a .parquet file"),
        ("a.arrow", b"text", ": cannot be read as a .arrow file"),
    ],
)
def test_a_bad_file_is_located(converted, name, content, message):
    with pytest.raises(InputError, match=f"^{name}{message}"):
        converted(content, name=name)
