"""A step allocates nothing, memory stays flat, and no access leaves its buffer."""

import re
import sys

import pytest

from driver import (
    HERE,
    KINDS,
    ROOT,
    TARGETS,
    assignments,
    execute,
    expected,
    in_turns,
    parity_config,
    write_tokens,
)
from parity.cases import CASES
from parity.compare import mismatches


@pytest.fixture(scope="module")
def count_allocations(tmp_path_factory):
    library = tmp_path_factory.mktemp("counter") / "allocation-counter.so"
    execute("c++", "-std=c++20", "-shared", "-fPIC", HERE / "AllocationCounter.cpp", "-o", library)

    def count(*command):
        report = execute(*command, env={"LD_PRELOAD": str(library)}).stderr
        counts = re.findall(r"allocations by the executable: (\d+)", report)
        assert counts
        return sum(map(int, counts))

    return count


def test_counter_sees_allocations_through_the_standard_library(count_allocations, tmp_path):
    source = tmp_path / "allocate.cpp"
    source.write_text("int main(int count, char **) { while (--count) delete new int; }")
    execute("c++", source, "-o", tmp_path / "allocate")
    assert count_allocations(tmp_path / "allocate", "a", "b", "c") == 3


# The emulator's queues allocate where the CUDA driver would, so only the CPU can be counted.
@pytest.mark.parametrize("case", ["gpt2-biases", "llama-grouped"])
def test_steps_allocate_nothing(gptc, count_allocations, case):
    program = gptc.compile(parity_config(case))

    def allocations(steps):
        settings = {"train.steps": steps, "log.every": 1, "data.order": "shuffled"}
        return count_allocations(program, "--out", gptc.new_folder(), *assignments(settings))

    # The data has ten batches, so the longer run starts more epochs too.
    assert allocations(45) == allocations(15) > 0


@pytest.mark.slow
def test_steps_of_two_ranks_allocate_nothing(gptc, count_allocations, text_config):
    # Not `gptc train`: with its allocations counted, the C++ compiler would take many minutes.
    program = gptc.compile(text_config, {"target.devices": 2, "target.threads": 1})

    def allocations(steps):
        words = assignments({"train.steps": steps, "eval.every": 0})
        return count_allocations(program, "--out", gptc.new_folder(), *words)

    # The rendezvous allocates a little more the longer it waits.
    assert abs(allocations(410) - allocations(10)) < 200


def test_resident_memory_is_flat(gptc, text_config):
    """Code and the saving thread's stack become resident when first used, so two saves go first."""
    run = gptc.train(text_config, {"train.steps": 5000, "checkpoint.every": 500})
    used = run.column("device_bytes_used")[1400:]
    assert used[0] > 0
    assert max(used) - used[0] < 256 * 1024


def peak_bytes(*command):
    # A process of its own, since the peak of children covers all that there have been.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(execute(sys.executable, "-c", script, *command).stdout.split()[-1])


@pytest.mark.slow
def test_whole_logits_never_exist(gptc, tmp_path):
    """This model's logits would take 786 MiB."""
    config = ROOT / "bench/cpu-head.json"
    tokens = write_tokens(tmp_path / "tokens.bin", range(50304))
    program = gptc.compile(config, {"data.train": tokens, "memory.loss_chunk": 512})
    assert peak_bytes(program, "--out", gptc.new_folder()) < 700 * 2**20


@pytest.mark.slow
def test_resident_memory_is_the_plans(gptc, tmp_path):
    config = ROOT / "bench/cpu-planner.json"
    tokens = write_tokens(tmp_path / "tokens.bin", range(8192))
    settings = {"data.train": tokens, "train.micro_batch": 8, "memory.budget": "200MiB"}
    plan, program = gptc.plan(config, settings), gptc.compile(config, settings)
    assert plan["recompute"] == "selective"
    excess = peak_bytes(program, "--out", gptc.new_folder()) - plan["device_bytes"]
    assert abs(excess) < 0.05 * plan["device_bytes"] + 64 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize(("case", "target"), list(in_turns(CASES, KINDS)))
def test_sanitizers(gptc, case, target):
    """One arena would hide an overrun, so each buffer is allocated on its own."""
    settings = {"target.kind": target, "debug.sanitize": True, "debug.separate_buffers": True}
    run = gptc.train(parity_config(case), settings)
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_sanitizers_on_text_with_dropout_evaluation_and_sampling(gptc, text_config, target):
    settings = {"target.kind": target, "debug.sanitize": True, "debug.separate_buffers": True}
    settings |= {f"model.{site}_pdrop": 0.1 for site in ("embd", "attn", "resid")}
    cache = gptc.new_folder()
    short = {"train.steps": 2, "eval.batches": 2}
    run = gptc.train(text_config, settings | short, env={"GPTC_CACHE": str(cache)})
    program = max(cache.iterdir(), key=lambda file: file.stat().st_size).read_bytes()
    assert b"__asan_report" in program
    assert b"__ubsan_handle" in program
    assert len(gptc.sample(run, "abc", 20, temperature=1)) == 20
