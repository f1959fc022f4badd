"""Shows how memory, planning and the step grow with ten times the length, and ten times the depth.

Nothing should grow by more than ten, except the step with the length: attention is quadratic.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from statistics import median

from workload import GPTC, Workload, measure, read_rounds

# A small vocabulary leaves the layers to count. Nothing else may change with the size.
FIXED = ["model.vocab_size=256", "memory.recompute=none", "memory.loss_chunk=512"]
SIZES = {
    "base": ["train.seq_len=1024"],
    "10x length": ["train.seq_len=10240"],
    "10x depth": ["train.seq_len=1024", "model.num_hidden_layers=40"],
}
FIGURES = ("planned MiB", "resident MiB", "planning ms", "step ms")


def figures(workload: Workload) -> list[float]:
    seconds, cost = workload.train(3)
    return [
        workload.plan()["device_bytes"] / 2**20,
        cost.peak_mib,
        1e3 * measure(GPTC, "plan", *workload.arguments).seconds,
        1e3 * median(seconds[1:]),
    ]


def main() -> None:
    rounds = read_rounds(__doc__)
    with tempfile.TemporaryDirectory() as parent:
        workloads = {
            name: Workload("cpu-llama", Path(tempfile.mkdtemp(dir=parent)), *FIXED, *size, ids=256)
            for name, size in SIZES.items()
        }
        for workload in workloads.values():
            workload.compile()
        found = [{name: figures(each) for name, each in workloads.items()} for _ in range(rounds)]
    best = {name: [min(x) for x in zip(*(each[name] for each in found))] for name in SIZES}
    print(" " * 12 + "".join(f"{figure:>18}" for figure in FIGURES))
    for name, values in best.items():
        cells = (f"{value:.0f} ({value / base:.1f}x)" for value, base in zip(values, best["base"]))
        print(f"{name:<12}" + "".join(f"{cell:>18}" for cell in cells))


if __name__ == "__main__":
    main()
