"""Windows, caps, sinks and narrower values in a user's graph, whose kernels test/unit checks."""

import random

import pytest

from driver import EMULATED, GPTC, HERE, Gptc, Run, assignments, execute, layout, write_tokens
from parity.compare import GRADIENTS_FILE, mismatches

CONFIG = HERE / "configs/windowed.json"
LENGTH, WINDOW, VOCABULARY = 200, 20, 32
HEADS, KEY_HEADS, HEAD_SIZE, VALUE_SIZE = 4, 2, 16, 8
ON_THE_EMULATOR = {"target.kind": EMULATED, "target.device": "h100-sxm"}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """An executable for one CPU, without a cache; its run; and its data."""
    gptc = Gptc(tmp_path_factory.mktemp("windowed"))
    ids = random.Random(0).choices(range(VOCABULARY), k=5 * LENGTH)
    data = {"data.train": write_tokens(gptc.folder / "tokens.bin", ids)}
    program, run = gptc.compile(CONFIG, data), gptc.new_folder()
    execute(program, "--out", run, *assignments({"debug.gradients": run / GRADIENTS_FILE}))
    return program, Run(run), data


@pytest.mark.slow
def test_ranks_recomputation_and_tiles_change_only_rounding(gptc, plain):
    _, run, data = plain
    saving = {"memory.recompute": "full", "memory.tile_size": 4096}
    shared = gptc.train(CONFIG, data | layout(4, tensor=2, zero=3) | saving)
    assert mismatches(shared.result, run.result) == []
    assert "warning" not in shared.output


@pytest.mark.slow
@pytest.mark.cuda
def test_flash_tiles_match_the_cpu_and_say_why_not_cudnn(gptc, plain):
    _, run, data = plain
    flash = gptc.train(CONFIG, data | ON_THE_EMULATOR | {"train.precision": "bf16"})
    assert mismatches(flash.result, run.result, "bf16") == []
    assert f"in a window of {WINDOW}; not cuDNN" in flash.output


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{}, pytest.param(ON_THE_EMULATOR | layout(2, tensor=2), marks=pytest.mark.cuda)],
    ids=["cpu", "emulated-tensor"],
)
def test_the_cache_changes_no_token(plain, settings):
    """The CPU's ring turns in the prompt. Once the context slides, its repeated start is a prefix
    that the ring no longer holds."""
    program, run, _ = plain
    prompt = [1] * 130 + random.Random(1).choices(range(VOCABULARY), k=40)
    past_the_end = 2 if settings else 100
    options = [
        "--prompt",
        " ".join(map(str, prompt)),
        "--tokens",
        LENGTH - len(prompt) + past_the_end,
    ]
    options += ["--temperature", 0.3, "--seed", 1, "--ignore-eos"]
    recomputed = execute(program, "sample", run.folder, *options)
    cached = execute(GPTC, "sample", run.folder, *options, *assignments(settings))
    assert cached.stdout == recomputed.stdout
    assert len(set(cached.stdout.split()[len(prompt) :])) > 3
    assert "no key-value cache" not in cached.stderr
    assert ("the cache keeps only a window" in cached.stderr) == (not settings)


def test_the_plan_follows_the_window(gptc):
    plan = gptc.plan(CONFIG)
    hidden = LENGTH**2 / 2 + (LENGTH - WINDOW) ** 2 / 2, LENGTH**2 / 2
    saved = 6 * HEADS * (HEAD_SIZE + VALUE_SIZE) * sum(hidden) / LENGTH
    flops = plan["flops_per_token_full_attention"] - plan["flops_per_token"]
    assert flops == pytest.approx(saved, abs=1)

    plan = gptc.plan(CONFIG, {"compiler.backward": False, "compiler.generate": True})
    ring = 128  # The window and a chunk of 64, in whole parts of 128 keys.
    cache = (ring + LENGTH) * KEY_HEADS * (HEAD_SIZE + VALUE_SIZE) * 4
    assert plan["device_bytes_by_kind"]["key_value_cache"] == cache
