"""The longest sequence that `gptc plan` gives does fit, and a slightly longer one does not."""

import json

import pytest

from driver import FIXTURES

LLAMA = {"model.from": FIXTURES / "llama-tied/model/config.json"}
GPT2 = {"model_type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 32, "vocab_size": 100}
GPU = {"target.kind": "cuda", "target.device": "rtx-4090"}
# Deep enough that its memory is extrapolated, and that offloading its activations pays.
DEEP = {
    "model": {
        "model_type": "llama",
        "num_hidden_layers": 12,
        "num_attention_heads": 4,
        "hidden_size": 256,
        "intermediate_size": 512,
        "vocab_size": 256,
    },
    "memory.tile_size": "off",
    "memory.loss_chunk": "off",
}


@pytest.fixture
def config(tmp_path):
    file = tmp_path / "config.json"
    file.write_text('{"train": {"seq_len": 8, "global_batch": 2}, "memory": {"budget": "64MiB"}}')
    return file


def longest(gptc, config, settings, status=0):
    plan = json.loads(gptc("plan", config, settings, "--json", "--longest", status=status).stdout)
    return plan.get("longest_sequence"), plan.get("longest_sequence_limit")


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        (LLAMA | {"lora.rank": 4}, "device_memory"),
        (LLAMA | {"memory.recompute": "none", "train.micro_batch": 2}, "device_memory"),
        ({"model": GPT2}, "device_memory"),
        # Context ranks take longer sequences than data ranks do.
        (
            DEEP | {"target.devices": 2, "parallel.tensor": 1, "memory.budget": "256MiB"},
            "device_memory",
        ),
        pytest.param(
            DEEP
            | GPU
            | {"memory.budget": "1GiB", "memory.host_budget": "400MiB", "lora.rank": 4}
            | {"memory.offload": ["activations"]},
            "host_memory",
            marks=pytest.mark.cuda,
        ),
    ],
)
def test_it_fits_and_a_little_more_does_not(gptc, config, settings, limit):
    tokens, cause = longest(gptc, config, settings)
    assert cause == limit
    assert gptc.plan(config, settings | {"train.seq_len": tokens})["fits"]
    gptc.plan(config, settings | {"train.seq_len": round(tokens * 1.03)}, status=2)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model": GPT2, "model.n_positions": 8}, (8, "positions")),
        ({"model": GPT2, "model.n_positions": 100}, (100, "positions")),
        (
            {"model.from": FIXTURES / "llama-tied/model/config.json", "model.sliding_window": 50},
            (50, "sliding_window"),
        ),
        (LLAMA | {"memory.loss_chunk": 1}, (256, "loss_chunk")),
    ],
)
def test_other_limits_than_memory(gptc, config, settings, expected):
    assert longest(gptc, config, settings) == expected


def test_context_ranks_need_not_be_a_power_of_two(gptc, config):
    alone = {"model": GPT2 | {"n_head": 3, "n_embd": 48}, "train.global_batch": 3}
    tokens, _ = longest(gptc, config, alone | {"target.devices": 3, "parallel.tensor": 1})
    assert tokens % 3 == 0
    assert tokens > 1.5 * longest(gptc, config, alone)[0]


def test_a_run_that_does_not_fit_is_told_what_would(gptc, config):
    settings = LLAMA | {"memory.recompute": "none"}
    tokens, _ = longest(gptc, config, settings)
    found, _ = longest(gptc, config, settings | {"train.seq_len": 10 * tokens}, status=2)
    assert found == pytest.approx(tokens, rel=0.02)
    assert longest(gptc, config, LLAMA | {"memory.budget": "1KiB"}, status=2)[0] == 0


def test_the_report_and_the_page_say_what_the_model_was_trained_for(gptc, config, tmp_path):
    settings, page = LLAMA | {"model.max_position_embeddings": 64}, tmp_path / "plan.html"
    tokens, _ = longest(gptc, config, settings)
    line = gptc("plan", config, settings, "--html", page).stdout.splitlines()[-1]
    assert line.startswith(f"longest     {tokens:,} tokens")
    assert line.endswith("trained on at most 64")
    assert f"<strong>{tokens:,}</strong>" in page.read_text()
    assert "longest_sequence" not in gptc.plan(config, settings)


def test_a_graph_grows_only_if_it_names_its_length(gptc, config, tmp_path):
    def as_graph(settings):
        graph = tmp_path / "model.mlir"
        gptc("compile", config, settings, "--emit", "mlir", "-o", graph, "--force")
        return {"model.graph": graph}

    table = as_graph({"model": GPT2, "model.n_positions": 100})
    assert longest(gptc, config, table) == (100, "sizes")
    named = as_graph(LLAMA)
    assert longest(gptc, config, named) == longest(gptc, config, LLAMA)
    text = named["model.graph"].read_text()
    named["model.graph"].write_text(text.replace("{seq_len} = 8", "").replace("{seq_len}", "8"))
    assert longest(gptc, config, named) == (None, None)


@pytest.mark.cuda
def test_without_a_budget_there_is_no_limit(gptc, config):
    settings = LLAMA | {"target.kind": "cuda", "memory.budget": None}
    assert longest(gptc, config, settings) == (None, None)
