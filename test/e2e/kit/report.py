"""The table of results. It is saved after every row, so that a sudden end loses only that row."""

from __future__ import annotations

import shlex
import sys
import tarfile
import time
from pathlib import Path

from building import FRONT_END, NO_FRONT_END
from runner import FAILED, NOT_RUN, Outcome, Runner, ask_gpus


class Report:
    def __init__(
        self, runner: Runner, stages: list[str], rows: list[str], archive: Path | None
    ) -> None:
        self.runner, self.stages, self.archive = runner, stages, archive
        # An earlier command's results stay.
        plain = "-".join(stages) or "all"
        self.title, number = plain, 1
        while any(file.exists() for file in self._files()):
            number += 1
            self.title = f"{plain}-{number}"
        self.start = time.monotonic()
        self.outcomes: dict[str, Outcome] = dict.fromkeys(rows, (NOT_RUN, ""))
        gpus = ask_gpus("name,driver_version,power.limit")
        self.device = "the emulator" if runner.emulated else gpus[0] if gpus else "an unknown GPU"

    def _files(self) -> list[Path]:
        """The table, and the archive if there is one."""
        table = self.runner.results / f"table-{self.title}.txt"
        return [table, self.archive / f"gptc-kit-{self.title}.tar.gz"] if self.archive else [table]

    @property
    def passed(self) -> bool:
        return all(verdict not in (FAILED, NOT_RUN) for verdict, _ in self.outcomes.values())

    def table(self) -> str:
        width = max(map(len, self.outcomes)) + 2
        lines = [f"Results on {self.device}, in {time.monotonic() - self.start:.0f} s:"]
        for name, (verdict, detail) in self.outcomes.items():
            lines.append(f"{name:<{width}}{verdict:<9}{detail}".rstrip())
        left = [name.split()[0] for name, each in self.outcomes.items() if each[0] == NOT_RUN]
        if stages := [stage for stage in dict.fromkeys(left) if stage != "build"]:
            options = [word for word in sys.argv[1:] if word not in self.stages]
            command = shlex.join([sys.argv[0], *stages, *options])
            lines.append(f"The kit ended early. For the rest, run: {command}")
        if not FRONT_END.exists():
            lines.append(NO_FRONT_END)
        return "\n".join(lines) + "\n"

    def save(self) -> None:
        table, *archives = self._files()
        table.write_text(self.table())
        for file in archives:
            draft = file.with_suffix(".partial")
            with tarfile.open(draft, "w:gz", compresslevel=1) as archive:
                archive.add(self.runner.results, self.runner.results.name)
            draft.replace(file)
