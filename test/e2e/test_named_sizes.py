"""A graph's sizes have names that the configuration fills in, and a graph's run can be exported."""

import pytest

from driver import GPTC, Run, evaluate, execute, layout, parity_config

GRAPH = """{width} = 8
{hidden} = 2 * width // A size may follow from others.
!ids = tensor<?x{seq_len}xi32>
!logits = tensor<?x{seq_len}x{vocab_size}xf32>
!table = tensor<{vocab_size}x{hidden}xf32>
gpt.state parameter @table : !table init #gpt.normal<0.5> role vocabulary
gpt.state parameter @gain : tensor<f32> init #gpt.fill<1.0>
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %table = gpt.read @table : !table
  %x = gpt.embedding %table, %tokens : (!table, !ids) -> tensor<?x{seq_len}x{hidden}xf32>
  %raw = gpt.linear %x, %table : (tensor<?x{seq_len}x{width + width}xf32>, !table) -> !logits
  %gain = gpt.read @gain : tensor<f32>
  %logits = gpt.mul %raw, %gain : (!logits, tensor<f32>) -> !logits
  %each = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<?x{seq_len}xf32>
  %sums = gpt.reduce sum %each : (tensor<?x{seq_len}xf32>) -> tensor<?x1xf32>
  %loss = gpt.sum_rows %sums : (tensor<?x1xf32>) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
"""


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "model.mlir").write_text(GRAPH)
    return tmp_path / "model.mlir"


def test_a_graph_takes_its_sizes_and_is_exported_with_them(gptc, text_config, graph, tmp_path):
    run = gptc.train(text_config, {"model.graph": graph, "model.sizes.width": 12})
    assert run.weights["table"].shape == (11, 24)
    # The model sees one token, so the length changes only which tokens are left over.
    text = tmp_path / "input.txt"
    longer = evaluate(run.folder, text, "--set", "train.seq_len=40")
    assert longer["seq_len"] == 40
    assert longer["loss"] == pytest.approx(run.validation_losses[20], rel=0.02)

    export = tmp_path / "export"
    execute(GPTC, "export", run.folder, "-o", export)
    assert (export / "tokenizer.json").exists()
    start = {"model.graph": export / "model.mlir", "model.from": export, "train.steps": 0}
    refused = execute(GPTC, "sample", export, "--prompt", "a", status=2)
    assert "is the export of a graph" in refused.stderr
    again = gptc.train(text_config, start)
    assert again.validation_losses[0] == pytest.approx(run.validation_losses[20], abs=1e-6)


def test_the_vocabulary_may_be_named_only_in_a_definition(gptc, text_config, graph):
    graph.write_text("{v} = vocab_size\n" + GRAPH.replace("{vocab_size}", "{v}"))
    assert gptc.plan(text_config, {"model.graph": graph})["parameters"] == 11 * 16 + 1
    graph.write_text("// Padded from {vocab_size}.\n" + GRAPH.replace("{vocab_size}", "12"))
    assert gptc.plan(text_config, {"model.graph": graph})["parameters"] == 12 * 16 + 1


@pytest.mark.cuda
def test_an_unused_parameter_is_gathered_apart_from_16_bit_copies(gptc, text_config, graph):
    unused = "gpt.state parameter @spare : tensor<8x8xf32> init #gpt.fill<0.0>\nfunc.func"
    graph.write_text(GRAPH.replace("func.func", unused))
    settings = {"model.graph": graph, "target.kind": "cuda", "train.precision": "bf16"}
    settings |= layout(2, zero=1) | {"parallel.keep_whole": 0}
    assert gptc.plan(text_config, settings)["fits"]


def test_a_loss_for_each_token_trains_as_their_sum_does(gptc, text_config, graph, tmp_path):
    start, end = GRAPH.index("  %each"), GRAPH.index("  return")
    summed = "%loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>\n"
    (tmp_path / "summed.mlir").write_text(GRAPH[:start] + summed + GRAPH[end:])
    each, whole = (
        gptc.train(text_config, {"model.graph": file, "model.sizes.width": 12})
        for file in (graph, tmp_path / "summed.mlir")
    )
    assert each.column("loss") == pytest.approx(whole.column("loss"), abs=1e-5)


@pytest.mark.parametrize("case", ["gpt2-documents", "llama-grouped", "mixtral", "qwen3.5-text"])
def test_a_printed_graph_takes_another_length(gptc, case):
    config, start = parity_config(case), {"model.max_position_embeddings": 200}
    printed = gptc.compile(config, start | {"train.seq_len": 130}, emit="mlir")
    shorter = {"train.seq_len": 30}
    family, own = (gptc.plan(config, shorter | x) for x in (start, {"model.graph": printed}))
    assert own["device_bytes"] == family["device_bytes"]


def test_a_changed_size_is_another_run(gptc, text_config, graph):
    run, settings = Run(gptc.new_folder()), {"model.graph": graph, "model.sizes.width": 12}
    gptc("train", text_config, settings, "--out", run.folder)
    done = gptc(
        "train", text_config, settings | {"model.sizes.width": 4}, "--out", run.folder, status=2
    )
    assert "was 24 and is now 8" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "settings", "message"),
    [
        ("x{hidden}xf32>\ngpt", "x{hiden}xf32>\ngpt", {}, "model.mlir:5: in the size 'hiden'"),
        ("2 * width", "2 ** width", {}, "expected names and integers"),
        ("2 * width", "width - 8", {}, "a size is at least 1"),
        ("{hidden} =", "{width} =", {}, "'width' is defined twice"),
        ("", "", {"model.sizes.widht": 3}, "did you mean 'width'?"),
        ("", "", {"model.sizes.width": 0.5}, "must be an integer"),
    ],
)
def test_mistakes(gptc, text_config, graph, old, new, settings, message):
    graph.write_text(GRAPH.replace(old, new))
    done = gptc("plan", text_config, {"model.graph": graph} | settings, status=2)
    assert message in done.stderr
