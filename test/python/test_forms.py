"""Each form of conversation, what is trained in it, and what is refused."""

import json

import pytest
from transformers import AutoTokenizer

from gptc_compiler import prepare
from gptc_compiler.errors import InputError
from helpers import TEMPLATE, assistant, call, result, user

TURN = "<|open|>user\n{}<|close|><|open|>assistant\n«{}<|close|>»".replace("|><|", "|>\n<|") + "\n"
SYSTEM = "<|open|>system\nBe brief<|close|>\n"
BRIEF = {"role": "system", "content": "Be brief"}
GOOD = {"messages": [user("Why?"), assistant("So")]}


def shared(*turns):
    return [{"from": role, "value": value} for role, value in turns]


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [BRIEF, user("a"), assistant("b"), user("c\nd"), assistant("é😀")]},
        {
            "messages": [
                BRIEF,
                user("a"),
                assistant("b"),
                user(parts("c\n", "d")),
                assistant(parts("é😀")),
            ],
            "tools": [],
        },
        {
            "system": "Be brief",
            "conversations": shared(
                ("human", "a"), ("gpt", "b"), ("human", "c\nd"), ("gpt", "é😀")
            ),
        },
        {
            "system": "Be brief",
            "history": [["a", "b"]],
            "instruction": "c",
            "input": "d",
            "output": "é😀",
        },
        {
            "prompt": [BRIEF, user("a")],
            "completion": [assistant("b"), user("c\nd"), assistant("é😀")],
        },
    ],
    ids=["messages", "parts", "sharegpt", "alpaca", "completion"],
)
def test_each_form_gives_the_same_sample(prepared, record):
    assert prepared(record).texts == [SYSTEM + TURN.format("a", "b") + TURN.format("c\nd", "é😀")]


def test_the_file_has_transformers_ids_and_says_where_they_are_from(prepared, model):
    file = prepared(b"\n" + json.dumps(GOOD).encode(), metadata={"key": "value"})
    expected = AutoTokenizer.from_pretrained(model).apply_chat_template(GOOD["messages"])
    assert file.tensors["tokens"].tolist() == expected["input_ids"]
    assert file.lines == [2]
    assert {name: each.dtype.name for name, each in file.tensors.items()} == {
        **dict.fromkeys(("tokens", "lengths", "lines"), "int32"),
        "trained": "uint8",
    }
    assert file.metadata == {
        "key": "value",
        "format": "gptc-conversations",
        "version": "1",
        "source": "data.jsonl",
        "unit": "line",
        "train_on": "answers",
        "end_tokens": "[3]",
        "chat_template": TEMPLATE,
    }


def test_batches_keep_the_order(prepared, monkeypatch):
    monkeypatch.setattr(prepare, "BYTES_AT_ONCE", 150)
    file = prepared(*({"instruction": "Count", "output": str(n)} for n in range(10)))
    assert file.texts == [TURN.format("Count", n) for n in range(10)]
    assert file.lines == list(range(1, 11))


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": [user("a"), assistant("b"), user("c")], "completion": [assistant("d")]},
        {"messages": [user("a"), assistant("b", weight=0), user("c"), assistant("d")]},
    ],
)
def test_an_answer_that_is_context_is_not_trained(prepared, record):
    untrained = TURN.format("a", "b").replace("«", "").replace("»", "")
    assert prepared(record).texts == [untrained + TURN.format("c", "d")]


def test_strings_are_joined_without_a_template(prepared, base_model):
    file = prepared(
        {"prompt": "The sky is", "completion": " blue"},
        {"prompt": "The sky is ", "completion": "blue"},  # " blue" is one token.
        {"prompt": "<s>The sky is", "completion": " blue</s>\n"},
        model=str(base_model),
    )
    assert file.texts == ["<s>The sky is« blue</s>»"] * 3
    assert file.metadata["end_tokens"] == "[1]"
    assert "chat_template" not in file.metadata


def test_tools_and_calls_may_be_json_strings(prepared):
    tools = [{"name": "add", "about": "sums"}]
    function = {"name": "add", "arguments": {"b": "<|close|>", "a": 1}}
    quoted = call("add") | {"function": function | {"arguments": json.dumps(function["arguments"])}}
    rest = [result("3", "add"), assistant("Three")]
    turns = ("function_call", json.dumps(function)), ("observation", "3"), ("gpt", "Three")
    file = prepared(
        {"tools": tools, "messages": [user("Sum"), assistant(None, tool_calls=[quoted]), *rest]},
        {"tools": json.dumps(tools), "conversations": shared(("human", "Sum"), *turns)},
    )
    expected = (
        f"<|open|>tools\n{json.dumps(tools)}<|close|>\n"
        + TURN.format("Sum", json.dumps(function))
        + TURN.format("3", "Three").replace("user", "tool")
    )
    assert file.texts == [expected] * 2


def test_dropped_reasoning_is_counted(prepared):
    turn = [user("a"), assistant("b", reasoning_content="hm")]
    file = prepared({"messages": turn * 3})
    assert file.texts == [TURN.format("a", "b") * 2 + TURN.format("a", "(hm)b")]
    assert (
        "data.jsonl: the chat template drops the reasoning of 2 answers" in file.metadata["losses"]
    )


def test_every_token_can_be_trained(prepared):
    file = prepared(GOOD, {"messages": [user("Alone")]}, train_on="all")
    assert file.tensors["trained"].all()
    assert (len(file.lines), file.metadata["end_tokens"]) == (2, "[3]")


def test_a_template_gets_its_variables_and_a_constant_date(prepared):
    template = "{{ strftime_now('%F') }} {{ mood }}" + TEMPLATE
    (text,) = prepared(GOOD | {"chat_template_kwargs": {"mood": "calm"}}, template=template).texts
    assert text == "2025-01-01 calm" + TURN.format("Why?", "So")


def test_an_answer_that_starts_like_the_generation_prompt_is_whole(prepared):
    template = TEMPLATE + "{% if add_generation_prompt %}The{% endif %}"
    file = prepared({"instruction": "a", "output": "Tiny"}, template=template)
    assert file.texts == [TURN.format("a", "Tiny")]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (
            {"messages": [user("a"), {"role": "bot", "content": "b"}]},
            "message 2: unknown role 'bot'",
        ),
        ({"messages": [user("a")]}, "the record has no answer"),
        ({"messages": [user("a"), assistant(" ")]}, "the record has no answer"),
        ({"prompt": "a", "completion": ""}, "the record has no answer"),
        ({"messages": []}, "the conversation has no messages"),
        ({"messages": [assistant("b")]}, "message 1: this answer follows no prompt"),
        ({"messages": [user(None), assistant("b")]}, "message 1: it has no content"),
        ({"messages": [user(7), assistant("b")]}, "message 1: content must be a string, but is 7"),
        (
            {"messages": [user([{"type": "image"}])]},
            "message 1: content has a part of type 'image'",
        ),
        ({"messages": [user("\ud83d"), assistant("b")]}, "the text has an escape for half"),
        (
            {"messages": "[{'role': 'user'}]"},
            "messages must be a list, but is a string that is not",
        ),
        ({"instruction": "a", "output": "b", "history": ["c"]}, "history must be a list of"),
        ({"Instruction": "a", "Output": "b"}, "expected messages, .*; capitals count"),
        ({"messages": [user("a"), assistant("b") | {"weight": 0.5}]}, "an answer's weight is 0.5"),
        ({"question": "a"}, "expected messages, .* but the record has 'question'"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "this is a preference record"),
        ([GOOD], "a record must be a JSON object"),
    ],
)
def test_a_bad_record_is_named_and_leaves_no_output(prepared, tmp_path, record, cause):
    with pytest.raises(InputError, match=f"^data.jsonl:2: {cause}"):
        prepared(GOOD, record)
    assert [file.name for file in tmp_path.iterdir()] == ["data.jsonl"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("\n{% if %}", "line 2 of the chat template is not valid Jinja"),
        ("{{ raise_exception('No') }}", r"the chat template refuses this conversation \(No\)"),
        (TEMPLATE.replace("<|close|>", ""), "would not learn to stop"),
        (TEMPLATE.replace("in messages", "in messages[1:]"), "leaves out this user message"),
        (TEMPLATE + "{{ messages[0].content | length }}", "rewrites the messages"),
    ],
)
def test_a_template_that_cannot_be_followed_is_refused(prepared, template, cause):
    with pytest.raises(InputError, match=f"^data.jsonl:1: .*{cause}"):
        prepared(GOOD, template=template)


def test_a_prompt_and_completion_may_be_messages_in_cells(prepared):
    record = {"prompt": [user("a"), assistant("b"), user("c")], "completion": [assistant("d")]}
    cells = {name: json.dumps(messages) for name, messages in record.items()}
    assert prepared(cells).texts == prepared(record).texts


@pytest.mark.parametrize("switch", ["train", "training", "loss"])
def test_other_tools_switches_turn_an_answer_off(prepared, switch):
    def with_first(**keys):
        return prepared({"messages": [user("a"), assistant("b") | keys, *GOOD["messages"]]}).texts

    assert with_first(**{switch: False}) == with_first(weight=0) != with_first()


def test_conversations_need_a_model_with_a_template(prepared, base_model):
    with pytest.raises(InputError, match=r"no chat template; set data\.chat_template"):
        prepared(GOOD, model=str(base_model))


def test_a_tokenizers_files_may_be_apart(prepared, model, tmp_path):
    (tmp_path / "calls").write_text("Tools!" + TEMPLATE)
    files = {file.name: str(file) for file in model.iterdir()}
    files["additional_chat_templates/tool_use.jinja"] = "calls"
    file = prepared(GOOD, GOOD | {"tools": [{"name": "f"}]}, model="a name", files=files)
    assert [text.startswith("Tools!") for text in file.texts] == [False, True]
    assert file.metadata["chat_template"] == TEMPLATE


def test_a_models_own_code_is_never_run(prepared, base_model, tmp_path):
    (base_model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", "own.Own"]}}
    (base_model / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="cannot load the tokenizer"):
        prepared(GOOD, model=str(base_model))
    assert not (tmp_path / "ran").exists()
