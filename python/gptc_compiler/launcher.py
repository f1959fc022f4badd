"""The wheel's `gptc` command, which becomes the native one."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    command = Path(__file__).parent / "native/bin/gptc"
    os.environ["GPTC_PYTHON"] = os.environ.get("GPTC_PYTHON") or sys.executable
    # Python ignores these, and the next program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, [str(command), *sys.argv[1:]])
