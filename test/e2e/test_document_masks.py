"""With data.mask_documents, a document trains as it would alone."""

import re

import numpy as np
import pytest

from driver import (
    EMULATED,
    ROOT,
    TARGETS,
    expected,
    layout,
    parity_config,
    write_tokens,
)
from parity.cases import DOCUMENT_CASES
from parity.compare import mismatches

LLAMA, GPT2 = DOCUMENT_CASES
END = DOCUMENT_CASES[LLAMA].document_end
ON_THE_EMULATOR = {"target.kind": EMULATED}
SAVING = {"memory.recompute": "full", "memory.tile_size": 4096}


def program(name, case, settings, precision="fp32"):
    marks = [pytest.mark.cuda] * (EMULATED in settings.values())
    return pytest.param(case, settings, precision, id=name, marks=marks)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("case", "settings", "precision"),
    [
        program("rotary", LLAMA, {}),
        program("learned-positions", GPT2, {}),
        program("plain-tiles", GPT2, ON_THE_EMULATOR),
        program("flash-tiles", LLAMA, ON_THE_EMULATOR | {"target.device": "h100-sxm"}, "bf16"),
        program("tensor-zero-recomputed", LLAMA, layout(4, tensor=2, zero=3) | SAVING),
        program("tensor-emulated", GPT2, ON_THE_EMULATOR | layout(4, tensor=2, zero=1)),
    ],
)
def test_matches_transformers_on_each_document_alone(gptc, case, settings, precision):
    run = gptc.train(parity_config(case), settings | {"train.precision": precision})
    assert mismatches(run.result, expected(case), precision) == []
    assert "within documents" in run.output
    if precision == "bf16":
        assert "not cuDNN: its document masks need" in run.output


@pytest.mark.parametrize("target", TARGETS)
def test_changing_one_document_changes_no_others_loss(gptc, tmp_path, target):
    """No target counts from the middle document, whose first token changes."""
    length = DOCUMENT_CASES[GPT2].seq_len
    others = np.random.default_rng(0).integers(END + 1, 29, length).tolist()

    def loss_with(changed, end):
        sample = [*others[:10], END, changed, END, *others[10:]][:length]
        tokens = write_tokens(tmp_path / "tokens.bin", sample * 4 + sample[:1])
        settings = {"data.train": tokens, "data.ignore_token": END, "train.steps": 1}
        settings |= {"target.kind": target, "data.document_end": end}
        return gptc.train(parity_config(GPT2), settings).column("loss")[0]

    assert loss_with(7, END) == loss_with(8, END)
    assert loss_with(7, end=0) != loss_with(8, end=0)


@pytest.mark.slow
@pytest.mark.cuda
def test_dropout_is_the_same_on_both_targets(gptc):
    settings = {"model.attention_dropout": 0.2, "train.steps": 2}
    cpu = gptc.train(parity_config(LLAMA), settings).result
    emulated = gptc.train(parity_config(LLAMA), settings | ON_THE_EMULATOR).result
    assert mismatches(emulated, cpu) == []
    assert cpu.losses[0] != pytest.approx(expected(LLAMA).losses[0], abs=1e-3)


@pytest.fixture(params=DOCUMENT_CASES)
def printed(request, gptc):
    """A case, and the path of its printed graph."""
    return request.param, gptc.compile(parity_config(request.param), emit="mlir")


def test_a_printed_graph_keeps_the_mask(gptc, printed):
    case, graph = printed
    assert '{gpt.input = "document_starts"}' in graph.read_text()
    plans = [gptc.plan(parity_config(case), each) for each in ({}, {"model.graph": graph})]
    assert plans[0]["kernels"] == plans[1]["kernels"]
    if case == LLAMA:
        run = gptc.train(parity_config(case), {"model.graph": graph})
        assert mismatches(run.result, expected(case)) == []


def test_documents_must_be_the_runtimes(gptc, printed):
    case, graph = printed
    graph.write_text(graph.read_text().replace("documents %document_starts", "documents %tokens"))
    refusal = gptc("plan", parity_config(case), {"model.graph": graph}, status=2).stderr
    assert "needs its `documents` straight from the argument" in refusal


def test_every_attention_must_take_the_documents(gptc, printed):
    case, graph = printed
    pattern = r"(gpt.attention .*) documents %document_starts(.*), !ids\)"
    graph.write_text(re.sub(pattern, r"\1\2)", graph.read_text()))
    refusal = gptc("plan", parity_config(case), {"model.graph": graph}, status=2).stderr
    assert "this gpt.attention has no `documents`" in refusal


def test_a_graph_that_would_ignore_the_key_is_refused(gptc):
    settings = {"data.mask_documents": True, "data.document_end": 10}
    refusal = gptc("plan", ROOT / "examples/parallel-block.json", settings, status=2).stderr
    assert '`%starts: !ids {gpt.input = "document_starts"}`' in refusal
    assert "parallel-block.mlir:29" in refusal
