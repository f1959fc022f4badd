"""What nvcc makes of the emitted source. Nothing here needs a GPU, or runs on one."""

import re

import pytest

from driver import EVERYTHING, NO_GPU, ROOT, execute, parity_config
from parity.published import PUBLISHED, write_config

pytestmark = [pytest.mark.slow, pytest.mark.cuda]

PROGRAMS = {
    "shakespeare-char": ("shakespeare-char", {"model.vocab_size": 65}),
    "gpt2-124m": ("gpt2-124m", {}),
    "llama-282m-8k": ("llama-282m-8k", {}),
    "heads-of-128": ("llama-282m-8k", {"model.head_dim": 128, "train.precision": "fp16"}),
}
CARDS = {80: "a100-80gb", 89: "rtx-4090", 90: "h100-sxm", 100: "b200"}
# The kernels that move a model's activations or its state, by the start of their names.
WIDE = "add_|adamw|cross_entropy|gelu|swiglu|rotary(_grad)?$|rms_norm|layer_norm|dropout_"


def assert_asks_for_a_gpu(program, run):
    done = execute(program, "--out", run, status=1, env=NO_GPU)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert "GPU" in line


def compile_kernels(gptc, example, settings, sm):
    """Returns each kernel's PTX. None may spill, nor draw a warning."""
    config = ROOT / f"examples/{example}.json" if isinstance(example, str) else example
    source = gptc.compile(config, {"target.kind": "cuda", **settings}, emit="source")
    command = ["nvcc", "-std=c++20", "-O2", f"-I{source}", f"-arch=sm_{sm}", "-Xptxas=-v", "--keep"]
    if settings.get("cuda.cutlass"):
        command += ["-arch=sm_90a", "-DGPTC_WITH_CUTLASS", "-isystem=third_party/cutlass/include"]
        command.remove("-arch=sm_90")
    report = execute(*command, "-cubin", "programs/train.cu", cwd=source).stderr
    assert "warning" not in report
    assert "Performance Loss" not in report

    usage = re.findall(r"properties for (\w+)\n +\d+ bytes stack frame, (\d+) bytes spill", report)
    for word in ("flashForward", "flashKeyValueGradient", "cross_entropy", "adamw", "_norm"):
        assert any(word in kernel for kernel, _ in usage), word
    assert [kernel for kernel, spilt in usage if spilt != "0"] == []
    entries = (source / "train.ptx").read_text().split(".entry ")[1:]
    return {entry.partition("(")[0]: entry for entry in entries}


def test_the_kits_kernel_tests_compile(tmp_path):
    """Elsewhere only the host's compiler sees them, and nvcc rewrites their host code."""
    files = sorted((ROOT / "test/unit/cuda").glob("*.cpp"))
    (tmp_path / "all.cu").write_text("".join(f'#include "{file}"\n' for file in files))
    quick = ["-arch=compute_90", "-Xcicc=-O0", "-Xcompiler=-fsyntax-only"]
    execute("nvcc", "-std=c++20", f"-I{ROOT}", *quick, "-c", "all.cu", cwd=tmp_path)


def test_experts_take_tensor_cores(gptc):
    code = compile_kernels(gptc, "megatron-small-experts", {}, 80)
    grouped = [text for kernel, text in code.items() if re.search("[gG]rouped", kernel)]
    assert sum("mma.sync" in text and "cp.async" in text for text in grouped) >= 3


def test_cutlass_takes_experts_and_epilogues_and_fp8_builds(gptc):
    settings = {"target.device": "h100-sxm", "cuda.cutlass": True, "train.precision": "fp8"}
    code = compile_kernels(gptc, "megatron-small-experts", settings, 90)
    for name, count in (("multiplyGroupsOnHopper", 3), ("multiplyOnHopper", 1)):
        assert sum(name in kernel and "wgmma" in text for kernel, text in code.items()) >= count
    assert any("cvt.rn.satfinite.e5m2x2" in text for text in code.values())


@pytest.mark.parametrize("size", [64, 128, 256] if EVERYTHING else [64])
def test_document_masks_build(gptc, size):
    settings = {"data.mask_documents": True, "data.document_end": 0, "model.head_dim": size}
    code = compile_kernels(gptc, "llama-282m-8k", settings, 90)
    assert sum("flash" in kernel and "AttendsE1" in kernel for kernel in code) >= 3


def attention_graph(layers):
    """Each layer is a head size, a value size, attributes, and whether it has sinks."""

    def rows(*sizes):
        return f"tensor<?x1024x{'x'.join(map(str, sizes))}xf32>"

    ids, x, states, body = "tensor<?x1024xi32>", rows(256), [], []

    def read(name, *sizes):
        kind = f"tensor<{'x'.join(map(str, sizes))}xf32>"
        states.append(f"gpt.state parameter @{name} : {kind} init #gpt.normal<0.1>")
        body.append(f"%{name} = gpt.read @{name} : {kind}")
        return kind

    def project(result, source, inputs, outputs):
        kinds = f"({rows(inputs)}, {read(f'w{result}', outputs, inputs)}) -> {rows(outputs)}"
        body.append(f"%{result} = gpt.linear %{source}, %w{result} : {kinds}")

    body.append(f"%e = gpt.embedding %table, %tokens : ({read('table', 256, 256)}, {ids}) -> {x}")
    body.append(
        f"%x0 = gpt.rms_norm %e, %gain {{epsilon = 0.1}} : ({x}, {read('gain', 256)}) -> {x}"
    )
    for n, (head, value, attributes, sinks) in enumerate(layers):
        for name, size in (("q", head), ("k", head), ("v", value)):
            project(f"p{name}{n}", f"x{n}", 256, 2 * size)
            body.append(
                f"%{name}{n} = gpt.reshape %p{name}{n} : ({rows(2 * size)}) -> {rows(2, size)}"
            )
        kinds = [rows(2, head), rows(2, head), rows(2, value), *[read(f"s{n}", 2)] * sinks]
        body.append(
            f"%o{n}:2 = gpt.attention %q{n}, %k{n}, %v{n} {f'sinks %s{n}' * sinks} "
            f"{{{', '.join(['scale = 0.1', *attributes])}}} "
            f": ({', '.join(kinds)}) -> ({rows(2, value)}, tensor<?x2x1024xf32>)"
        )
        body.append(f"%j{n} = gpt.reshape %o{n}#0 : ({rows(2, value)}) -> {rows(2 * value)}")
        project(f"x{n + 1}", f"j{n}", 2 * value, 256)
    body.append(
        f"%loss = gpt.cross_entropy %x{len(layers)}, %targets : ({x}, {ids}) -> tensor<f32>"
    )
    body.append(f"return %loss, %x{len(layers)} : tensor<f32>, {x}")
    start = f"func.func @forward(%tokens: {ids}, %targets: {ids}) -> (tensor<f32>, {x}) {{"
    return "\n".join([*states, start, *body, "}"])


def test_windows_caps_sinks_and_narrower_values_build(gptc, tmp_path):
    layers = [
        (256, 256, ["window = 512", "softcap = 50.0"], False),
        (192, 128, [], False),
        (64, 64, ["window = 128"], True),
    ]
    if EVERYTHING:
        layers += [(256, 256, ["softcap = 50.0"], False), (64, 64, [], True)]
        layers += [(size, size, ["window = 512"], False) for size in (96, 128, 256)]
        layers += [(size, size, ["window = 512", "softcap = 50.0"], False) for size in (64, 128)]
    graph = tmp_path / "graph.mlir"
    graph.write_text(attention_graph(layers))
    settings = {"model.graph": graph, "train.seq_len": 1024, "train.precision": "bf16"}
    settings |= {"target.device": "h100-sxm", "compiler.generate": EVERYTHING}
    code = compile_kernels(gptc, "parallel-block", settings, 90)
    assert sum("flash" in kernel for kernel in code) >= 3 * len(layers)


@pytest.mark.parametrize("name", PUBLISHED if EVERYTHING else ["qwen3.5-0.8b"])
def test_published_models_build(gptc, tmp_path, name):
    settings = {"target.device": "h100-sxm", "memory.budget": "100TiB", "train.seq_len": 8192}
    config = write_config(PUBLISHED[name][0], tmp_path)
    code = compile_kernels(gptc, config, settings, 90)
    on_tensor_cores = sum(
        "5delta" in kernel and "mma.sync" in text for kernel, text in code.items()
    )
    assert on_tensor_cores == (5 if name == "qwen3.5-0.8b" else 0)


def test_generation_builds(gptc):
    settings = {"compiler.generate": True, "model.num_hidden_layers": 1}
    code = compile_kernels(gptc, "llama-282m-8k", settings, 80)
    for name in ("storeInCache", "attendToPart", "mergeParts", "flashForward.*AttendsE2"):
        assert any(re.search(name, kernel) for kernel in code), name


def test_qlora_builds(gptc):
    settings = {"model.quantize": "nf4", "model.num_hidden_layers": 2}
    settings |= {"model.from": None, "data.train": None}
    code = compile_kernels(gptc, "llama3-8b-lora", settings, 89)
    (wide,) = (text for kernel, text in code.items() if re.search("dequantize.*Li8E", kernel))
    assert "st.global.v4" in wide
    assert ".local" not in wide


def test_a_graph_builds(gptc):
    assert any(
        "relu_square" in kernel for kernel in compile_kernels(gptc, "parallel-block", {}, 90)
    )


def builds():
    """By default the programs share the architectures out."""
    sample = {"shakespeare-char": [89], "gpt2-124m": [80, 90], "llama-282m-8k": [90, 100]}
    sample |= {"heads-of-128": [80, 90]}
    for name in PROGRAMS:
        for sm in CARDS if EVERYTHING else sample[name]:
            yield name, sm


@pytest.mark.parametrize(("name", "sm"), list(builds()))
def test_machine_code(gptc, name, sm):
    example, settings = PROGRAMS[name]
    cutlass = sm == 90 and (EVERYTHING or name == "llama-282m-8k")
    card = {"target.device": CARDS[sm], "cuda.cutlass": cutlass}
    code = compile_kernels(gptc, example, settings | card, sm)
    assert any("multiplyOnHopper" in kernel for kernel in code) == cutlass
    half = "f16" if "fp16" in settings.values() else "bf16"
    flash = [text for kernel, text in code.items() if "flash" in kernel]
    assert len(flash) >= 3
    for text in flash:
        assert f"mma.sync.aligned.m16n8k16.row.col.f32.{half}.{half}.f32" in text
        assert "ldmatrix.sync.aligned.m8n8.x4.trans" in text
        assert re.search(r"cp\.async\.cg\.shared\.global .*, 16,", text)
        assert "st.global.v4" in text
        assert ".local" not in text

    fused = [text for kernel, text in code.items() if "multiplyWithEpilogue" in kernel]
    assert len(fused) >= 2
    for text in fused:
        assert "st.global.v4" in text
        assert not re.search(r"st\.global\.(v\d\.)?[bu]16", text)

    generated = {
        match[2][: int(match[1])]: text
        for kernel, text in code.items()
        if "_epilogue_tiles" not in kernel and (match := re.search(r"7kernels(\d+)(\w+)", kernel))
    }
    wide = {kernel: text for kernel, text in generated.items() if re.match(WIDE, kernel)}
    assert len(wide) >= 6
    for kernel, text in wide.items():
        assert re.search(r"ld\.global\.(nc\.)?(v4\.[bfu]32|v2\.[bu]64)", text), kernel
        assert not re.search(r"(ld|st)\.global\.(nc\.)?(v\d\.)?[bu]16", text), kernel


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("gpt2-biases", {"target.device": "a100-80gb", "model.attn_pdrop": 0.1}),
        ("llama-grouped", {"target.device": "t4", "train.precision": "fp16"}),
    ],
)
def test_executable(gptc, case, settings):
    program = gptc.compile(parity_config(case), {"target.kind": "cuda", **settings})
    assert "cudnn" not in execute("ldd", program).stdout
    assert_asks_for_a_gpu(program, gptc.new_folder())


def test_llama3_8b_links_the_real_nccl(gptc):
    program = gptc.compile(ROOT / "examples/llama3-8b.json", {"target.kind": "cuda"})
    libraries = execute("ldd", program).stdout
    assert re.search(r"libnccl\.so\.2 => /", libraries)
    assert "libmpi" not in libraries
    assert_asks_for_a_gpu(program, gptc.new_folder())


def test_libraries_are_found_in_wheels(tmp_path):
    """A wheel has only the versioned name of its library."""
    files = {
        "NCCL_INCLUDE_DIR": "nvidia/nccl/include/nccl.h",
        "NCCL_LIBRARY": "nvidia/nccl/lib/libnccl.so.2",
        "CUDNN_INCLUDE_DIR": "nvidia/cudnn/include/cudnn.h",
        "CUDNN_LIBRARY": "nvidia/cudnn/lib/libcudnn.so.9",
        "CUDNN_FRONTEND_DIR": "include/cudnn_frontend/graph_interface.h",
    }
    packages = tmp_path / "site-packages"
    for file in files.values():
        (packages / file).parent.mkdir(parents=True)
        (packages / file).touch()
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(finder NONE)\n"
        f'include("{ROOT}/cmake/NvidiaLibraries.cmake")\n'
        'message(STATUS "found: ${GPTC_NCCL_FOUND} ${GPTC_CUDNN_FOUND}")\n'
    )
    env = {"PYTHONPATH": str(packages)}
    assert "found: ON ON" in execute("cmake", "-S.", "-Bbuild", cwd=tmp_path, env=env).stdout
    cache = dict(
        re.findall(r"GPTC_(\w+):\w+=(.*)", (tmp_path / "build/CMakeCache.txt").read_text())
    )
    for name, file in files.items():
        assert str(packages / file).startswith(cache[name]), name
        assert cache[name].startswith(str(packages)), name


def test_gpt_52b_builds(gptc):
    """With its host kernels and NCCL. CUDA 13 no longer builds for the V100's sm_70."""
    program = gptc.compile(
        ROOT / "examples/gpt-52b.json", {"target.kind": "cuda", "hardware.sm": 75}
    )
    assert b"adamw_on_host" in program.read_bytes()
