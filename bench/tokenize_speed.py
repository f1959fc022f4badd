"""Times `gptc tokenize` beside the tokenizers library, and measures its memory at two sizes."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from workload import FOLDER, GPTC, measure, parser_with_rounds

FORTUNES = Path("/usr/share/games/fortunes")
# The forms of SentencePiece's BPE. Each stands for a tokenizer that is learnt from the text.
FORMS = ["prepend", "always", "first", "replace"]
TOKENIZERS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", *FORMS]
DOCUMENT_CHARACTERS = 4000


def peer(*words: str | Path) -> str:
    command = [os.environ["GPTC_TORCH_PYTHON"], FOLDER / "tokenize_peer.py", *words]
    return subprocess.check_output([str(word) for word in command], text=True).strip()


def repeat(path: Path, contents: bytes, copies: int) -> Path:
    with path.open("wb") as file:
        for _ in range(copies):
            file.write(contents)
    return path


def checksum(tokens: Path) -> int:
    result = 0
    with tokens.open("rb") as file:
        file.seek(1024)
        while block := file.read(1 << 20):
            result = zlib.crc32(block, result)
    return result


def main() -> None:
    parser = parser_with_rounds(__doc__, rounds=3)
    parser.add_argument(
        "tokenizers", nargs="*", default=TOKENIZERS, help=f"hub names, files, or {FORMS}"
    )
    parser.add_argument("--text", type=Path, help="to repeat; by default, Debian's fortunes")
    parser.add_argument("--megabytes", type=int, default=30)
    arguments = parser.parse_args()
    files = [arguments.text] if arguments.text else sorted(FORTUNES.glob("*.u8"))
    plain = b"".join(file.read_bytes() for file in files)
    text, step = plain.decode(), DOCUMENT_CHARACTERS
    lines = "".join(
        json.dumps({"text": text[i : i + step]}) + "\n" for i in range(0, len(text), step)
    )
    copies = max(1, round(arguments.megabytes * 1e6 / len(plain)))
    megabytes = copies * len(plain) / 1e6
    threads = os.environ["RAYON_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    print(f"{megabytes:.1f} MB of text, {threads} threads")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        documents = repeat(folder / "text.jsonl", lines.encode(), copies)
        output = folder / "tokens.bin"
        for tokenizer in arguments.tokenizers:
            if tokenizer in FORMS:
                file = str(folder / f"{tokenizer}.json")
                peer("train", tokenizer, repeat(folder / "once.txt", plain, 1), file)
            else:
                file = tokenizer if Path(tokenizer).is_file() else peer("fetch", tokenizer)
            command = [GPTC, "tokenize", "--tokenizer", file, "-o", str(output)]
            command += ["--no-append-eos", "--threads", threads]
            ours, theirs = [], []
            for _ in range(arguments.rounds):
                ours.append(measure(*command, documents).seconds)
                seconds, expected = json.loads(peer("encode", file, documents))
                theirs.append(seconds)
                if checksum(output) != expected:
                    sys.exit(f"error: the ids of {tokenizer} differ")
            print(
                f"{tokenizer}\n  gptc {megabytes / min(ours):.1f} MB/s,"
                f" tokenizers {megabytes / min(theirs):.1f} MB/s:"
                f" {min(theirs) / min(ours):.1f} times as fast, with the same ids"
            )
            for kind, contents in (("jsonl", lines.encode()), ("txt", plain)):
                small, large = (
                    measure(*command, repeat(folder / f"sized.{kind}", contents, count)).peak_mib
                    for count in (copies, 10 * copies)
                )
                print(
                    f"  peak memory for .{kind}: {small:.0f} MiB, and {large:.0f} MiB at 10 times"
                )


if __name__ == "__main__":
    main()
