"""Recomputation, tiles and offloading change a run's memory, and not its training."""

import itertools
import json
import re

import pytest

from driver import EMULATED, EVERYTHING, FIXTURES, ROOT, parity_config, write_tokens
from parity.compare import mismatches

MODELS = {
    "gpt2-biases": {"model.embd_pdrop": 0.1, "model.attn_pdrop": 0.2, "model.resid_pdrop": 0.3},
    "llama-grouped": {"model.attention_dropout": 0.2},
    "olmo2": {"model.attention_dropout": 0.2},
}
COMMON = {
    "model.initializer_range": 0.2,
    "train.global_batch": 12,
    "train.micro_batch": 1,
    "train.steps": 3,
    "train.loss_scale.initial": 256,
    "optimizer.eps": 1e-5,
    "eval.batches": 1,
}
PLAIN = {"memory.recompute": "none", "memory.offload": [], "memory.tile_size": "off"}
RECOMPUTE = {
    "none": {},
    "selective": {"memory.recompute": "selective", "memory.recompute_bytes": 10000},
    "full": {"memory.recompute": "full"},
    "tiles": {"memory.tile_size": 6000},
    "tiles-full": {"memory.tile_size": 6000, "memory.recompute": "full"},
}
KINDS = {"o": "optimizer", "p": "parameters", "a": "activations"}
OFFLOADS = ["", "o", "p", "a", "op", "oa", "pa", "opa"]
RANKS = {
    "one": {"parallel.zero": 0},
    "one-zero2": {"parallel.zero": 2},
    **{
        f"zero{n}": {"target.devices": 4, "parallel.tensor": 1, "parallel.zero": n}
        for n in (0, 1, 2)
    },
    "tensor2-zero3": {"target.devices": 4, "parallel.tensor": 2, "parallel.zero": 3},
}
SAMPLE = [
    ("gpt2-biases", "one", "selective", "", "cpu", "fp32"),
    ("llama-grouped", "one", "tiles-full", "", "cpu", "fp32"),
    ("gpt2-biases", "tensor2-zero3", "tiles", "", "cpu", "fp32"),
    ("olmo2", "tensor2-zero3", "full", "", "cpu", "fp32"),
    ("gpt2-biases", "one-zero2", "full", "opa", EMULATED, "fp32"),
    ("llama-grouped", "one", "none", "oa", EMULATED, "bf16"),
    ("llama-grouped", "zero1", "selective", "op", EMULATED, "fp32"),
]


def cases():
    """Each is a compile. Beyond the sample, the other choices take turns."""
    chosen = list(SAMPLE)
    if EVERYTHING:
        models = itertools.cycle(MODELS)
        for ranks, recompute in itertools.product(("one", "tensor2-zero3"), RECOMPUTE):
            chosen.append((next(models), ranks, recompute, "", "cpu", "fp32"))
        modes = itertools.cycle(RECOMPUTE)
        for alone, offload in itertools.product((True, False), OFFLOADS):
            ranks = list(RANKS)[:2] if alone else list(RANKS)[2:]
            turn = OFFLOADS.index(offload)
            chosen.append(
                (next(models), ranks[turn % len(ranks)], next(modes), offload, EMULATED, "fp32")
            )
    for case in dict.fromkeys(chosen):
        marks = [pytest.mark.cuda, pytest.mark.slow] if EMULATED in case else []
        yield pytest.param(*case, marks=marks)


def plain_settings(model):
    return MODELS[model] | COMMON | PLAIN | {"data.validation": FIXTURES / model / "tokens.bin"}


def settings_of(model, ranks, mode, offload, target, precision):
    settings = plain_settings(model) | RANKS[ranks] | RECOMPUTE[mode]
    settings |= {"target.kind": target, "train.precision": precision}
    settings |= {"memory.offload": [KINDS[letter] for letter in offload]}
    if model == "olmo2" and "tiles" in mode:
        settings["memory.tile_size"] = 600  # It is far smaller than the others.
    # This also cuts an offloaded update into many pieces.
    return settings | {"parallel.bucket_size": 30000}


def assert_parks_activations(gptc, config, settings):
    def sent(offload):
        kernels = gptc.plan(config, settings | {"memory.offload": offload})["estimates"]["kernels"]
        return sum(kernel["bytes"] for kernel in kernels if kernel["name"] == "to_host")

    offload = gptc.plan(config, settings)["offload"]
    assert sent(offload) > sent([kind for kind in offload if kind != "activations"])


def assert_allocates_its_plan(run):
    plan = json.loads((run.folder / "plan.json").read_text())
    found = re.findall(r"allocated (\d+) bytes of device memory and (\d+) of pinned", run.output)
    assert found == [(str(plan["device_bytes"]), str(plan["host_bytes"]))] * plan["devices"]
    return plan


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("model", "ranks", "mode", "offload", "target", "precision"), list(cases())
)
def test_gives_the_plain_run(gptc, model, ranks, mode, offload, target, precision):
    config = parity_config(model)
    settings = settings_of(model, ranks, mode, offload, target, precision)
    environment = {"GPTC_EMULATOR_SEED": "1", "GPTC_EMULATOR_REPORT": "1"}
    bound = {"abs": 1e-5} if precision == "fp32" else {"rel": 5e-3}
    # Fresh biases are zero, so in 16 bits their relative error would be that of the updates.
    fresh = [{"model.from": FIXTURES / model / "model/config.json"}] if precision == "fp32" else []
    for start in (*fresh, {}):
        run = gptc.train(config, settings | start, env=environment)
        plain = gptc.train(config, plain_settings(model) | start)
        assert mismatches(run.result, plain.result, precision) == []
        assert run.validation_losses == pytest.approx(plain.validation_losses, **bound)

    assert ("recomputation frees" in run.output) == ("memory.recompute" in RECOMPUTE[mode])
    assert ("tiles of tokens" in run.output) == ("tiles" in mode)
    assert ("tiles of columns" in run.output) == ("tiles" in mode and "zero3" in ranks)
    if target == EMULATED:
        host = assert_allocates_its_plan(run)["host_bytes_by_kind"]
        assert (host["optimizer"] > 0) == ("o" in offload)
        assert host["parameters"] > 0 or "p" not in offload
        if "a" in offload:
            assert_parks_activations(gptc, config, settings)
        assert gptc.train(config, settings, env={"GPTC_EMULATOR_SEED": "2"}).result == run.result


@pytest.mark.cuda
@pytest.mark.slow
def test_shrunken_gpt_52b(gptc, tmp_path):
    """Everything but the sizes is as published, on 8 of its 64 ranks."""
    config = ROOT / "examples/gpt-52b.json"
    tokens = write_tokens(tmp_path / "tokens.bin", [n * n % 101 for n in range(20000)])
    small = {
        **{"model.num_hidden_layers": 2, "model.hidden_size": 48, "model.num_attention_heads": 4},
        **{"model.vocab_size": 101, "model.max_position_embeddings": 37, "data.train": tokens},
        **{"model.from": FIXTURES / "gpt2-biases/model"},
        **{"train.seq_len": 16, "train.global_batch": 4, "train.micro_batch": 2, "train.steps": 4},
        **{"optimizer.eps": 1e-5, "optimizer.lr": 1e-3, "optimizer.warmup_steps": 0},
        **{"eval.batches": 1, "target.devices_per_node": None},
    }
    ranks = {"target.kind": EMULATED, "target.devices": 8}
    run = gptc.train(config, small | ranks, env={"GPTC_EMULATOR_REPORT": "1"})
    plan = assert_allocates_its_plan(run)
    assert (plan["precision"], plan["tensor"], plan["zero"]) == ("fp16", 4, 3)
    assert (plan["recompute"], plan["offload"]) == ("full", list(KINDS.values()))
    on_host = plan["host_bytes_by_kind"]
    assert [kind for kind in on_host if not on_host[kind]] == ["key_value_cache"]
    assert_parks_activations(gptc, config, small | ranks)

    one = {"target.device": None, "target.devices": 1, "parallel.tensor": 1} | PLAIN
    alone = gptc.train(config, small | one)
    assert mismatches(run.result, alone.result, "fp16") == []
    assert run.validation_losses == pytest.approx(alone.validation_losses, rel=1e-3)


@pytest.mark.cuda
@pytest.mark.slow
def test_offloaded_run_resumes(gptc):
    model, settings = SAMPLE[4][0], settings_of(*SAMPLE[4])
    whole = gptc.train(parity_config(model), settings)
    half = gptc.train(parity_config(model), settings | {"train.steps": 2})
    gptc("train", parity_config(model), settings, "--out", half.folder)
    assert half.column("loss") == whole.column("loss")
    assert half.weights_file.read_bytes()[-4096:] == whole.weights_file.read_bytes()[-4096:]


def test_the_cpu_says_that_it_offloads_nothing(gptc):
    plan = gptc.plan(parity_config("gpt2-biases"), {"memory.offload": ["optimizer"]})
    assert (plan["offload"], plan["host_bytes"]) == ([], 0)
    assert any("nothing is offloaded" in note for note in plan["notes"])
