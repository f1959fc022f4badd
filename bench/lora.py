"""Times LoRA beside PEFT on this machine's CPU in fp32, and weighs NF4 and the checkpoints.

A short trial finds PEFT's fastest setting, and the sides then take turns. A ratio is taken within
each round, and given as the median over the rounds, with the lowest and the highest.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from statistics import median

from peers import PYTHON, fastest_peer, note
from speed import describe_ratio
from workload import Workload, load_config, measure, parser_with_rounds

BENCHMARK = "cpu-lora"
SETTINGS = {
    "eager": [],
    "eager, whole batch": ["--micro-batch", "2"],
    "compiled": ["--compile"],
    "compiled, whole batch": ["--compile", "--micro-batch", "2"],
    "checkpointing": ["--checkpointing"],
}
WITHOUT_LORA = ("lora.rank=null", "lora.alpha=null")


def compiled(folder: Path, name: str, *assignments: str) -> Workload:
    (folder / name).mkdir()
    workload = Workload(BENCHMARK, folder / name, *assignments)
    workload.compile()
    return workload


def checkpoint_mib(workload: Workload) -> float:
    with tempfile.TemporaryDirectory(dir=workload.folder) as run:
        options = ["--set", "train.steps=1", "--set", "checkpoint.enabled=true"]
        measure(workload.executable, "--out", run, *options)
        files = Path(run, "checkpoints").glob("step-*/**/*")
        return sum(file.stat().st_size for file in files if file.is_file()) / 2**20


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument("--python", action="append", default=[], help="with another PyTorch to try")
    arguments = parser.parse_args()

    steps = load_config(BENCHMARK)["train"]["steps"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = {"LoRA": compiled(folder, "lora")}
        ours["QLoRA"] = compiled(folder, "qlora", "model.quantize=nf4")
        pythons = [PYTHON, *arguments.python]
        peer, other_peaks = fastest_peer("lora_peer.py", BENCHMARK, SETTINGS, steps, pythons)
        times: dict[str, list[float]] = {side: [] for side in (*ours, "PEFT")}
        peaks = dict.fromkeys(ours, 0.0)
        for number in range(1, arguments.rounds + 1):
            for side, workload in ours.items():
                seconds, cost = workload.train(steps + 1)
                times[side].append(median(seconds[1:]))
                peaks[side] = max(peaks[side], cost.peak_mib)
            times["PEFT"].append(median(peer.time(steps)))
            note(f"round {number}: " + ", ".join(f"{k} {v[-1]:.2f} s" for k, v in times.items()))
        peak = peer.close()
        planned = ours["QLoRA"].plan()["device_bytes"] / 2**20
        small = checkpoint_mib(ours["LoRA"])
        full = checkpoint_mib(compiled(folder, "full", *WITHOUT_LORA))

    print("seconds a step: " + ", ".join(f"{side} {min(each):.2f}" for side, each in times.items()))
    print(f"speed-up over PEFT ({peer.setting}): {describe_ratio(times['PEFT'], times['LoRA'])}")
    print(f"QLoRA's time over LoRA's: {describe_ratio(times['QLoRA'], times['LoRA'])}")
    print(f"peak resident MiB: LoRA {peaks['LoRA']:.0f}, PEFT {peak:.0f} in that setting")
    print(f"PEFT's lowest peak in any setting: {min(peak, *other_peaks):.0f}")
    print(f"QLoRA's peak, with loading: {peaks['QLoRA']:.0f} MiB, against a plan of {planned:.0f}")
    print(f"a checkpoint: {small:.1f} MiB, {small / full:.1%} of a full one's {full:.0f}")


if __name__ == "__main__":
    main()
