"""Times the preparation of conversations, and measures its memory, at two sizes of each file."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from workload import FOLDER, Cost, measure

PACKAGE = [sys.executable, "-m", "gptc_compiler"]
KINDS = ["jsonl", "json", "parquet"]


def write(path: Path, count: int) -> None:
    """Conversations of one to three turns, in the words of the licence."""
    from pyarrow import Table, parquet

    words, generator = (FOLDER.parent / "LICENSE").read_text().split(), random.Random(0)

    def turn() -> list[dict[str, Any]]:
        return [
            {"role": role, "content": " ".join(generator.choices(words, k=length))}
            for role, length in (("user", 20), ("assistant", 60))
        ]

    records = [
        {"messages": [message for _ in range(1 + number % 3) for message in turn()]}
        for number in range(count)
    ]
    if path.suffix == ".parquet":
        parquet.write_table(Table.from_pylist(records), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records))
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))


def prepare(path: Path, count: int, model: str) -> Cost:
    # A child's peak memory starts at its parent's, so another process makes the file.
    writer = multiprocessing.Process(target=write, args=(path, count))
    writer.start()
    writer.join()
    request = {"input": str(path), "output": str(path.with_name("out")), "model": model}
    return measure(*PACKAGE, "prepare", json.dumps(request))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="hub name")
    parser.add_argument("--records", type=int, default=10_000, help="and ten times as many")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(FOLDER.parent / "python")
    request = json.dumps({"name": arguments.model, "weights": False})
    fetched = subprocess.run([*PACKAGE, "download", request], stdout=subprocess.PIPE, check=False)
    reply = json.loads(fetched.stdout)
    model = reply.get("folder") or sys.exit(f"error: {reply['error']}")

    print("| File | Conversations | MB | Seconds | Peak MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in arguments.kinds:
            for count in 1, arguments.records, 10 * arguments.records:
                path = Path(folder, f"data.{kind}")
                cost = prepare(path, count, model)
                file = f"{kind} | {count:,} | {path.stat().st_size / 1e6:.0f}"
                print(f"| {file} | {cost.seconds:.1f} | {cost.peak_mib:.0f} |")


if __name__ == "__main__":
    main()
