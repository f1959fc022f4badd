"""The tokenizers library, for test_tokenize.py. It runs in GPTC_TORCH_PYTHON.

train TEXT FOLDER          writes NAME.json for each pipeline below
encode TOKENIZER JSONL...  prints, for each file, the ids of each of its documents
"""

import json
import sys
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BEGIN, END = "<|begin_of_text|>", "<|endoftext|>"


def splitting(*steps):
    return Sequence([*steps, ByteLevel(add_prefix_space=False, use_regex=False)])


def llama3(tokenizer):
    tokenizer.pre_tokenizer = splitting(Split(Regex(LLAMA3), "isolated"))
    template = processors.TemplateProcessing(f"{BEGIN} $A", special_tokens=[(BEGIN, 0)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    tokenizer.model.ignore_merges = True


def qwen(tokenizer):
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = splitting(Split(Regex(LLAMA3.replace("{1,3}", "")), "isolated"))
    tokenizer.add_tokens([AddedToken("cafe\u0301", normalized=True), "<tool_call>"])


def olmo2(tokenizer):
    tokenizer.pre_tokenizer = splitting(Split(Regex(LLAMA3), "removed", invert=True))
    tokenizer.add_tokens(["|||PHONE_NUMBER|||", " " * 3, " " * 5])


def flags(tokenizer):
    tokenizer.pre_tokenizer = Sequence([Digits(), ByteLevel(add_prefix_space=True)])
    tokenizer.add_tokens(
        [
            AddedToken("<mask>", lstrip=True),
            AddedToken("<|user|>", rstrip=True, normalized=False),
            AddedToken("word", single_word=True),
            AddedToken("of the", lstrip=True, rstrip=True),
        ]
    )


def foreign(tokenizer):
    words = r"[\p{Han}\u3040-\u30ff]+|\p{Lu}?[\p{Ll}\p{M}]+|\d{1,2}|[!-/:-@\[-`]+|\s+$|[^\S\n]"
    tokenizer.pre_tokenizer = splitting(Split(".", "removed"), Split(Regex(words), "isolated"))


def train(text, folder):
    # Merges that were learnt across every kind of boundary make a wrong split change the ids.
    base = Tokenizer(models.BPE())
    base.pre_tokenizer = splitting()
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        special_tokens=[BEGIN, END],
        initial_alphabet=ByteLevel.alphabet(),
        show_progress=False,
    )
    whole = Path(text).read_bytes().decode()
    base.train_from_iterator((whole[i : i + 24] for i in range(0, len(whole), 24)), trainer)
    description = json.loads(base.to_str())
    del description["model"]["merges"][-500:]  # Only `ignore_merges` can reach their results.
    for pipeline in (llama3, qwen, olmo2, flags, foreign):
        tokenizer = Tokenizer.from_str(json.dumps(description))
        pipeline(tokenizer)
        tokenizer.save(f"{folder}/{pipeline.__name__}.json")


def encode(file, *texts):
    tokenizer = Tokenizer.from_file(file)
    for text in texts:
        documents = [json.loads(line)["text"] for line in Path(text).read_bytes().splitlines()]
        print(json.dumps([each.ids for each in tokenizer.encode_batch_fast(documents)]))


if __name__ == "__main__":
    {"train": train, "encode": encode}[sys.argv[1]](*sys.argv[2:])
