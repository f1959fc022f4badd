"""What `gptc plan` reports, without data or weights."""

import pytest
from safetensors.numpy import load_file

from driver import ROOT
from parity.published import PUBLISHED, write_config

DEEP = ROOT / "bench/plan-126-layers.json"
GPT2_124M = ROOT / "examples/gpt2-124m.json"
LLAMA_282M = ROOT / "examples/llama-282m-8k.json"
LLAMA3 = ROOT / "examples/llama3-8b.json"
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
    fixed |= {"compiler.rematerialize": True}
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
    sizes = {} if '"vocab_size"' in config.read_text() else {"model.vocab_size": 256}
    assert gptc.plan(config, NO_LIMIT | sizes)["fits"]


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
    plan = gptc.plan(LLAMA_282M, H100 | {"train.micro_batch": 32, "compiler.epilogues": False})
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
    assert "estimates" in gptc("plan", LLAMA_282M, H100, "--kernels").stdout


@pytest.mark.cuda
@pytest.mark.parametrize("config", [GPT2_124M, LLAMA_282M], ids=["gpt2", "llama"])
def test_loss_reads_each_logit_once_and_writes_it_once(gptc, config):
    unfused = H100 | {"compiler.epilogues": False}
    source = (gptc.compile(config, unfused, emit="source") / "programs/train.cu").read_text()
    kernel = source.partition("\ncross_entropy_cross_entropy_grad(")[2].partition("\n}\n")[0]
    counts = [kernel.count(call) for call in ("team.hold", "lanes.load(", "lanes.store(")]
    assert counts == [1, 0, 1]


@pytest.mark.cuda
def test_the_answer_comes_first(gptc):
    estimates = gptc.plan(GPT2_124M, H100)["estimates"]
    low, high = estimates["tokens_per_second_range"]
    assert low < estimates["tokens_per_second"] < high
    assert all(len(str(round(bound)).rstrip("0")) <= 2 for bound in (low, high))
    assert estimates["mfu"] == pytest.approx(estimates["tokens_per_second"] * 798_147_072 / 989e12)
    assert estimates["gpu_hours"] == pytest.approx(
        600_000 * 491_520 / estimates["tokens_per_second"] / 3600
    )

    text = gptc("plan", GPT2_124M, H100).stdout
    labels = [line.split()[0] for line in text.partition("\n\n")[0].splitlines() if line[0] != " "]
    assert labels == ["fits", "speed", "MFU", "run", "checkpoint", "repeats"]
    assert f"{low:,.0f} to {high:,.0f} tokens/s" in text
    assert f"about {estimates['determinism_cost']:.0%} faster" in text
    assert "mlp_up_dw" not in text


@pytest.mark.cuda
@pytest.mark.parametrize("config", [GPT2_124M, LLAMA_282M], ids=["gpt2", "llama"])
def test_products_are_named_after_their_weights(gptc, config):
    names = set(
        gptc("plan", config, H100 | {"compiler.epilogues": False}, "--kernels").stdout.split()
    )
    for weight in ("attn_qkv", "attn_out", "mlp_up", "mlp_down", "head"):
        assert {weight, f"{weight}_dx", f"{weight}_dw"} <= names
    assert [name for name in names if name.startswith("matmul")] == []


def test_a_checkpoint_has_the_planned_size(gptc, text_config):
    run = gptc.train(text_config)
    files = max((run.folder / "checkpoints").iterdir()).rglob("*.safetensors")
    stored = sum(tensor.nbytes for file in files for tensor in load_file(file).values())
    assert gptc.plan(text_config)["checkpoint_bytes"] == stored


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("device", "gib"),
    [("h100-sxm", 79.1), ("b200", 178.3), ("rtx-5090", 31.3), ("l4", 21.9), ("l40s", 44.3),
     ("a10g", 21.9), ("rtx-3060", 11.6), ("rtx-a6000", 47.4), ("h100-nvl", 93)],
)  # fmt: skip
def test_a_card_has_the_size_that_cuda_reports(gptc, device, gib):
    settings = {"target.device": device, "train.micro_batch": 4, "memory.loss_chunk": 4096}
    plan = gptc.plan(GPT2_124M, H100 | settings)
    assert plan["budget_bytes"] / 2**30 == pytest.approx(gib - 1, abs=0.01)


@pytest.mark.cuda
def test_attention_is_priced_as_it_will_run(gptc):
    """All of Llama 3 8B's dS is 4 GiB. At 65,536 tokens, one key head's alone is too large."""

    def gains_from_cudnn(settings):
        settings = H100 | NO_LIMIT | {"model.num_hidden_layers": 1, "parallel.zero": 3} | settings
        plans = (gptc.plan(LLAMA3, settings | {"cuda.cudnn": on}) for on in (True, False))
        fast, slow = (
            next(
                x["seconds"] for x in plan["estimates"]["kernels"] if x["name"] == "attention_grad"
            )
            for plan in plans
        )
        return fast < slow

    assert gains_from_cudnn({})
    long = {"train.seq_len": 65536, "model.max_position_embeddings": 65536}
    assert not gains_from_cudnn(long)
    assert gains_from_cudnn(long | {"train.deterministic": False})
