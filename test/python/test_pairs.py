"""Each usual form of a preference record gives the same two answers."""

import pytest

from gptc_compiler import pairs
from gptc_compiler.errors import InputError
from gptc_compiler.forms import Completion

ASK = {"role": "user", "content": "q"}
GOOD, BAD = ({"role": "assistant", "content": text} for text in ("good", "bad"))


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": [ASK], "chosen": [GOOD], "rejected": [BAD]},
        {"prompt": [ASK], "chosen": "good", "rejected": "bad"},
        {"prompt": "q", "chosen": [GOOD], "rejected": [BAD]},
        {"chosen": [ASK, GOOD], "rejected": [ASK, BAD]},
        {"prompt": "q", "chosen": [ASK, GOOD], "rejected": [ASK, BAD]},
        {"system": "", "question": "q", "chosen": "good", "rejected": "bad"},
        {"system": "", "input": "q", "chosen": "good", "rejected": "bad"},
        {"instruction": "q", "input": "", "chosen": "good", "rejected": "bad"},
        {"messages": [ASK], "chosen": "good", "rejected": "bad"},
        {"messages": [ASK, GOOD], "chosen": GOOD, "rejected": BAD},
        {"conversations": [{"from": "human", "value": "q"}], "chosen": GOOD, "rejected": BAD},
    ],
)
def test_conversations(record):
    found = [(each.messages, each.answers) for each in pairs.parse(record)]
    assert found == [([ASK, GOOD], [1]), ([ASK, BAD], [1])]


@pytest.mark.parametrize(
    "record",
    [
        {"instruction": "q", "history": [["q", "good"]], "chosen": "good", "rejected": "bad"},
        {"prompt": [ASK, GOOD, ASK], "chosen": [ASK, GOOD], "rejected": [ASK, BAD]},
    ],
)
def test_earlier_turns_are_kept(record):
    found = [(each.messages, each.answers) for each in pairs.parse(record)]
    assert found == [([ASK, GOOD, ASK, last], [3]) for last in (GOOD, BAD)]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "It is", "chosen": " good", "rejected": " bad"},
        {"chosen": "It is good", "rejected": "It is bad"},
    ],
)
def test_plain_texts(record):
    assert pairs.parse(record) == [Completion("It is", " good"), Completion("It is", " bad")]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"prompt": "q", "chosen": "a"}, "expected chosen and rejected"),
        ({"chosen": "a", "rejected": "b"}, "has no prompt"),
        ({"prompt": [ASK], "chosen": [], "rejected": [BAD]}, "each need an answer"),
        ({"prompt": "q", "chosen": [ASK, GOOD], "rejected": [BAD]}, "not with the same turns"),
    ],
)
def test_refusals(record, message):
    with pytest.raises(InputError, match=message):
        pairs.parse(record)
