"""Runs clang-tidy on every source of a build, with each folder's sources joined into one file.

Most of clang-tidy's time goes to the headers, which a joined file reads once. File-local names must
therefore differ within a folder.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# These checks look only at the main file, so the sources that could fail them are also read alone.
MAIN_FILE_CHECKS = "-*,misc-unused-alias-decls,misc-unused-using-decls"
ALIAS_OR_USING = re.compile(r"^\s*(namespace \w+ =|using (?!Base::)[\w:]+::\w+[;,])", re.MULTILINE)

Group = tuple[Path, tuple[str, ...]]  # A target's folder, and the command that compiles it.


def sources_in(file: Path) -> list[Path]:
    """The file itself, or the sources that it joins for a unity build."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(x).resolve() for x in re.findall(r'#include "(.*)"', file.read_text("utf-8"))]


def group_sources(build: Path) -> dict[Group, list[Path]]:
    """The build's handwritten C++ sources, by target, folder and compiler command."""
    groups: dict[Group, list[Path]] = {}
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text("utf-8")):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        objects, command = Path(words[output + 1]).parent, tuple(words[:output])
        for source in sources_in(Path(entry["file"])):
            if source.suffix == ".cpp" and build not in source.parents and source not in seen:
                seen.add(source)
                groups.setdefault((objects / source.parent.name, command), []).append(source)
    return groups


def join_sources(build: Path, folder: Path, groups: dict[Group, list[Path]]) -> list[Path]:
    """Writes one file for each group into `folder`, and a database of those and the sources."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    joined, database = [], []
    for number, ((_, command), sources) in enumerate(groups.items()):
        file = folder / f"{sources[0].parent.name}-{number}.cpp"
        lines = [f'#include "{x}" // NOLINT(bugprone-suspicious-include)\n' for x in sources]
        file.write_text("".join(lines), "utf-8")
        joined.append(file)
        database += [
            {"directory": str(build), "file": str(x), "arguments": [*command, "-c", str(x)]}
            for x in (file, *sources)
        ]
    (folder / "compile_commands.json").write_text(json.dumps(database), "utf-8")
    return joined


def passes(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang_tidy")
    parser.add_argument("build", type=Path)
    options = parser.parse_args()
    build = options.build.resolve()
    groups = group_sources(build)
    folder = build / "tidy"
    settings = Path(__file__).resolve().parents[1] / ".clang-tidy"
    tidy = [options.clang_tidy, "--quiet", f"--config-file={settings}", f"-p={folder}"]
    commands = [[*tidy, str(x)] for x in join_sources(build, folder, groups)]
    commands += [
        [*tidy, f"--checks={MAIN_FILE_CHECKS}", str(source)]
        for sources in groups.values()
        for source in sources
        if ALIAS_OR_USING.search(source.read_text("utf-8"))
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, commands))) else 1


if __name__ == "__main__":
    sys.exit(main())
