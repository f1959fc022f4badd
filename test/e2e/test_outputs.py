"""What `gptc compile` writes, and the scripts built on it, work away from the compiler."""

import json
import re
import shutil
from pathlib import Path

import pytest

from driver import (
    EVERYTHING,
    GPTC,
    NO_GPU,
    REAL_CXX,
    ROOT,
    SWEEP_ONLY,
    Run,
    assignments,
    build_with_cmake,
    execute,
    expected,
    layout,
    parity_config,
    path_without_nvcc,
)
from parity.compare import GRADIENTS_FILE, mismatches

CASE = "llama-grouped"
ARM_ROOT = "/usr/aarch64-linux-gnu"


def assert_trains_correctly(program, run, launcher=(), **keywords):
    settings = assignments({"debug.gradients": run / GRADIENTS_FILE})
    execute(*launcher, program, "--out", run, *settings, **keywords)
    assert mismatches(Run(run).result, expected(CASE)) == []


def test_executable_stands_alone(gptc):
    program = gptc.compile(parity_config(CASE))
    libraries = execute("ldd", program).stdout
    assert not re.search("llvm|mlir|python|gptc", libraries, re.IGNORECASE), libraries
    assert_trains_correctly(program, gptc.new_folder(), env={"PATH": "", "GPTC_CACHE": ""}, cwd="/")


def test_executable_takes_only_run_time_keys(gptc):
    program, run = gptc.compile(parity_config(CASE)), Run(gptc.new_folder())
    execute(program, "--out", run.folder, *assignments({"train.steps": 2, "optimizer.lr": 0.25}))
    assert run.column("lr") == [0.25, 0.25]
    refused = execute(program, "--out", gptc.new_folder(), "--set", "train.seq_len=8", status=2)
    assert "train.seq_len" in refused.stderr


def test_only_compile_time_keys_miss_the_cache(gptc, text_config, tmp_path):
    cache = tmp_path / "cache"

    def cached_after(settings):
        gptc.train(text_config, settings, env={"GPTC_CACHE": str(cache)})
        return {path: path.stat().st_ino for path in cache.rglob("*")}

    first = cached_after({})
    assert first
    assert cached_after({"train.steps": 3, "train.seed": 1, "optimizer.lr": 1e-4}) == first
    assert cached_after({"train.seq_len": 8}).keys() > first.keys()


def test_emitted_graph_parses(gptc):
    graph = gptc.compile(parity_config(CASE), emit="mlir")
    assert "gpt.attention" in execute(GPTC.with_name("gptc-opt"), graph).stdout


GPU = {"target.kind": "cuda", "target.device": "h100-sxm", "train.precision": "bf16"}
GPU |= {"memory.host_budget": "1GiB"}
SWITCHES = ("fuse", "fold_accumulation", "in_place", "reuse_memory", "rematerialize", "overlap")


@pytest.mark.parametrize(
    "settings",
    [
        {"train.freeze": ["*embed*", "*norm*"], "optimizer.decay_vectors": True},
        {"train.freeze": ["model.layers.1.*"], "memory.recompute": "full"},
        {"compiler.backward": False, "memory.loss_chunk": "off"},
        layout(2, zero=1) | {f"compiler.{switch}": False for switch in SWITCHES},
        GPU | layout(4, 2, 3) | {"parallel.prefetch": 2, "memory.tile_size": 4096},
        GPU | {"memory.recompute": "selective", "memory.recompute_bytes": 20000},
        GPU | {"memory.offload": ["optimizer", "activations"], "train.deterministic": False},
        GPU | {"train.precision": "fp32", "train.tf32": True, "target.device": "rtx-4090"},
    ],
)
def test_gptc_opt_repeats_a_compilation(gptc, settings):
    def tables(source):
        return source.partition("const Program &gptc::compiledProgram")[0]

    config, settings = parity_config(CASE), {"train.micro_batch": 1, **settings}
    (program,) = (gptc.compile(config, settings, emit="source") / "programs").glob("train.c[pu]*")
    script = '"$0-opt" "$1" "--gpt-pipeline=$2" | "$0-emit" "$3"'
    graph, plan = gptc.compile(config, settings, emit="mlir"), gptc.plan(config, settings)
    repeated = execute("sh", "-c", script, GPTC, graph, plan["pipeline"], plan["target"]).stdout
    assert "lastLaunches" in tables(repeated)
    assert tables(repeated) == tables(program.read_text())


def test_an_emitted_folder_is_optimized_by_default(gptc):
    source = gptc.compile(parity_config(CASE), emit="source")
    options = ["-G", "Ninja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    execute("cmake", "-S", source, "-B", source / "build", *options)
    commands = json.loads((source / "build/compile_commands.json").read_text())
    assert {"-O2" in each["command"].split() for each in commands} == {True}


def test_emitted_source_is_reproducible(gptc):
    first, second = (gptc.compile(parity_config(CASE), emit="source") for _ in range(2))
    execute("diff", "--recursive", first, second)


@pytest.mark.slow
@pytest.mark.cuda
def test_emitted_folders_build_with_nvcc_off_the_path(gptc, monkeypatch):
    """The two folders are merged, so that the runtime is compiled once for both programs."""
    gpu = {"target.kind": "cuda", "train.precision": "bf16"}
    source = gptc.compile(parity_config(CASE), gpu, emit="source")
    cpu = gptc.compile(parity_config(CASE), layout(2, zero=3) | {"train.micro_batch": 1}, "source")
    for suffix in (".cpp", ".cmake"):
        shutil.copy(cpu / f"programs/train{suffix}", source / f"programs/cpu{suffix}")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", path_without_nvcc())
        # CMake looks in /usr/local/bin whatever PATH says.
        options = ["-DCMAKE_CUDA_ARCHITECTURES=90", "-DCMAKE_IGNORE_PATH=/usr/local/bin"]
        program = build_with_cmake(source, *options)
    assert "GPU" in execute(program, "--out", gptc.new_folder(), status=1, env=NO_GPU).stderr
    assert_trains_correctly(program.with_name("cpu"), gptc.new_folder())


@SWEEP_ONLY
def test_emitted_cpu_folder_trains_on_aarch64(gptc):
    options = {"SYSTEM_NAME": "Linux", "SYSTEM_PROCESSOR": "aarch64"}
    options |= {"CXX_COMPILER": "aarch64-linux-gnu-g++", "FIND_ROOT_PATH": ARM_ROOT}
    options |= {"FIND_ROOT_PATH_MODE_LIBRARY": "ONLY"}
    source = gptc.compile(parity_config(CASE), emit="source")
    program = build_with_cmake(source, *(f"-DCMAKE_{k}={v}" for k, v in options.items()))
    assert_trains_correctly(program, gptc.new_folder(), launcher=["qemu-aarch64", "-L", ARM_ROOT])


@pytest.mark.slow
def test_quickstart_learns_english():
    shorter = [] if EVERYTHING else ["--set", "train.steps=500"]
    output = execute(
        ROOT / "scripts/quickstart", *shorter, env=REAL_CXX | {"GPTC": str(GPTC)}
    ).stdout
    paths = dict(re.findall(r"^(configuration|run): (.*)$", output, re.MULTILINE))
    run = Run(Path(paths["run"]))
    try:
        assert Path(paths["configuration"]).is_file()
        steps = json.loads((run.folder / "run.json").read_text())["train"]["steps"]
        # On this text, the best that the previous character alone can give is about 2.6.
        assert run.validation_losses[steps] < 2.3
        assert "\nThe " in output
    finally:
        shutil.rmtree(run.folder.parent)
