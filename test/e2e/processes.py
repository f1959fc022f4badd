"""Jobs that run in the background, and machines that are network namespaces."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import time
import uuid
from pathlib import Path

from driver import execute

# Only so that a deadlock ends.
PATIENCE = 600


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Background:
    """A command and all its descendants, which a variable marks even once they are orphans."""

    def __init__(self, command, folder, env=None):
        self.mark = uuid.uuid4().hex
        self.log = folder / f"{self.mark}.log"
        variables = {name: str(value) for name, value in (env or {}).items()}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **variables, "GPTC_TEST_MARK": self.mark},
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        return self.log.read_text()

    def members(self):
        """From the id of each living process to its environment's entries."""
        found = {}
        for file in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                entries = file.read_text(errors="replace").split("\0")
                if f"GPTC_TEST_MARK={self.mark}" in entries:
                    found[int(file.parent.name)] = entries
        return found

    def rank(self, number):
        names = {f"RANK={number}", f"OMPI_COMM_WORLD_RANK={number}"}
        (pid,) = (pid for pid, entries in self.members().items() if names & set(entries))
        return pid

    def wait_for(self, condition):
        def holds():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(holds)

    def finish(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.output
        return self.output

    def kill(self):
        # Given the chance, mpirun removes its files from /dev/shm.
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        for pid in self.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


def enter(pid):
    """The words that run a command with a process's network and host name."""
    return ["nsenter", "--target", str(pid), "--net", "--uts"]


def listeners(pids):
    """The addresses at which these processes listen and the test's own network can see them."""
    lines = execute("ss", "--no-header", "-ltnp").stdout.splitlines()
    return [line.split()[3] for line in lines if any(f"pid={pid}," in line for pid in pids)]


def namespaces_are_allowed():
    command = ["unshare", "--map-root-user", "--net", "--uts", "ip", "link", "add", "type", "veth"]
    return execute(*command, status=None).returncode == 0


class Machines:
    """Two network namespaces, with host names of their own, and a cable that goes nowhere else."""

    HOSTS = ("10.77.0.1", "10.77.0.2")
    SLURM_HOSTS = "10.77.0.[1-2]"

    def __init__(self, start):
        self.prefixes = []
        prefix = ["unshare", "--map-root-user"]
        for name in ("first", "second"):
            script = f"hostname {name} && ip link set lo up && echo ready && exec sleep infinity"
            holder = start([*prefix, "unshare", "--net", "--uts", "sh", "-c", script])
            holder.wait_for(lambda holder=holder: "ready" in holder.output)
            pid = holder.process.pid
            prefix = [*enter(pid), "--user", "--preserve-credentials"]
            self.prefixes.append(prefix)
        self.second = pid
        link = ["ip", "link", "add", "cable", "type", "veth", "peer", "cable", "netns", pid]
        execute(*self.prefixes[0], *link)
        for prefix, host in zip(self.prefixes, self.HOSTS):
            execute(*prefix, "ip", "address", "add", f"{host}/24", "dev", "cable")
            execute(*prefix, "ip", "link", "set", "cable", "up")

    def remote_shell(self, folder):
        """What mpirun uses in place of ssh to reach the second machine."""
        script = folder / "remote-shell"
        words = " ".join(enter(self.second))
        script.write_text(f'#!/bin/sh\nshift\nexec {words} sh -c "$*"\n')
        script.chmod(0o755)
        return script
