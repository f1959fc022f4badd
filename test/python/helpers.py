"""Builds records, and runs the package as gptc does."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from safetensors import safe_open
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]

TEMPLATE = (
    "{% if tools %}<|open|>tools\n{{ tools | tojson }}<|close|>\n{% endif %}"
    "{% for message in messages %}<|open|>{{ message.role }}\n"
    "{% if loop.last and message.reasoning_content %}({{ message.reasoning_content }}){% endif %}"
    "{{ message.content }}"
    "{% for call in message.tool_calls %}{{ call.function | tojson }}{% endfor %}<|close|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|open|>assistant\n{% endif %}"
)


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(name, number=1, **arguments):
    function = {"name": name, "arguments": arguments}
    return {"type": "function", "id": f"call{number:05}", "function": function}


def result(content, name, number=1):
    return {"role": "tool", "content": content, "name": name, "tool_call_id": f"call{number:05}"}


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


class Prepared:
    """A file of conversations, read by the safetensors library."""

    def __init__(self, path, model):
        with safe_open(path, "numpy") as file:
            self.metadata = file.metadata()
            self.tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self.lines = self.tensors["lines"].tolist()
        self.tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))

    @property
    def texts(self):
        """Each record, with its trained runs between « and »."""
        pairs = zip(self.tensors["tokens"].tolist(), self.tensors["trained"].tolist(), strict=True)
        pairs = iter(pairs)
        return [
            "".join(
                "«" + text + "»" if trained else text
                for trained, text in runs(self.tokenizer, [next(pairs) for _ in range(length)])
            )
            for length in self.tensors["lengths"]
        ]


def runs(tokenizer, pairs):
    for trained, run in itertools.groupby(pairs, lambda pair: pair[1]):
        yield trained, tokenizer.decode([token for token, _ in run], skip_special_tokens=False)


def start(command, request, env=None, **options):
    env = {**os.environ, "PYTHONPATH": str(ROOT / "python"), **(env or {})}
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
    argument = request if request == "-" else json.dumps(request, default=str)
    words = [sys.executable, "-m", "gptc_compiler", command, argument]
    # A job in a shell's background inherits an ignored SIGINT.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(words, env=env, text=True, encoding="utf-8", **options)


def run(command, request, stdin="", env=None):
    """The exit status, stdout and stderr."""
    process = start(command, request, env)
    output = process.communicate(stdin, timeout=300)
    return process.returncode, *output
