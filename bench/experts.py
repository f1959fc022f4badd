"""Times a mixture of experts beside a dense model of the same arithmetic, and beside transformers.

A short trial finds the fastest setting of transformers. The three then take turns, and each is
given its fastest median over the rounds.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from statistics import median

from peers import fastest_peer, note
from workload import Workload, load_config, read_rounds

BENCHMARK = "cpu-experts"
EXPERT_KEYS = ("num_local_experts", "num_experts_per_tok", "output_router_logits")
DENSE = [
    "model.model_type=mistral",
    "model.intermediate_size=1024",
    *(f"model.{key}=null" for key in EXPERT_KEYS),
]
SETTINGS = {
    "eager": ["eager"],
    "grouped_mm": ["grouped_mm"],
    "grouped_mm, compiled": ["grouped_mm", "--compile"],
}
MOST_OVER_DENSE = 1.15


def main() -> None:
    rounds, steps = read_rounds(__doc__), load_config(BENCHMARK)["train"]["steps"]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        ours = {
            "dense": Workload(BENCHMARK, Path(first), *DENSE),
            "experts": Workload(BENCHMARK, Path(second)),
        }
        for workload in ours.values():
            workload.compile()
        peer, _ = fastest_peer("transformers_peer.py", BENCHMARK, SETTINGS, steps)
        times: dict[str, list[float]] = {name: [] for name in (*ours, "transformers")}
        for number in range(1, rounds + 1):
            for name, workload in ours.items():
                times[name].append(1e3 * median(workload.train(steps + 1)[0][1:]))
            times["transformers"].append(1e3 * median(peer.time(steps)))
            note(f"round {number}: " + ", ".join(f"{k} {v[-1]:.0f} ms" for k, v in times.items()))
        peer.close()
    dense, experts, theirs = (min(each) for each in times.values())
    print(f"dense {dense:.0f} ms, experts {experts:.0f} ms, transformers {theirs:.0f} ms")
    print(f"experts over dense: {experts / dense:.3f}x; the goal is at most {MOST_OVER_DENSE}x")
    ratios = [mixed / plain for mixed, plain in zip(times["experts"], times["dense"])]
    print(f"the same, as the median over the rounds: {median(ratios):.3f}x")
    print(f"speed-up over transformers ({peer.setting}): {theirs / experts:.2f}x")


if __name__ == "__main__":
    main()
