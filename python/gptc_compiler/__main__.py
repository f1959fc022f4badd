"""`python -m gptc_compiler COMMAND REQUEST`, which is how `gptc` calls this package.

REQUEST is a JSON object, or `-` to read one from stdin. Its keys are the arguments of the function
that has the command's name, in the module of that name. The reply is a JSON object on stdout.
"""

import contextlib
import importlib
import json
import os
import signal
import sys
from typing import Any

from gptc_compiler.doctor import LIBRARIES
from gptc_compiler.errors import InputError

COMMANDS = ("chat", "doctor", "download", "inspect", "prepare", "spell", "track")


def quieten_libraries() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    # transformers would spend seconds importing a PyTorch that tokenizers do not need.
    sys.modules["torch"] = None  # type: ignore[assignment]


def run(command: str, request: dict[str, Any]) -> Any:
    try:
        return getattr(importlib.import_module(f"gptc_compiler.{command}"), command)(**request)
    except ImportError as error:
        library = str(error.name).partition(".")[0]
        raise InputError(
            f"{sys.executable} lacks {library}, or has an old one; run `{sys.executable} -m pip "
            f"install --upgrade {' '.join(LIBRARIES)}`, or set GPTC_PYTHON to another Python"
        ) from error
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise InputError(place + (error.strerror or str(error)).lower()) from error


def main(command: str, argument: str) -> int:
    request = json.loads(sys.stdin.buffer.read() if argument == "-" else argument)
    quieten_libraries()
    try:
        if command == "chat":
            return int(run(command, request))
        with contextlib.redirect_stdout(sys.stderr):
            reply = run(command, request)
    except InputError as error:
        message = str(error).encode(errors="backslashreplace").decode()
        if command == "chat":
            print(f"error: {message}", file=sys.stderr)
        else:
            print(json.dumps({"error": message}))
        return 2
    print(json.dumps(reply))
    return 0


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in COMMANDS:
        sys.exit(f"usage: python -m gptc_compiler {'|'.join(COMMANDS)} REQUEST")
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        # Dying of the signal tells the caller why, and does not wait for download threads.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
