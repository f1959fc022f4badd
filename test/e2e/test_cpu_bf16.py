"""bf16 on the CPU. Instructions that this machine lacks are emulated."""

import platform
import re
from pathlib import Path

import pytest

from driver import ROOT, evaluate, execute, expected, layout, parity_config
from parity.compare import mismatches

FLAGS = {"amx": "amx_bf16", "avx512": "avx512_bf16"}
NAMES = {"amx": "AMX", "avx512": "AVX-512 BF16"}


def has(unit):
    return FLAGS[unit] in Path("/proc/cpuinfo").read_text().split()


def in_bf16(unit):
    return {"train.precision": "bf16", "target.bf16": unit}


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("case", "unit", "settings"),
    [
        ("gpt2-biases", "avx512", {}),
        ("llama-tied", "amx", {"debug.sanitize": True, "debug.separate_buffers": True}),
        ("llama-grouped", "amx", layout(4, tensor=2, zero=3) | {"train.micro_batch": 1}),
    ],
)
def test_ten_steps_match_transformers(gptc, case, unit, settings):
    run = gptc.train(parity_config(case), in_bf16(unit) | settings)
    assert "bf16 activations" in run.output
    assert f"on {NAMES[unit]}" in run.output
    assert ("emulated, so slow" in run.output) != has(unit)
    assert ("which this machine lacks" in run.output) != has(unit)
    assert mismatches(run.result, expected(case), "bf16") == []
    assert mismatches(run.result, expected(case), "fp32") != []
    assert min(run.column("mfu")) > 0


@pytest.mark.slow
def test_experts_and_dropout_pass_the_check(gptc):
    settings = in_bf16("avx512") | {"model.attn_pdrop": 0.1, "model.bias": True}
    output = gptc("check", ROOT / "examples/megatron-small-experts.json", settings).stdout
    assert "on AVX-512 BF16" in output
    assert "the target agrees with the CPU" in output


def test_only_a_machine_with_the_instructions_takes_bf16_unasked(gptc):
    def precision(settings):
        return gptc.plan(parity_config("gpt2-biases"), settings)["precision"]

    assert precision({"train.precision": "bf16"}) == ("bf16" if has("avx512") else "fp32")
    assert precision(in_bf16("none")) == "fp32"
    assert precision({"target.bf16": "amx"}) == "fp32"
    assert precision({"target.bf16": "amx", "train.precision": "fp16"}) == "fp32"


@pytest.mark.slow
def test_a_run_that_computed_in_fp32_is_evaluated_in_fp32(gptc, text_config):
    run = gptc.train(text_config, in_bf16("none"))
    assert "computes in fp32, although bf16" in run.output
    text = text_config.parent / "input.txt"
    exact = evaluate(run.folder, text, "--set", "train.precision=fp32")["loss"]
    assert evaluate(run.folder, text)["loss"] == exact
    assert evaluate(run.folder, text, "--set", "target.bf16=avx512")["loss"] != exact


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86")
def test_the_instructions_are_encoded_as_the_intrinsics_are(tmp_path):
    """The emulation cannot see a mistake in the assembly, such as swapped operands."""
    ours = """#include "runtime/cpu/GemmBf16.h"
    using namespace gptc::cpu;
    Floats dot(Floats sum, Floats a, Floats b) { return x86::dotPairs(sum, a, b); }
    void tiles(float *p) {
      x86::zeroTile<1>(); x86::loadTile<4>(p, 16);
      x86::dotTiles<1, 4, 7>(); x86::storeTile<1>(p, 16);
    }"""
    theirs = """#include <immintrin.h>
    __m512 dot(__m512 sum, __m512bh a, __m512bh b) { return _mm512_dpbf16_ps(sum, a, b); }
    void tiles(float *p) {
      _tile_zero(1); _tile_loadd(4, p, 64); _tile_dpbf16ps(1, 4, 7); _tile_stored(1, p, 64);
    }"""

    def instructions(source):
        (file := tmp_path / "source.cpp").write_text(source)
        flags = ["-std=c++20", "-O2", "-march=sapphirerapids", f"-I{ROOT}"]
        execute("g++", *flags, "-c", file, "-o", tmp_path / "object.o")
        text = execute("objdump", "-d", tmp_path / "object.o").stdout
        # Ours scales a stride of floats by 4.
        text = text.replace("$0x10,", "$0x40,").replace(",4)", ",1)")
        return re.findall(r"\t((?:vdp|tdp|tile|mov +\$).*)", text)

    assert len(instructions(theirs)) == 6
    assert sorted(instructions(ours)) == sorted(instructions(theirs))
