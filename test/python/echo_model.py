"""Stands in for a compiled model: answers with the ids of the prompt's last message.

Its arguments are a file that gets each prompt, the word that ends an answer, and its exit status.
The word `interrupt` makes it wait for Ctrl-C first.
"""

import signal
import sys
from pathlib import Path

OPEN, CLOSE = "2", "3"
log, ending, status = sys.argv[1:]
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
for line in sys.stdin:
    with Path(log).open("a") as file:
        file.write(line)
    ids = line.split()
    last = max(at for at, token in enumerate(ids) if token == CLOSE)
    first = max(at for at, token in enumerate(ids[:last]) if token == OPEN)
    print(*ids[first + 3 : last], sep="\n", flush=True)  # The role and a newline follow OPEN.
    if ending == "crash":
        break
    if ending == "interrupt":
        signal.sigwait([signal.SIGINT])
    print(ending.replace("interrupt", "end"), flush=True)
sys.exit(int(status))
