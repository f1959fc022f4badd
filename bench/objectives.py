"""Times DPO and distillation beside PyTorch and TRL, on this machine's CPU in fp32.

A short trial finds the other side's fastest setting, and the sides then take turns. Both sides
compute DPO's reference before they are timed.
"""

from __future__ import annotations

import json
import os
import random
import tempfile
from pathlib import Path
from statistics import median

from peers import fastest_peer, note
from speed import describe_ratio
from workload import FOLDER, GPTC, Workload, load_config, measure, parser_with_rounds

SETTINGS = {
    "dpo": {"eager": [], "compiled": ["--compile"], "TRL": ["--trl"]},
    "distill": {"eager": [], "compiled": ["--compile"]},
}


def write_pairs(file: Path, count: int) -> None:
    """Each pair, with its prompt twice, nearly fills a sequence, so neither side pads much."""
    words, rng = (FOLDER.parent / "LICENSE").read_text().split(), random.Random(0)
    words = [word.lower() for word in words if word.isalpha()]

    def turn(role: str, length: int) -> list[dict[str, str]]:
        return [{"role": role, "content": " ".join(rng.choices(words, k=length))}]

    with file.open("w") as output:
        for _ in range(count):
            answers = {side: turn("assistant", 340) for side in ("chosen", "rejected")}
            print(json.dumps({"prompt": turn("user", 85)} | answers), file=output)


def compare(objective: str, folder: Path, rounds: int) -> None:
    benchmark = f"cpu-{objective}"
    train = load_config(benchmark)["train"]
    pairs, steps = folder / "pairs.jsonl", train["steps"]
    write_pairs(pairs, train["global_batch"])
    data = []
    if objective == "dpo":
        model, prepared = load_config(benchmark)["model"]["from"], folder / "pairs.bin"
        measure(GPTC, "tokenize", pairs, "--tokenizer", model, "-o", prepared)
        data = [f"data.train={prepared}", "data.split=[1]"]
    ours = Workload(benchmark, folder, *data)
    ours.compile()
    settings = {name: [*each, "--pairs", str(pairs)] for name, each in SETTINGS[objective].items()}
    python = [os.environ["GPTC_TRL_PYTHON"]]
    peer, other_peaks = fastest_peer("objectives_peer.py", benchmark, settings, steps, python)
    mine, theirs, peak = [], [], 0.0
    for number in range(1, rounds + 1):
        seconds, cost = ours.train(steps + 1)
        mine.append(median(seconds[1:]))
        theirs.append(median(peer.time(steps)))
        peak = max(peak, cost.peak_mib)
        note(f"round {number}: gptc {mine[-1]:.2f} s, {peer.setting} {theirs[-1]:.2f} s")
    their_peak = peer.close()
    print(
        f"{objective}: {min(mine):.2f} s a step against {min(theirs):.2f} ({peer.setting}), a "
        f"speed-up of {describe_ratio(theirs, mine)}; {peak:.0f} MiB against {their_peak:.0f}, "
        f"and {min(their_peak, *other_peaks):.0f} in the leanest setting"
    )


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument("--only", choices=SETTINGS)
    arguments = parser.parse_args()
    for objective in [arguments.only] if arguments.only else SETTINGS:
        with tempfile.TemporaryDirectory() as folder:
            compare(objective, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
