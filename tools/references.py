"""Writes ops.md and passes.md from TableGen, and the manual's tables of keys from the schema."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import textwrap
from pathlib import Path
from typing import Any

Record = dict[str, Any]

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = ROOT / "include"
NOTICE = "<!-- scripts/references writes this page from include/gptc. -->"
SECTIONS = {
    "StateOps.td": "Parameters",
    "StructureOps.td": "Structure",
    "ModelOps.td": "Layers",
    "AttentionOps.td": "Attention",
    "RecurrentOps.td": "Recurrence",
    "PrimitiveOps.td": "Primitives",
    "FunctionOps.td": "Functions",
    "LossOps.td": "Losses and metrics",
    "ExpertOps.td": "Experts",
    "FormulaOps.td": "Objectives and optimizers",
}
OPS_PREFACE = """\
[Your own architecture](../guide/custom-models.md) is a tutorial. Unless an example shows another
form, an op is written as `%y = gpt.NAME %a, %b {attribute = value} : (TYPE, TYPE) -> TYPE`. A
tensor's last dimension is its *columns*, and the others together are its *rows*. `?` marks what is
optional, and `...` any number."""
PASSES_PREFACE = """\
These are in the pipeline's order, for which `lib/Transforms/Pipeline.cpp` gives the reasons.
[`gptc-opt`](../internals/architecture.md#the-pipeline) runs any of them:
`--gpt-expand-loss=chunk=256`."""


class Records:
    def __init__(self, llvm: Path, file: str) -> None:
        options = ["--dump-json", f"-I{INCLUDE}", f"-I{llvm / 'include'}"]
        output = subprocess.check_output(
            [llvm / "bin/llvm-tblgen", *options, INCLUDE / "gptc" / file]
        )
        self.all = json.loads(output)

    def of_class(self, name: str) -> list[Record]:
        """In the order of their lines."""
        records = [self.all[each] for each in self.all["!instanceof"][name]]
        return sorted(records, key=lambda record: int(record["!locs"][0].rpartition(":")[2]))

    def follow(self, reference: Record) -> Record:
        record: Record = self.all[reference["def"]]
        return record

    def spell(self, reference: Record, name: str) -> str:
        """An operand, attribute or result."""
        kind = self.follow(reference)
        if "Variadic" in kind["!superclasses"]:
            return f"{name}..."
        if kind.get("defaultValue") not in (None, "false"):
            return f"{name} = {kind['defaultValue']}"
        return f"{name}?" if kind.get("isOptional") or "Optional" in kind["!superclasses"] else name

    def signature(self, op: Record) -> str:
        operands: list[str] = []
        attributes: list[str] = []
        for kind, name in op["arguments"]["args"]:
            is_attribute = "Attr" in self.follow(kind)["!superclasses"]
            (attributes if is_attribute else operands).append(self.spell(kind, name))
        results = ", ".join(self.spell(*each) for each in op["results"]["args"])
        text = f"({', '.join(operands)})"
        text += f" {{{', '.join(attributes)}}}" if attributes else ""
        return f"{text} -> {results}" if results else text


def description(record: Record) -> str:
    return textwrap.dedent(record["description"]).strip()


def describe_ops(records: Records, ops: list[Record], prefix: str) -> list[str]:
    """Ops that a summary is enough for share a table."""
    rows, blocks = [], []
    for op in ops:
        name, signature = f"`{prefix}.{op['opName']}`", f"`{records.signature(op)}`"
        if not description(op):
            rows.append(f"| {name} | {signature} | {op['summary']} |")
        else:
            # A declaration's description is about its many attributes.
            head = "" if len(signature) > 120 else f"{signature}: "
            blocks += [f"### {name}", f"{head}{op['summary']}.", description(op)]
    table = ["\n".join(["| Op | Form | Meaning |", "|---|---|---|", *rows])] if rows else []
    return table + blocks


def ops_page(llvm: Path) -> list[str]:
    gpt, execution = Records(llvm, "Dialect/Gpt/Ops.td"), Records(llvm, "Dialect/Exec/Ops.td")
    sections: dict[str, list[Record]] = {title: [] for title in SECTIONS.values()}
    internal = []
    for op in gpt.of_class("Op"):
        if any(trait["def"] == "Internal" for trait in op["traits"]):
            internal.append(op)
        else:
            sections[SECTIONS[op["!locs"][0].partition(":")[0]]].append(op)
    blocks = ["# Ops", NOTICE, OPS_PREFACE]
    for title, ops in sections.items():
        blocks += [f"## {title}", *describe_ops(gpt, ops, "gpt")]
    blocks += ["## Made by passes", "A forward graph may not have these, nor those of `exec`."]
    blocks += describe_ops(gpt, sorted(internal, key=lambda op: op["opName"]), "gpt")
    return [
        *blocks,
        "## Kernels and launches",
        *describe_ops(execution, execution.of_class("Op"), "exec"),
    ]


def passes_page(llvm: Path) -> list[str]:
    records = Records(llvm, "Transforms/Passes.td")
    blocks = ["# Passes", NOTICE, PASSES_PREFACE]
    for each in records.of_class("Pass"):
        options = [
            f"- `{option['argument']}`"
            + (f" = {option['defaultValue']}" if option["defaultValue"] else "")
            + f": {option['description']}"
            for option in map(records.follow, each["options"])
        ]
        blocks += [f"## `{each['argument']}`", f"{each['summary']}.", description(each)]
        blocks.append("\n".join(options))
    return blocks


def key_rows(name: str, schema: Record) -> list[str]:
    if "properties" in schema:
        parts = schema["properties"].items()
        return [row for part, inner in parts for row in key_rows(f"{name}.{part}", inner)]
    words = [f"`{word}`" for form in schema["anyOf"] for word in form.get("enum", [])]
    meaning = re.sub(r"'([\w.]+)'", r"`\1`", schema["description"])
    value = schema.get("default", "none")
    value = json.dumps(int(value) if isinstance(value, float) and value % 1 == 0 else value)
    default = schema.get("x-default", value.replace('"', "`").replace("e-0", "e-"))
    mark = " ᶜ" * schema["x-compiled"]
    return [f"| `{name}`{mark} | {meaning} | {', '.join(words)} | {default} |"]


def keys_table(schema: Record, sections: list[str]) -> list[str]:
    rows = [row for name in sections for row in key_rows(name, schema["properties"][name])]
    return ["| Key | Meaning | Words | Default |", "|---|---|---|---|", *rows]


def families_table(schema: Record, _: list[str]) -> list[str]:
    rows = [f"| `{each['model_type']}` | {each['form']} |" for each in schema["x-families"]]
    return ["| `model_type` | Form |", "|---|---|", *rows]


def defaults_table(schema: Record, words: list[str]) -> list[str]:
    """One family in full, and how each of the others differs from it."""
    (first,) = words
    families = {each["model_type"]: each["defaults"] for each in schema["x-families"]}
    base = families.pop(first)

    def spell(key: str, value: Any) -> str:
        number = re.sub(r"e\+?(-?)0", r"e\1", f"{value:g}") if isinstance(value, float) else None
        name = f"`{key.removeprefix('model.')}`"
        return name if value is None else f"{name} {number or json.dumps(value)}"

    def row(name: str, defaults: Record, usual: Record) -> str:
        own = [spell(key, value) for key, value in defaults.items() if usual.get(key, ()) != value]
        lacking = [spell(key, None) for key in usual if key not in defaults and ".rope_" not in key]
        return f"| `{name}` | {', '.join(own)} | {', '.join(lacking)} |"

    rows = [row(first, base, {}), *(row(name, each, base) for name, each in families.items())]
    return ["| Family | Keys and defaults | Lacks |", "|---|---|---|", *rows]


def with_new_tables(name: str, schema: Record) -> str:
    """The page as it is, with the table after each marker made anew."""
    tables = {"keys": keys_table, "families": families_table, "defaults": defaults_table}

    def table(marker: re.Match[str]) -> str:
        return marker[1] + "\n".join(tables[marker[2]](schema, marker[3].split())) + "\n"

    page = (ROOT / "docs/reference" / name).read_text(encoding="utf-8")
    return re.sub(r"(<!-- (keys|families|defaults):?(.*) -->\n)(?:\|.*\n)*", table, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tblgen", type=Path, help="LLVM's llvm-tblgen, beside MLIR's headers")
    parser.add_argument("gptc", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    llvm = arguments.tblgen.resolve().parents[1]
    for name, page in (("ops.md", ops_page), ("passes.md", passes_page)):
        text = "\n\n".join(filter(None, page(llvm))) + "\n"
        (arguments.folder / name).write_text(text, encoding="utf-8")
    schema = json.loads(subprocess.check_output([arguments.gptc, "schema"]))
    for name in ("configuration.md", "models.md"):
        (arguments.folder / name).write_text(with_new_tables(name, schema), encoding="utf-8")


if __name__ == "__main__":
    main()
