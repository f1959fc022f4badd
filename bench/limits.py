"""This machine's peak rates, as `--profile` measures them."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from workload import Workload


class Limits:
    """The best rates seen so far, since other work can only lower them."""

    def __init__(self, folder: Path) -> None:
        self.gflops = self.gigabytes = 0.0
        self.probe = Workload("cpu-tiny", Path(tempfile.mkdtemp(dir=folder)))
        self.probe.compile()

    def measure(self) -> None:
        with tempfile.TemporaryDirectory(dir=self.probe.folder) as run:
            options = ["--out", run, "--set", "train.steps=1", "--profile", f"{run}/trace.json"]
            report = subprocess.check_output(
                [self.probe.executable, *options], stderr=subprocess.STDOUT, text=True
            )
        rates = re.search(r"(\d+) GFLOP/s and (\d+) GB/s", report)
        assert rates, report
        self.gflops = max(self.gflops, float(rates[1]))
        self.gigabytes = max(self.gigabytes, float(rates[2]))
