"""Times attention on the CPU at 8,192 tokens, in full and with a window of 512.

The times are those of the attention kernels in a profiled step, whose graphs differ only in that.
"""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path

from workload import GPTC, Workload, measure, read_rounds

TOKENS, WINDOW, VOCABULARY = 8192, 512, 256
SETTINGS = [f"train.seq_len={TOKENS}", f"model.vocab_size={VOCABULARY}", "memory.recompute=none"]
SETTINGS += ["model.num_hidden_layers=1"]


def build(parent: str, *settings: str) -> Workload:
    folder = Path(tempfile.mkdtemp(dir=parent))
    workload = Workload("cpu-llama", folder, *SETTINGS, *settings, ids=VOCABULARY)
    workload.compile()
    return workload


def write_windowed_graph(full: Workload) -> Path:
    graph = full.folder / "windowed.mlir"
    measure(GPTC, "compile", *full.arguments, "--emit", "mlir", "-o", graph)
    graph.write_text(
        re.sub(r"(gpt\.attention [^{]*{)", rf"\1window = {WINDOW}, ", graph.read_text())
    )
    return graph


def milliseconds(workload: Workload) -> tuple[float, float]:
    """Of attention's forward pass, and of its backward pass."""
    with tempfile.TemporaryDirectory(dir=workload.folder) as folder:
        trace = Path(folder, "trace.json")
        measure(workload.executable, "--out", Path(folder, "run"), "--profile", trace)
        events = json.loads(trace.read_text())["traceEvents"]
    forward, backward = (
        sum(event["dur"] for event in events if event["name"] == name) / 1e3
        for name in ("attention", "attention_grad")
    )
    return forward, backward


def main() -> None:
    rounds = read_rounds(__doc__)
    with tempfile.TemporaryDirectory() as parent:
        full = build(parent)
        windowed = build(parent, f"model.graph={write_windowed_graph(full)}")
        found = [[milliseconds(each) for each in (full, windowed)] for _ in range(rounds)]
    best = [[min(times) for times in zip(*each)] for each in zip(*found)]
    print(f"{'':<10}{'full ms':>12}{'window ms':>12}{'ratio':>8}")
    rows = zip(("forward", "backward", "both"), *([*each, sum(each)] for each in best))
    for name, whole, part in rows:
        print(f"{name:<10}{whole:>12.1f}{part:>12.1f}{part / whole:>8.3f}")


if __name__ == "__main__":
    main()
