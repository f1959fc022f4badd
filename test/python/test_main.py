"""The protocol between gptc and the package, and the two small commands."""

import json
import os
import platform
import re
import signal
from importlib import metadata

from tokenizers import Tokenizer

from helpers import ROOT, assistant, json_lines, run, start, user

RECORD = json_lines({"messages": [user("a"), assistant("b")]})


def test_the_reply_is_all_that_is_printed(model, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(RECORD * 2)
    request = {"input": tmp_path / "a.jsonl", "output": tmp_path / "out", "model": model}
    assert run("prepare", request) == (0, '{"records": 2}\n', "")


def test_bad_input_is_a_reply(tmp_path):
    status, output, notes = run("prepare", {"input": "Absent.csv", "output": tmp_path / "out"})
    assert (status, notes) == (2, "")
    assert json.loads(output) == {"error": "Absent.csv: no such file or directory"}


def test_a_library_is_needed_only_by_what_uses_it(tmp_path):
    for library in "transformers", "pyarrow":
        (tmp_path / f"{library}.py").write_text(f"raise ModuleNotFoundError(name='{library}')")
    env = {"PYTHONPATH": f"{ROOT / 'python'}:{tmp_path}"}

    def prepare(name):
        (tmp_path / name).write_text("text\na\n")
        request = {"input": tmp_path / name, "output": tmp_path / "out", "format": "text"}
        return json.loads(run("prepare", request, env=env)[1])

    assert prepare("a.csv") == {"records": 1}
    assert re.search("lacks pyarrow.* -m pip install .*pyarrow", prepare("a.parquet")["error"])


def test_ctrl_c_leaves_no_traceback_and_no_output(tmp_path):
    os.mkfifo(tmp_path / "a.jsonl")
    process = start(
        "prepare", {"input": tmp_path / "a.jsonl", "output": tmp_path / "out", "format": "text"}
    )
    with (tmp_path / "a.jsonl").open("wb") as pipe:
        pipe.write(json_lines({"text": "a" * 1000}) * 1000)  # This is more than a pipe holds.
        pipe.flush()
        assert (tmp_path / "out").exists()
        process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == -signal.SIGINT
    assert not (tmp_path / "out").exists()


def test_spelt_tokens_join_to_the_text(model):
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    ids = tokenizer.encode("The sky😀").ids
    request = {"model": str(model), "records": [ids, ids[:-1], []]}
    assert json.loads(run("spell", "-", json.dumps(request))[1])["records"] == [
        ["<s>", "The", " sky", "", "", "", "😀"],
        ["<s>", "The", " sky", "", "", "\ufffd"],
        [],
    ]


def test_doctor_reports_each_dependency():
    listed = (ROOT / "pyproject.toml").read_text().partition("\ndependencies = [")[2]
    names = re.findall(r'"(\w+)', listed.partition("]")[0])
    assert json.loads(run("doctor", {})[1]) == {
        "python": platform.python_version(),
        "libraries": {name: metadata.version(name) for name in names},
    }
