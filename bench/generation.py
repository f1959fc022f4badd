"""Times greedy generation beside transformers' on this machine's CPU, in fp32.

Both sides print ids as they go, and a token's time is the gap before it arrives, so loading and
compiling do not count. The sides take turns. A ratio is taken within each round, and given as the
median over the rounds, with the lowest and the highest. Both sides must give the same tokens.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from peers import KEEP_PAGES, PYTHON, note
from speed import describe_ratio
from workload import FOLDER, GPTC, parser_with_rounds

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "6403 1980 253 655"  # Any ids would do. In SmolLM2's vocabulary: "Once upon a time".
COMPARED = 200  # transformers generates this many tokens.
EARLY, LATE, AROUND = 10, 1000, 4  # A token's time is the median of those around it.
FILES = ("config.json", "*.safetensors", "*.safetensors.index.json")


def fetch(model: str, folder: Path) -> None:
    """Links the model's files into `folder`. Without a tokenizer there, gptc prints ids."""
    if not Path(model).is_dir():
        script = "import sys, huggingface_hub as hub\n"
        script += "print(hub.snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:]))"
        model = subprocess.check_output([PYTHON, "-c", script, model, *FILES], text=True).strip()
    for pattern in FILES:
        for file in Path(model).glob(pattern):
            (folder / file.name).symlink_to(file.resolve())


def generate(command: list[str], tokens: int) -> tuple[list[bytes], list[float]]:
    """Returns the new ids, and the seconds before each of them but the first."""
    command = [*command, "--prompt", PROMPT, "--tokens", str(tokens)]
    text, arrivals = b"", []
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | KEEP_PAGES) as process:
        assert process.stdout
        while piece := os.read(process.stdout.fileno(), 1 << 16):
            text += piece
            arrivals += [time.perf_counter()] * len(piece.split())
    ids = text.split()[len(PROMPT.split()) :]
    if process.returncode or len(ids) != tokens:
        sys.exit(f"error: {command[0]} exited with {process.returncode} after {len(ids)} tokens")
    arrivals = arrivals[-tokens:]
    return ids, [later - earlier for earlier, later in zip(arrivals, arrivals[1:])]


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument("--model", default=MODEL, help="a hub name or a folder")
    arguments = parser.parse_args()

    ours, theirs = [], []
    costs: dict[int, list[float]] = {EARLY: [], LATE: []}
    with tempfile.TemporaryDirectory() as folder:
        fetch(arguments.model, Path(folder))
        gptc = [GPTC, "sample", folder, "--temperature", "0", "--ignore-eos"]
        gptc += ["--set", "target.kind=cpu", "--set", "train.precision=fp32"]
        peer = [PYTHON, "-W", "ignore", str(FOLDER / "generation_peer.py"), folder]
        for number in range(1, arguments.rounds + 1):
            ids, seconds = generate(gptc, LATE + AROUND)
            peer_ids, peer_seconds = generate(peer, COMPARED)
            if ids[:COMPARED] != peer_ids:
                sys.exit("error: gptc and transformers generated different tokens")
            ours.append(1e3 * mean(seconds[: len(peer_seconds)]))
            theirs.append(1e3 * mean(peer_seconds))
            for token, times in costs.items():
                # The first of `seconds` is token 2's.
                times.append(1e3 * median(seconds[token - 2 - AROUND : token - 1 + AROUND]))
            note(f"round {number}: gptc {ours[-1]:.1f} ms, transformers {theirs[-1]:.1f} ms")

    early, late = costs.values()
    print(f"The first {COMPARED} tokens, which are the same on both sides:")
    print(f"  gptc          {1e3 / min(ours):6.1f} tokens/s")
    print(f"  transformers  {1e3 / min(theirs):6.1f} tokens/s")
    print(f"  speed-up      {describe_ratio(theirs, ours)}")
    print(f"gptc takes {min(early):.1f} ms for token {EARLY}, and {min(late):.1f} ms for {LATE:,}:")
    print(f"  ratio         {describe_ratio(late, early)}")


if __name__ == "__main__":
    main()
