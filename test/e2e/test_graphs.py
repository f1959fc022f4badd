"""Architectures that users write in the dialect, and frozen parameters."""

import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from driver import (
    CYCLE,
    EMULATED,
    FIXTURES,
    ROOT,
    TEXT,
    Run,
    evaluate,
    expected,
    layout,
    parity_config,
    run_with_pytorch,
    write_tokens,
)
from parity.compare import mismatches, read_result

EXAMPLE = ROOT / "examples/parallel-block.json"
GRAPH = EXAMPLE.with_suffix(".mlir")


@pytest.mark.pytorch
@pytest.mark.cuda
def test_the_example_matches_its_twin(gptc, tmp_path):
    run_with_pytorch("parity.twin", tmp_path)
    model = {"model.graph": GRAPH, "model.from": tmp_path / "model/model.safetensors"}
    spread = layout(4, tensor=2, zero=3) | {"parallel.keep_whole": 0}
    for settings in ({}, spread, spread | {"target.kind": EMULATED}):
        run = gptc.train(tmp_path / "train.json", model | settings)
        assert mismatches(run.result, read_result(tmp_path / "expected")) == []
        assert "loss fused with the projection: 3 chunks" in run.output


@pytest.mark.slow_after_first
@pytest.mark.parametrize("case", ["gpt2-biases", "qwen3", "mixtral"])
def test_a_printed_graph_trains_as_its_family(gptc, case):
    graph = gptc.compile(parity_config(case), emit="mlir")
    assert graph.read_text().count("gpt.attention ") == 1
    run = gptc.train(parity_config(case), {"model.graph": graph})
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.slow
def test_further_arguments_are_filled_by_name(gptc):
    config = parity_config("llama-tied")
    graph = gptc.compile(config, emit="mlir")
    text = graph.read_text().replace("%targets: !ids", "%unused: !ids, %targets: !ids NAME")
    assert "%unused" in text
    graph.write_text(text.replace("NAME", '{gpt.input = "targets"}'))
    run = gptc.train(config, {"model.graph": graph} | layout(2, tensor=2))
    assert mismatches(run.result, expected("llama-tied")) == []

    graph.write_text(text.replace("NAME", '{gpt.input = "moods"}'))
    assert "batch input 'moods'" in gptc("plan", config, {"model.graph": graph}, status=2).stderr


@pytest.mark.slow
def test_a_graph_may_be_longer_than_an_argument(gptc):
    graph = gptc.compile(parity_config("llama-tied"), emit="mlir")
    graph.write_text(
        "// A comment, which the run keeps with its graph.\n" * 5000 + graph.read_text()
    )
    settings = {"model.graph": graph, "train.micro_batch": 1} | layout(2)
    run = gptc.train(parity_config("llama-tied"), settings)
    assert mismatches(run.result, expected("llama-tied")) == []


@pytest.mark.slow
def test_a_run_keeps_its_graph(gptc, tmp_path):
    (tmp_path / "input.txt").write_text(TEXT, encoding="utf-8")
    graph, run = shutil.copy(GRAPH, tmp_path), Run(tmp_path / "run")
    config = shutil.copy(EXAMPLE, tmp_path)
    settings = {
        "data.train": tmp_path / "input.txt",
        "optimizer.warmup_steps": 5,
        "train.steps": 20,
    }
    settings |= {"optimizer.schedule": "constant"}
    gptc("train", config, settings, "--out", run.folder)

    text, longer = GRAPH.read_text(), settings | {"train.steps": 40}
    (tmp_path / GRAPH.name).write_text(text.replace("15.0", "30.0"))
    refusal = gptc("train", config, longer, "--out", run.folder, status=2).stderr
    assert "model.graph" in refusal
    (tmp_path / GRAPH.name).write_text("// A comment changes nothing.\n" + text)
    gptc("train", config, longer, "--out", run.folder)
    assert len(run.column("loss")) == 40

    shutil.move(graph, tmp_path / "gone")
    assert gptc.sample(run, CYCLE, 3, temperature=0) == CYCLE[:3]
    assert evaluate(run.folder, tmp_path / "input.txt")["loss"] < 0.5
    assert run.weights["layers.0.skip_previous"].shape == ()


def edited(folder, old, new):
    """The example with one change, and the number of the changed line."""
    text = GRAPH.read_text()
    assert text.count(old) == 1
    (folder / "edited.mlir").write_text(text.replace(old, new))
    return {"model.graph": folder / "edited.mlir"}, text[: text.index(old)].count("\n") + 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("gpt.relu", "gpt.rellu", "did you mean 'gpt.relu'"),
        ("%squared, %down", "%square, %down", "undeclared SSA value"),
        ("(!hidden) -> !hidden\n    %squared", "(!hidden) -> !stream\n    %unused0", "384"),
        ("@head : tensor<256x96xf32>\n", "@heads : tensor<256x96xf32>\n", "names no state @heads"),
        ("{scale = 0.25}", "{scale = 0.25, dropuot = 0.1}", "did you mean 'dropout'"),
        (" init #gpt.normal<1.0>", "", "needs `init"),
        ("gpt.tanh %scaled :", "gpt.uniform %scaled {site = 0} :", "gpt.uniform"),
    ],
)
def test_an_error_points_at_its_line(gptc, tmp_path, old, new, cause):
    settings, line = edited(tmp_path, old, new)
    error = gptc("plan", EXAMPLE, settings, status=2).stderr
    assert f"edited.mlir:{line}:" in error
    assert cause in error


def test_tensor_ranks_that_cannot_share_say_where(gptc):
    def warnings(ranks):
        notes = gptc.plan(EXAMPLE, layout(ranks, tensor=ranks))["notes"]
        return [note for note in notes if "warning" in note or "twice" in note]

    assert warnings(2) == []
    # 96 columns are 6 heads.
    assert re.match(r"warning: parallel-block.mlir:\d+: 4 tensor .* gpt.reshape", warnings(4)[0])
    error = gptc("plan", EXAMPLE, layout(5, tensor=5), status=2).stderr
    assert re.search(r"parallel-block.mlir:\d+:.* 5 ranks cannot share", error)


def test_a_remark_says_why_the_loss_is_not_chunked(gptc, tmp_path):
    settings, line = edited(tmp_path, "gpt.tanh %scaled", "gpt.softmax %scaled")
    plan = gptc.plan(EXAMPLE, settings | {"train.micro_batch": 16})
    (note,) = (each for each in plan["notes"] if "loss" in each)
    assert note.startswith(f"edited.mlir:{line}: the loss is not chunked")
    assert "gpt.softmax, which is not pointwise" in note
    assert "1.0 MiB" in note  # 16 x 64 x 256 floats.


def small_graph(folder, body, states=""):
    """A bigram model of 11 tokens, whose `body` makes %logits of %raw."""
    (folder / "graph.mlir").write_text(f"""
        !ids = tensor<?x4xi32>
        !x = tensor<?x4x8xf32>
        !logits = tensor<?x4x11xf32>
        !table = tensor<11x8xf32>
        gpt.state parameter @table : !table init #gpt.normal<0.5> role vocabulary
        {states}
        func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {{
          %table = gpt.read @table : !table
          %x = gpt.embedding %table, %tokens : (!table, !ids) -> !x
          %raw = gpt.linear %x, %table : (!x, !table) -> !logits
          {body}
          %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
          return %loss, %logits : tensor<f32>, !logits
        }}""")
    config = {
        "model": {"graph": "graph.mlir"},
        "data": {"train": str(write_tokens(folder / "tokens.bin", np.arange(99) * 7 % 11))},
        "train": {"seq_len": 4, "global_batch": 4, "steps": 2},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


@pytest.mark.cuda
def test_a_product_may_be_joined_to_its_own_operands(gptc, tmp_path):
    config = small_graph(
        tmp_path,
        """%w = gpt.read @w : tensor<8x8xf32>
        %product = gpt.linear %x, %w : (!x, tensor<8x8xf32>) -> !x
        %sum = gpt.add %x, %product : (!x, !x) -> !x
        %both = gpt.concat %x, %sum {dimension = 2} : (!x, !x) -> tensor<?x4x16xf32>
        %head = gpt.read @head : tensor<11x16xf32>
        %logits = gpt.linear %both, %head : (tensor<?x4x16xf32>, tensor<11x16xf32>) -> !logits""",
        """gpt.state parameter @w : tensor<8x8xf32> init #gpt.normal<0.5>
        gpt.state parameter @head : tensor<11x16xf32> init #gpt.normal<0.5> role vocabulary""",
    )
    cpu = gptc.train(config)
    emulated = gptc.train(config, {"target.kind": "cuda-emulated", "train.precision": "fp32"})
    assert emulated.column("loss") == pytest.approx(cpu.column("loss"), abs=1e-5)


@pytest.mark.slow
def test_a_head_that_cannot_be_padded_and_a_penalty_on_a_weight(gptc, tmp_path):
    plain = gptc.train(small_graph(tmp_path, "%logits = gpt.neg %raw : (!logits) -> !logits"))
    config = small_graph(
        tmp_path,
        """%row = gpt.read @row : tensor<11xf32>
        %logits = gpt.div %raw, %row : (!logits, tensor<11xf32>) -> !logits
        %gain = gpt.read @gain : tensor<f32>
        gpt.metric "gain" %gain weight 0.25 : tensor<f32>""",
        """gpt.state parameter @row : tensor<11xf32> init #gpt.fill<-1.0> role vocabulary
        gpt.state parameter @gain : tensor<f32> init #gpt.fill<3.0>""",
    )
    run = gptc.train(config, layout(2, tensor=2) | {"train.micro_batch": 1})
    assert "each tensor rank holds all 11 rows" in run.output
    np.testing.assert_allclose(run.gradients["table"], plain.gradients["table"], atol=1e-6)
    assert (run.column("gain")[0], run.gradients["gain"]) == pytest.approx((3, 0.25))

    loading = {"model.from": plain.folder, "optimizer.lr": 0}
    refusal = gptc("train", config, loading, "--out", gptc.new_folder(), status=2).stderr
    assert "missing 'row', 'gain'" in refusal
    added = gptc.train(config, loading | {"model.new_parameters": ["row", "gain"]})
    np.testing.assert_array_equal(added.weights["table"], plain.weights["table"])
    assert added.weights["gain"] == 3


@pytest.mark.parametrize(
    "settings",
    [
        layout(4, tensor=2, zero=3) | {"parallel.keep_whole": 0},
        pytest.param({"target.kind": EMULATED, "train.precision": "bf16"}, marks=pytest.mark.cuda),
    ],
)
def test_frozen_parameters_stay_and_cost_nothing(gptc, settings):
    case, globs = "llama-grouped", ["embed_tokens.*", "*.0.self_attn.*", "*layernorm*"]
    frozen = settings | {"train.freeze": globs}
    run = gptc.train(parity_config(case), frozen)
    start, theirs = load_file(FIXTURES / case / "model/model.safetensors"), expected(case).gradients
    names = {name for name in start if re.search(r"embed|\.0\.self_attn|layernorm", name)}
    assert run.gradients.keys() == start.keys() - names
    half = "train.precision" in settings
    for name, weight in run.weights.items():
        if name in names:
            np.testing.assert_allclose(weight, start[name], rtol=2**-8 if half else 0)
            continue
        error = np.linalg.norm(run.gradients[name].ravel() - theirs[name].values)
        assert error < (0.15 if half else 1e-4) * np.linalg.norm(theirs[name].values), name
        assert not np.array_equal(weight, start[name])


def test_freezing_frees_gradients_moments_and_master_copies(gptc):
    config = ROOT / "examples/llama3-8b.json"
    one = {"target.kind": "cuda", "target.devices": 1, "parallel.zero": 0}
    plan = gptc.plan(config, one | {"train.freeze": ["embed_tokens.*", "layers.*", "norm.*"]})
    head, kinds = 128256 * 4096, plan["device_bytes_by_kind"]
    assert kinds["gradients"] == 4 * head
    assert kinds["parameters"] + kinds["optimizer"] == 2 * plan["parameters"] + 12 * head


@pytest.mark.parametrize(
    ("globs", "cause"),
    [
        ("lm_haed.weight", "matches no parameter; did you mean 'lm_head.weight'"),
        ("*.q_proj.*", "parts of one matrix"),
        ("*", "nothing to train"),
    ],
)
def test_bad_globs(gptc, globs, cause):
    done = gptc("plan", parity_config("llama-grouped"), {"train.freeze": [globs]}, status=2)
    assert cause in done.stderr
