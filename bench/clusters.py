"""Prints the layouts that the planner chooses for jobs of 8 to 16,384 H100s, as a table."""

from __future__ import annotations

import argparse

from workload import plan_example

OPEN = ("parallel.tensor", "parallel.zero", "memory.recompute")
# An example, the GPUs, and the sequences of a step.
JOBS = [
    ("llama3-8b", 8, 512),
    ("llama3-8b", 64, 512),
    ("llama3-8b", 1024, 512),
    ("llama3-405b", 256, 2048),
    ("llama3-405b", 2048, 2048),
    ("llama3-405b", 16384, 2048),
    ("deepseek-v3", 2048, 16384),
]


def describe(example: str, devices: int, batch: int) -> str:
    job = {"memory.budget": None, "target.devices": devices, "train.global_batch": batch}
    plan = plan_example(example, job | dict.fromkeys(OPEN, "auto"))
    cells = [f"`{example}`", f"{devices:,}", f"{batch:,}", plan["layout"]]
    cells += [f"{plan['device_bytes'] / 2**30:.1f}", f"{plan['estimates']['mfu']:.0%}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Example | GPUs | Sequences a step | Planned layout | GiB on a GPU | Estimated MFU |")
    print("|---|---|---|---|---|---|")
    for job in JOBS:
        print(describe(*job), flush=True)


if __name__ == "__main__":
    main()
