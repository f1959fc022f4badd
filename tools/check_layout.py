"""Checks the rules of the source tree that no compiler does.

Each folder includes only the folders below it, no two headers define a class of the same name, and
a configuration key is written as a string only where keys are declared or translated.
"""

from __future__ import annotations

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each folder may include, and with that whatever those may. include/gptc/X counts as lib/X.
LAYERS = {
    "support/base": [],
    "support/system": ["support/base"],
    "support/contract": ["support/base"],
    "support/tensors": ["support/system", "support/contract"],
    "support/text": ["support/system", "support/contract"],
    "support/config": ["support/tensors"],
    "support/weights": ["support/config", "support/text"],
    "support/data": ["support/weights"],
    "support/run": ["support/data"],
    "lib/Dialect": ["support/contract"],
    "lib/Analysis": ["lib/Dialect"],
    "lib/Transforms": ["lib/Analysis"],
    "lib/Codegen": ["lib/Analysis"],
    "lib/Frontend": ["lib/Dialect", "support/config"],
    "lib/Toolchain": ["lib/Codegen", "support/system"],
    "lib/Planner": ["lib/Frontend", "lib/Transforms", "lib/Toolchain"],
    "lib/Report": ["lib/Planner"],
    "lib/Import": ["support/data"],
    "lib/Driver": ["lib/Report", "lib/Import", "support/run"],
    "tools": ["lib/Driver"],
    "runtime/job": ["support/system", "support/contract"],
    "runtime/core": ["runtime/job"],
    "runtime/emulator": ["support/system", "support/contract"],
    "runtime/cpu": ["runtime/core"],
    "runtime/cuda": ["runtime/cpu", "runtime/emulator"],
    "runtime/trial": ["runtime/core"],
    "runtime/train": ["runtime/core", "support/run"],
    "runtime/app": ["runtime/train", "runtime/trial"],
}
# The front end gets `CompileConfig` instead, so it cannot read a key that the cache does not see.
FORBIDDEN = {"lib/Frontend": "support/config/Config.h"}
KEYS = "support/config/Keys.h"

Sources = dict[str, str]  # Each file's text, by its path from the root.


def layer_of(path: str) -> str | None:
    path = re.sub(r"^(include/)?gptc/", "lib/", path)
    return next((layer for layer in LAYERS if path.startswith(f"{layer}/")), None)


def reachable_layers() -> dict[str, set[str]]:
    """Raises `graphlib.CycleError` if the table has a cycle."""
    reachable: dict[str, set[str]] = {}
    for layer in graphlib.TopologicalSorter(LAYERS).static_order():
        reachable[layer] = {layer}.union(*(reachable[below] for below in LAYERS[layer]))
    return reachable


def include_faults(sources: Sources) -> Iterator[str]:
    reachable = reachable_layers()
    for path, text in sources.items():
        own = layer_of(path)
        if own is None:
            yield f"{path}: its folder is not in the table of tools/check_layout.py"
            continue
        for header in re.findall(r'^#include "(.*)"', text, re.MULTILINE):
            if ".." in header or header.startswith("test/"):
                yield f"{path}: includes {header}, which is no source folder's path from the root"
            elif (layer_of(header) or own) not in reachable[own] or header == FORBIDDEN.get(own):
                yield f"{path}: {own} may not include {header}"


def name_clashes(sources: Sources) -> Iterator[str]:
    """Two such classes in one executable would be undefined behaviour that no linker reports."""
    definitions: dict[str, str] = {}
    for path, text in sources.items():
        scopes: list[str] = []
        for line in text.splitlines():
            if opened := re.match(r"namespace ([\w:]*) ?\{$", line):
                scopes.append(opened[1])
            elif line.startswith("} // namespace"):
                scopes.pop()
            elif all(scopes) and (found := re.match(r"(?:class|struct) (\w+)(?: .*)? \{", line)):
                name = "::".join([*scopes, found[1]])
                if definitions.setdefault(name, path) != path:
                    yield f"{path}: {name} is also defined in {definitions[name]}"


def key_literals(sources: Sources) -> Iterator[str]:
    keys = set(re.findall(r'\{"([\w.]+)"\}', sources[KEYS]))
    for path, text in sources.items():
        if path != KEYS and layer_of(path) != "lib/Import":
            code = re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)
            for key in sorted(keys.intersection(re.findall(r'(?<!\\)"([\w.]+)["=]', code))):
                yield f'{path}: "{key}" is a string; use its constant from {KEYS}'


def main(root: Path) -> int:
    sources = {
        file.relative_to(root).as_posix(): file.read_text("utf-8")
        for folder in ("include", "lib", "runtime", "support", "tools")
        for file in sorted((root / folder).rglob("*"))
        if file.suffix in (".h", ".cpp") and file.name != "Precompiled.h"
    }
    faults = [*include_faults(sources), *name_clashes(sources), *key_literals(sources)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else ".")))
