"""The tokenizers library, for test_tokenize.py. It runs in GPTC_TORCH_PYTHON.

train TEXT FOLDER          writes NAME.json for each pipeline below
encode TOKENIZER JSONL...  prints, for each file, the ids of each of its documents
decode TOKENIZER FILE      prints the text of each line of ids
"""

import json
import sys
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers.pre_tokenizers import ByteLevel, Digits, Metaspace, Sequence, Split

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


def qwen3_5(tokenizer):
    words = LLAMA3.replace("{1,3}", "").replace(r"?\p{L}+", r"?[\p{L}\p{M}]+")
    words = words.replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = splitting(Split(Regex(words), "isolated"))


def o200k(tokenizer):
    first, ending = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    words = f"{first}{upper}*{lower}+{ending}|{first}{upper}+{lower}*{ending}|"
    words += r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    tokenizer.pre_tokenizer = splitting(Split(Regex(words), "isolated"))


def deepseek(tokenizer):
    words = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    words += "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
    words += "\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
    patterns = [r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", words]
    tokenizer.pre_tokenizer = splitting(*(Split(Regex(each), "isolated") for each in patterns))


def flags(tokenizer):
    tokenizer.pre_tokenizer = Sequence([Digits(), ByteLevel(add_prefix_space=True)])
    add_flagged_tokens(tokenizer)


def add_flagged_tokens(tokenizer):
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


def mark_spaces(tokenizer, normalizer, pre_tokenizer, *, strips=True):
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1)] * strips)
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{BEGIN} $A", special_tokens=[(BEGIN, 0)]
    )


def prepend(tokenizer):
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    mark_spaces(tokenizer, normalizers.Sequence(steps), None)


def always(tokenizer):
    mark_spaces(tokenizer, None, Metaspace(prepend_scheme="always", split=False))
    add_flagged_tokens(tokenizer)


def first(tokenizer):
    mark_spaces(tokenizer, None, Metaspace(prepend_scheme="first", split=False))
    tokenizer.add_tokens([AddedToken("<|user|>", rstrip=True), AddedToken("<mask>", lstrip=True)])


def gemma(tokenizer):
    split = Split(" ", "merged_with_previous")
    mark_spaces(tokenizer, normalizers.Replace(" ", "▁"), split, strips=False)
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in ("\n", "\n\n", "▁▁")])


def unfused(tokenizer):
    prepend(tokenizer)
    add_flagged_tokens(tokenizer)
    tokenizer.model.fuse_unk = False


def dropping(tokenizer):
    mark_spaces(tokenizer, None, Metaspace(prepend_scheme="always", split=True))
    tokenizer.model.unk_token = None


def learn(text, pre_tokenizer, **options):
    # Merges that were learnt across every kind of boundary make a wrong split change the ids.
    base = Tokenizer(models.BPE())
    base.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=3000, special_tokens=[BEGIN, END], show_progress=False, **options
    )
    whole = Path(text).read_bytes().decode()
    base.train_from_iterator((whole[i : i + 24] for i in range(0, len(whole), 24)), trainer)
    return json.loads(base.to_str())


def train(text, folder):
    def save(description, *pipelines):
        for pipeline in pipelines:
            tokenizer = Tokenizer.from_str(json.dumps(description))
            pipeline(tokenizer)
            tokenizer.save(f"{folder}/{pipeline.__name__}.json")

    description = learn(text, splitting(), initial_alphabet=ByteLevel.alphabet())
    del description["model"]["merges"][-500:]  # Only `ignore_merges` can reach their results.
    save(description, llama3, qwen, olmo2, qwen3_5, o200k, deepseek, flags, foreign)

    description = learn(text, Metaspace(prepend_scheme="never", split=False), limit_alphabet=150)
    description["model"] |= {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    vocabulary = description["model"]["vocab"]
    # Characters with one of these bytes are unknown.
    missing = ["<0xE4>", "<0xF0>", "<0x01>"]
    for name in ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]:
        if name not in missing:
            vocabulary.setdefault(name, len(vocabulary))
    save(description, always, unfused, dropping)
    vocabulary |= {name: number for number, name in enumerate(missing, len(vocabulary))}
    save(description, prepend, first, gemma)


def encode(file, *texts):
    tokenizer = Tokenizer.from_file(file)
    for text in texts:
        documents = [json.loads(line)["text"] for line in Path(text).read_bytes().splitlines()]
        print(json.dumps([each.ids for each in tokenizer.encode_batch_fast(documents)]))


def decode(file, ids):
    rows = [list(map(int, line.split())) for line in Path(ids).read_text().splitlines()]
    print(json.dumps(Tokenizer.from_file(file).decode_batch(rows, skip_special_tokens=False)))


if __name__ == "__main__":
    {"train": train, "encode": encode, "decode": decode}[sys.argv[1]](*sys.argv[2:])
