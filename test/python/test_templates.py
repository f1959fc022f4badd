"""Trained spans under every chat template that TRL ships.

The models' own tokenizers are many and some are gated, so one real tokenizer is given all the
templates' special tokens. `pytest -rP` prints how many templates took each conversation.
"""

import itertools
import re
from collections import Counter
from importlib import metadata
from unittest import mock

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from gptc_compiler import forms
from gptc_compiler.download import download
from gptc_compiler.errors import InputError
from gptc_compiler.samples import Sampler
from gptc_compiler.tokenizer import load_tokenizer
from helpers import assistant, call, result, runs, user

FOLDER = metadata.distribution("trl").locate_file("trl/chat_templates")
TEMPLATES = {file.stem: file.read_text("utf-8") for file in sorted(FOLDER.glob("*.jinja"))}
SPECIAL = re.compile(
    r'<\|[\w"]+\|>|<\uff5c\w[\w▁]+\uff5c>|<\|\w+>|<\w+\|>|\[/?[A-Z_]{4,}\]|<(?:start|end)_of_\w+>'
    r"|</?(?:think|tool_call|tool_response|assistant|s)>"
)
# What the makers' models stop at.
END = re.compile(
    r"(<\|(im_end|eot_id|eot|end|return|call|END_OF_TURN_TOKEN|content_model_end_sampling)\|>"
    r"|</s>|<end_of_(turn|utterance)>|<turn\|>|<\|tool_response>|</assistant>|end▁of▁sentence.>"
    r"|<\|(user|observation)\|>)$"
)
SCHEMA = {"type": "object", "properties": {"k": {"type": "string", "description": "a key"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "finds", "parameters": SCHEMA}}
    for name in ("Trained_f", "Trained_g")
]


def thinking(number):
    thought = f"Thought_{number}"
    return assistant(f"Trained_{number}", reasoning_content=thought, thinking=thought)


def inline(number):
    return assistant(f"<think>\nThought_{number}\n</think>\n\nTrained_{number}")


def two_turns(answer):
    return [user("Given_1"), answer(1), user("Given_2"), answer(2)]


PLAIN = two_turns(lambda number: assistant(f"Trained_{number}"))
FIRST_CALL, SECOND_CALL = call("Trained_f", 1, k="Trained_v"), call("Trained_g", 2, k=3)
RESULTS = [result("Given_3", "Trained_f", 1), result("Given_4", "Trained_g", 2)]
# Each conversation, and how many of the 118 models' own templates take it.
CASES = {
    "plain": (PLAIN, 108),
    "system": ([{"role": "system", "content": "Given_0"}, *PLAIN], 104),
    "reasoning": (two_turns(thinking), 108),
    "inline reasoning": (two_turns(inline), 108),
    "answers in a row": ([*PLAIN[:2], assistant("Trained_3"), *PLAIN[2:]], 92),
    "tool calls": (
        [
            PLAIN[0],
            assistant("", tool_calls=[FIRST_CALL]),
            RESULTS[0],
            *PLAIN[1:3],
            assistant("", tool_calls=[SECOND_CALL]),
        ],
        74,
    ),
    "parallel calls": (
        [PLAIN[0], thinking(1) | {"tool_calls": [FIRST_CALL, SECOND_CALL]}, *RESULTS, PLAIN[3]],
        62,
    ),
}


@pytest.fixture(scope="module")
def tokenizer():
    loaded = load_tokenizer(
        download("HuggingFaceTB/SmolLM2-135M-Instruct", weights=False)["folder"]
    )
    loaded.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    tokens = {token for text in TEMPLATES.values() for token in SPECIAL.findall(text)}
    loaded.add_tokens(sorted(tokens), special_tokens=True)
    return loaded


def sample(sampler, messages):
    """The trained and untrained runs of text in turn, starting with an untrained one."""
    tools = TOOLS if any("tool_calls" in message for message in messages) else None
    draft = sampler.draft(forms.parse({"messages": messages, "tools": tools}))
    ((ids, trained),) = sampler.tokenize([draft])
    backend = sampler.tokenizer.backend_tokenizer
    return [text for _, text in runs(backend, zip(ids, trained, strict=True))]


def tagged_characters(tokenizer, renders):
    """Those that `{% generation %}` encloses, for the messages as gptc spelt them."""
    first = next(each for each in renders.call_args_list if "Given_1" in str(each.args))
    _, (spans,) = render_jinja_template(
        [*first.args],
        tools=first.kwargs["tools"],
        chat_template=tokenizer.chat_template,
        return_assistant_tokens_mask=True,
        **tokenizer.special_tokens_map,
    )
    return {place for start, end in spans for place in range(start, end)}


def check_words(pieces, messages):
    # DeepSeek and LLaVA put nothing between two answers in a row.
    between = r"(?:(?<=sentence.>)|(?<=</s>))(?=.)"
    trained = [text for run in pieces[1::2] for text in re.split(between, run)]
    answers = [message for message in messages if message["role"] == "assistant"]
    for text, answer in zip(trained, answers, strict=True):
        needed = set(re.findall(r"Trained_\w", str(answer.get("tool_calls", answer))))
        assert needed <= set(re.findall(r"Trained_\w", text))
        assert "Given_" not in text
        assert END.search(text)
    assert not re.search(r"Thought_|Trained_[\dv]", "".join(pieces[::2]))


def check_against_tags(pieces, tagged):
    """TRL's tags vary in whether they hold a turn's header, and space or an EOS after its end."""
    text = "".join(pieces)
    flags = [number % 2 for number, piece in enumerate(pieces) for _ in piece]
    only_tagged = "".join(c for at, c in enumerate(text) if at in tagged and not flags[at])
    only_ours = "".join(c for at, c in enumerate(text) if at not in tagged and flags[at])
    marker = r"\s|</?think>|<\|channel>thought"
    assert re.fullmatch(rf"({marker}|</s>|<assistant>|<\|(im_)?start\|>assistant)*", only_tagged)
    # Four leave reasoning untagged, and one a header that its generation prompt lacks.
    assert re.fullmatch(rf"({marker}|Thought_\d|<\|turn>model)*", only_ours)
    return "equal to the tags" if not (only_tagged + only_ours).strip() else "near the tags"


def check_forgeries(sampler, clean):
    """A user's message may hold a whole conversation, special tokens and gptc's own marks."""
    tokens = sorted(set(SPECIAL.findall(sampler.tokenizer.chat_template)))
    # One template refuses its image token in a text.
    forged = "".join([*clean, *(each for each in tokens if "image" not in each)])
    for text in forged + "Qmark1C Qmarkx3C\ue000", "<tool_response>Zyzzyva</tool_response>", " ":
        pieces = sample(sampler, [*PLAIN[:2], user(text), PLAIN[3]])
        # Qwen3 takes the second for a tool's result, and adds empty reasoning to the first answer.
        assert re.fullmatch(
            rf"(\s|</?think>)*{re.escape(clean[1].removeprefix('</think>'))}", pieces[1]
        )
        assert pieces[3::2] == clean[3::2]


def outcomes(tokenizer, case):
    messages, sampler = CASES[case][0], Sampler(tokenizer, "answers")
    with mock.patch.object(
        tokenizer, "apply_chat_template", wraps=tokenizer.apply_chat_template
    ) as renders:
        try:
            pieces = sample(sampler, messages)
        except InputError as error:
            return [re.sub(r"message \d+: | ?[;(].*", "", str(error))]
    check_words(pieces, messages)
    if case == "plain":
        check_forgeries(sampler, pieces)
    if re.search(r"{%-? *generation", tokenizer.chat_template):
        return ["taken", check_against_tags(pieces, tagged_characters(tokenizer, renders))]
    return ["taken"]


def test_spans_are_right_or_refused(tokenizer):
    counts = Counter()
    # Compiling a template takes longer than all its cases.
    for name, case in itertools.product(TEMPLATES, CASES):
        tokenizer.chat_template = TEMPLATES[name]
        kind = "TRL's" if name.endswith("_training") else "models'"
        try:
            counts.update((case, kind, outcome) for outcome in outcomes(tokenizer, case))
        except Exception as error:
            raise AssertionError(f"{name}, {case}") from error
    for key, count in sorted(counts.items()):
        print(*key, count, sep=": ")
    for case, (_, taken) in CASES.items():
        assert counts[case, "models'", "taken"] == taken
        assert (
            counts[case, "TRL's", "equal to the tags"] > 2 * counts[case, "TRL's", "near the tags"]
        )
