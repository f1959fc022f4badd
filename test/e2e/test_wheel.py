"""The wheel tunes a chat model in a new environment, with nothing of the build in sight.

It is packed from the build under test. `scripts/wheel check` also has pip build from a git URL.
"""

import json
import sys
from pathlib import Path

import pytest
from safetensors import safe_open

from driver import GPTC, ROOT, execute
from folders import END, update_json
from test_install import hiding

TEMPLATE = "{% for message in messages %}{{ message.content + eos_token }}{% endfor %}"
# Where Debian's packages for building gptc are.
DEVELOPMENT = ["/usr/lib/llvm-22", "/usr/include/CLI", "/usr/include/fmt", "/usr/include/nlohmann"]


@pytest.mark.slow
def test_the_wheel_trains_chats_and_exports(pretrained, tmp_path):
    build, pip = GPTC.parents[1], [sys.executable, "-m", "pip"]
    settings = ["cmake.source-dir=cmake/wheel", f"cmake.define.GPTC_BUILD={build}"]
    options = [f"--config-settings={each}" for each in settings]
    execute(*pip, "wheel", "--no-deps", *options, "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    version = execute(GPTC, "--version").stdout.split()[1]
    assert wheel.name.startswith(f"gptc_compiler-{version}-py3-none-linux_")

    venv = tmp_path / "venv"
    execute(sys.executable, "-m", "venv", "--without-pip", venv)
    execute(*pip, "--python", venv / "bin/python", "install", "--no-compile", wheel)
    assert not list(venv.glob("lib/*/site-packages/torch"))

    update_json(pretrained / "tokenizer_config.json", eos_token=END, chat_template=TEMPLATE)
    update_json(pretrained / "config.json", eos_token_id=0)
    record = {"instruction": "the cat", "output": "a red fox"}
    (tmp_path / "chat.json").write_text(json.dumps([record] * 8))
    update_json(
        tmp_path / "train.json",
        data={"train": "chat.json", "pack": False},
        train={"seq_len": 16, "global_batch": 2, "steps": 60},
        target={"kind": "cpu"},
    )
    commands = (
        "gptc train train.json --out run >&2",
        "echo the cat | gptc chat run",
        "gptc export run -o tuned --dtype bf16 >&2",
    )
    hidden = hiding(*(each for each in DEVELOPMENT if Path(each).is_dir()), build, ROOT)
    env = {"PATH": f"{venv}/bin:/usr/bin:/bin", "GPTC_PYTHON": "", "GPTC_CXX": "g++"}
    done = execute(*hidden, "sh", "-ec", "\n".join(commands), cwd=tmp_path, env=env)
    assert done.stdout.strip() == "a red fox"
    with safe_open(tmp_path / "tuned/model.safetensors", "numpy") as file:
        assert {file.get_slice(name).get_dtype() for name in file.keys()} == {"BF16"}  # noqa: SIM118
