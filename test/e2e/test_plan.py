"""What `gptc plan` reports, without data or weights."""

import pytest

from driver import ROOT
from parity.published import PUBLISHED, write_config

DEEP = ROOT / "bench/plan-126-layers.json"
GPT2_124M = ROOT / "examples/gpt2-124m.json"
LLAMA_282M = ROOT / "examples/llama-282m-8k.json"
H100 = {"target.kind": "cuda", "target.device": "h100-sxm"}
NO_LIMIT = {"memory.budget": "16TiB"}

LLAMA3_8B = {
    "model.num_hidden_layers": 32,
    "model.num_attention_heads": 32,
    "model.hidden_size": 4096,
    "model.intermediate_size": 14336,
}
GPT_52B = {
    "model.num_hidden_layers": 64,
    "model.num_attention_heads": 32,
    "model.hidden_size": 8192,
    "model.vocab_size": 50257,
    "model.bias": True,
    "train.micro_batch": 1,
}


@pytest.mark.parametrize(
    ("config", "settings", "parameters"),
    [
        pytest.param(GPT2_124M, {}, 124_373_760, id="gpt2-124m"),
        pytest.param(LLAMA_282M, {}, 281_955_072, id="llama-282m"),
        pytest.param(DEEP, LLAMA3_8B, 8_030_261_248, id="llama3-8b"),
        # GPT-2's own vocabulary is padded in memory, which must not count.
        pytest.param(GPT2_124M, GPT_52B, 51_966_533_632, id="gpt-52b"),
    ],
)
def test_parameters(gptc, config, settings, parameters):
    assert gptc.plan(config, NO_LIMIT | settings)["parameters"] == parameters


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameters_of_published_models(gptc, tmp_path, name):
    model, parameters = PUBLISHED[name]
    assert gptc.plan(write_config(model, tmp_path), NO_LIMIT)["parameters"] == parameters


@pytest.mark.parametrize(
    ("config", "settings", "flops", "layers", "width"),
    [
        pytest.param(LLAMA_282M, {}, 2_006_696_448, 12, 768, id="llama-282m"),
        pytest.param(DEEP, LLAMA3_8B, 57_914_449_920, 32, 4096, id="llama3-8b"),
    ],
)
def test_flops(gptc, config, settings, flops, layers, width):
    """The counts with full attention are torchtitan's."""
    plan = gptc.plan(config, NO_LIMIT | settings)
    assert plan["flops_per_token_full_attention"] == flops
    attention = 12 * layers * width * 8192
    assert plan["flops_per_token"] == flops - attention // 2


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("config", [DEEP, GPT2_124M], ids=["llama", "gpt2"])
def test_depth_adds_launches_but_no_kernels(gptc, config, target):
    fixed = NO_LIMIT | {"target.kind": target, "train.micro_batch": 1, "memory.loss_chunk": 512}
    shallow, deep = (gptc.plan(config, fixed | {"model.num_hidden_layers": n}) for n in (4, 126))
    assert sorted(deep["kernels"]) == sorted(shallow["kernels"]) != []
    assert deep["launches"] > 10 * shallow["launches"]


def test_auto_fits_the_budget(gptc):
    small, large = (gptc.plan(GPT2_124M, {"memory.budget": f"{n}GiB"}) for n in (4, 64))
    for plan, budget in ((small, 4), (large, 64)):
        assert plan["fits"]
        # The weights, their gradients and two moments are four floats a parameter.
        assert 16 * plan["parameters"] < plan["device_bytes"] <= budget * 2**30
        assert plan["micro_batch"] * plan["accumulation"] == 480
    assert small["micro_batch"] <= large["micro_batch"]


def test_chunks_save_the_logits(gptc):
    config = ROOT / "bench/cpu-head.json"
    chunked, whole = (
        gptc.plan(config, NO_LIMIT | {"train.micro_batch": 8, "memory.loss_chunk": chunk})
        for chunk in (512, "off")
    )
    # Some of the saving is lost, because the layers' scratch hid under the whole logits.
    assert whole["device_bytes"] - chunked["device_bytes"] > 0.8 * (4096 - 512) * 50304 * 4


def test_plan_that_does_not_fit_is_still_printed(gptc):
    plan = gptc.plan(GPT2_124M, {"memory.budget": "1GiB"}, status=2)
    assert plan["fits"] is False
    assert plan["device_bytes"] > 2**30


@pytest.mark.parametrize(
    "config",
    sorted([ROOT / "examples/quickstart.json", *ROOT.glob("bench/cpu-*.json")]),
    ids=lambda path: path.stem,
)
def test_shipped_configuration_is_valid(gptc, config):
    assert gptc.plan(config, NO_LIMIT | {"model.vocab_size": 256})["fits"]


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("example", "micro_batch", "budget"), [("llama-282m-8k", 32, 64), ("megatron-small", 64, 9)]
)
def test_large_micro_batch_fits_one_gpu(gptc, example, micro_batch, budget):
    settings = {"train.micro_batch": micro_batch, "memory.budget": f"{budget}GiB"}
    settings |= {"memory.recompute": "none", "memory.offload": []}
    plan = gptc.plan(ROOT / f"examples/{example}.json", H100 | settings)
    assert plan["device_bytes"] <= budget * 2**30


@pytest.mark.cuda
def test_floors(gptc):
    plan = gptc.plan(LLAMA_282M, H100 | {"train.micro_batch": 32})
    estimates, tokens = plan["estimates"], 128 * 8192
    kernels = {kernel["name"]: kernel for kernel in estimates["kernels"]}
    products = [x for x in kernels.values() if x["category"] in ("matmul", "attention")]
    # The model's count also takes in the norms' gains.
    assert sum(x["flops"] for x in products) == pytest.approx(
        plan["flops_per_token"] * tokens, 1e-4
    )
    floor = sum(x["floor_seconds"] for x in kernels.values())
    assert estimates["floor_seconds"] == pytest.approx(floor)
    share = 1 - sum(x["floor_seconds"] for x in products) / floor
    assert estimates["memory_bound_share"] == pytest.approx(share)
    assert share < 0.24

    # In each of 12 layers, SwiGLU reads two rows of 2,048 bf16 and writes one, at 3.35 TB/s.
    assert kernels["swiglu"]["bytes"] == 12 * tokens * 3 * 2048 * 2
    assert kernels["swiglu"]["floor_seconds"] == pytest.approx(kernels["swiglu"]["bytes"] / 3.35e12)
    update = [name for name in kernels if name.startswith(("adamw", "global_norm"))]
    assert sum(kernels[name]["launches"] for name in update) <= 6
    assert "estimates" in gptc("plan", LLAMA_282M, H100).stdout


@pytest.mark.cuda
def test_loss_reads_its_chunk_twice_and_writes_it_once(gptc):
    source = (gptc.compile(LLAMA_282M, H100, emit="source") / "programs/train.cu").read_text()
    kernel = source.partition("\ncross_entropy_cross_entropy_grad(")[2].partition("\n}\n")[0]
    assert (kernel.count("lanes.load("), kernel.count("lanes.store(")) == (2, 1)
