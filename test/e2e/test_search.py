"""What the search chooses, and what it says when nothing fits. No GPU or data is needed."""

import json
import re
import shlex

import pytest

from driver import ROOT, parity_config

EXAMPLES = ROOT / "examples"
GPT2_124M, GPT_52B = EXAMPLES / "gpt2-124m.json", EXAMPLES / "gpt-52b.json"
TIGHT = ROOT / "bench/cpu-planner.json"
CUDA = {"target.kind": "cuda"}
H100 = CUDA | {"target.device": "h100-sxm"}
CHOICES = (
    "train.micro_batch",
    "memory.recompute",
    "memory.offload",
    "parallel.zero",
    "parallel.tensor",
)
AUTO = dict.fromkeys(CHOICES, "auto")
GIB = 2**30

# The hardware and the layout of each published run, where its example leaves them open.
WORKLOADS = {
    "shakespeare-cpu": {"model.vocab_size": 65},
    "shakespeare-char": CUDA | {"model.vocab_size": 65, "target.device": "rtx-4090"},
    "gpt2-124m": H100 | {"target.devices": 8},
    "llama-282m-8k": H100 | {"target.devices": 4, "train.micro_batch": 32, "parallel.zero": 3},
    "llama3-8b": CUDA,
    "megatron-small": CUDA
    | {"target.device": "a100-80gb", "target.devices": 4, "train.micro_batch": 64},
    "megatron-small-experts": CUDA
    | {"target.device": "a100-80gb", "target.devices": 4, "train.micro_batch": 64},
    "gpt-52b": CUDA,
    "olmo2-continued": CUDA,
    "llama3-8b-lora": CUDA,
}


def seconds(plan):
    return plan["estimates"]["step_seconds"]


def test_every_example_is_planned():
    assert {path.stem for path in EXAMPLES.glob("*.json")} == {
        *WORKLOADS,
        "quickstart",
        "parallel-block",
        "chat",
        "deepseek-v3",
        "llama3-405b",
        "llama3-8b-dpo",
    }


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", WORKLOADS)
def test_published_workload_fits_and_packs_tightly(gptc, name):
    plan = gptc.plan(EXAMPLES / f"{name}.json", WORKLOADS[name])
    assert plan["live_bytes"] <= plan["device_bytes"] <= 1.03 * plan["live_bytes"]
    assert plan["device_bytes"] <= plan["budget_bytes"]
    assert sum(plan["estimates"]["seconds_by_kind"].values()) == pytest.approx(seconds(plan))


@pytest.mark.slow
def test_gpt_52b(gptc):
    published = gptc.plan(GPT_52B, CUDA)
    fixed = [published[key] for key in ("micro_batch", "tensor", "zero", "recompute", "offload")]
    assert fixed == [48, 4, 3, "full", ["optimizer", "parameters", "activations"]]
    assert published["device_bytes"] <= 16 * GIB
    # 18 bytes for each of a rank's parameters, and its share of 63 layers' inputs.
    host = published["host_bytes_by_kind"]
    state = host["parameters"] + host["gradients"] + host["optimizer"]
    assert state == pytest.approx(18 * published["parameters"] / 64, rel=0.01)
    assert host["scratch"] == pytest.approx(63 * 48 * 1024 * 8192 * 2 / 4, rel=0.02)
    assert published["host_bytes"] <= 30e9

    budgets = {"memory.budget": "30GiB", "memory.host_budget": "40GB"}
    found = gptc.plan(GPT_52B, CUDA | AUTO | budgets)
    assert found["device_bytes"] <= 30 * GIB
    assert found["host_bytes"] <= 40e9
    assert seconds(found) < 0.95 * seconds(published)


@pytest.mark.slow
def test_llama3_8b_on_one_rtx_4090(gptc):
    card = {"target.device": "rtx-4090", "target.devices": 1, "memory.budget": None}
    settings = CUDA | AUTO | card
    plan = gptc.plan(EXAMPLES / "llama3-8b.json", settings | {"memory.host_budget": "256GiB"})
    assert plan["device_bytes"] <= 23 * GIB
    assert 16 * plan["parameters"] < plan["host_bytes"] <= 256 * GIB
    assert "optimizer" in plan["offload"]


def test_selective_recomputation_does_only_what_the_budget_needs(gptc):
    fixed = {"train.micro_batch": 8, "memory.loss_chunk": 256, "memory.budget": "1GiB"}
    none, full = (gptc.plan(TIGHT, fixed | {"memory.recompute": mode}) for mode in ("none", "full"))
    saved = none["device_bytes"] - full["device_bytes"]
    times = [seconds(none)]
    for share in (0.25, 0.5, 0.75):
        budget = int(none["device_bytes"] - share * saved)
        plan = gptc.plan(TIGHT, fixed | {"memory.budget": budget})
        assert plan["recompute"] == "selective"
        assert budget - 0.1 * saved < plan["device_bytes"] <= budget
        times.append(seconds(plan))
    assert times == sorted({*times})
    assert times[-1] < seconds(full)
    roomy = gptc.plan(TIGHT, fixed | {"memory.recompute": "selective"})
    assert (roomy["recompute_bytes"], roomy["device_bytes"]) == (0, none["device_bytes"])


def test_recomputing_can_beat_waiting_for_offloaded_activations(gptc):
    settings = H100 | {"train.micro_batch": 16, "train.global_batch": 16}
    settings |= {"memory.budget": "3GiB", "memory.host_budget": "64GiB"}
    found, full = (
        gptc.plan(GPT2_124M, settings | {"memory.recompute": x}) for x in ("auto", "full")
    )
    assert seconds(found) < 1.01 * seconds(full)


def test_parameters_alone_are_offloaded_if_the_host_holds_no_more(gptc):
    settings = H100 | {
        "train.seq_len": 128,
        "train.global_batch": 1,
        "memory.host_budget": "400MiB",
    }
    needed = gptc.plan(GPT2_124M, settings | {"memory.offload": ["parameters"]})["device_bytes"]
    assert gptc.plan(GPT2_124M, settings | {"memory.budget": needed})["offload"] == ["parameters"]


def test_no_runner_up_is_much_faster(gptc):
    plan = gptc.plan(TIGHT, {"target.devices": 2, "target.threads": 1})
    assert len(plan["runners_up"]) == 5
    assert all(other["step_seconds"] > 0.98 * seconds(plan) for other in plan["runners_up"])


@pytest.mark.cuda
def test_activations_are_kept_while_memory_is_free(gptc):
    fixed = H100 | {"train.micro_batch": 60, "memory.loss_chunk": 8192}
    kept = gptc.plan(GPT2_124M, fixed)
    tight = gptc.plan(GPT2_124M, fixed | {"memory.budget": kept["device_bytes"] - 1})
    assert (kept["rematerialize"], tight["rematerialize"]) == (False, True)
    assert tight["recompute"] == "none"
    assert seconds(kept) < seconds(tight)
    assert "mlp_down_dx_gelu_gelu_grad" in set(tight["kernels"]) - set(kept["kernels"])


def test_tiles_fit_an_mlp_that_is_too_wide(gptc):
    wide = H100 | {"model.intermediate_size": 2**17, "model.num_hidden_layers": 2}
    wide |= {"train.seq_len": 32768, "train.global_batch": 1, "memory.budget": "12GiB"}
    assert not gptc.plan(GPT2_124M, wide | {"memory.tile_size": "off"}, status=2)["fits"]
    assert gptc.plan(GPT2_124M, wide)["tile_size"] > 0


def test_tiles_fit_weights_that_are_too_large_to_gather(gptc):
    large = H100 | {"model.hidden_size": 32768, "model.num_attention_heads": 256}
    large |= {"model.num_hidden_layers": 2, "model.vocab_size": 512, "train.seq_len": 128}
    large |= {"target.devices": 240, "parallel.tensor": 1, "memory.budget": "24GiB"}
    assert not gptc.plan(GPT2_124M, large | {"memory.tile_size": "off"}, status=2)["fits"]
    assert any("tiles of columns" in note for note in gptc.plan(GPT2_124M, large)["notes"])


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("config", "settings", "key"),
    [
        (TIGHT, {"train.micro_batch": 8, "memory.recompute": "none"}, "memory.recompute=auto"),
        (TIGHT, {"memory.budget": "80MiB"}, "target.devices"),
        (
            GPT2_124M,
            H100 | {"memory.budget": "1GiB", "model.num_hidden_layers": 6},
            "host_budget",
        ),
    ],
    ids=["choice", "devices", "host"],
)
def test_each_suggested_change_fits(gptc, config, settings, key):
    plan = gptc.plan(config, settings, status=2)
    assert plan["shortfall_bytes"] == plan["device_bytes"] - plan["budget_bytes"] > 0
    assert any(key in change for change in plan["changes_that_fit"])
    message = gptc("plan", config, settings, status=2).stderr
    for change in plan["changes_that_fit"]:
        assert change in message
        gptc("plan", config, settings, *shlex.split(change))


def test_slower_links_change_the_estimate_and_the_choice(gptc):
    job = H100 | {"target.devices": 16, "model.num_hidden_layers": 4, "train.global_batch": 16}
    fixed = {"parallel.tensor": 1, "parallel.zero": 0}

    def exposed(change):
        plan = gptc.plan(GPT2_124M, job | fixed | change)
        return plan["estimates"]["seconds_by_kind"]["communication"]

    assert exposed({}) < exposed({"target.link": "pcie"}) < exposed({"target.network_gbps": 10})
    assert exposed({"compiler.overlap": False}) > exposed({})
    # Stage 1 sends three quarters of stage 0's bytes.
    assert gptc.plan(GPT2_124M, job | {"target.network_gbps": 10})["zero"] == 1


def test_custom_device(gptc):
    card = CUDA | {"target.device": "custom", "hardware.sm": 89, "hardware.memory": "6GiB"}
    assert "hardware.half_tflops" in gptc("plan", GPT2_124M, card, status=2).stderr
    slow, fast = (
        gptc.plan(
            GPT2_124M, card | {"hardware.half_tflops": n, "hardware.memory_bandwidth": f"{5 * n}GB"}
        )
        for n in (50, 100)
    )
    assert slow["device_bytes"] <= slow["budget_bytes"] == 5 * GIB
    assert seconds(slow) == pytest.approx(2 * seconds(fast), rel=0.05)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (H100 | {"memory.offload": ["optimizer"]}, "needs 'memory.host_budget'"),
        ({"memory.offload": ["gradients"]}, '"optimizer", "parameters", "activations"'),
        ({"memory.recompute": "selectiv"}, "selective"),
        ({"memory.recompute_bytes": 5}, 'only for "selective"'),
        (CUDA | {"target.device": "rtx-4090", "target.link": "nvlink"}, "hardware.link_bandwidth"),
    ],
)
def test_refusals(gptc, settings, words):
    assert words in gptc("plan", GPT2_124M, settings, status=2).stderr


def test_page_stands_alone_and_overwrites_only_a_page(gptc, tmp_path):
    page = tmp_path / "plan.html"
    for _ in range(2):
        plan = json.loads(gptc("plan", TIGHT, {}, "--json", "--html", page).stdout)
    text = page.read_text()
    assert plan["layout"] in text
    assert "<svg" in text
    assert "layer_norm" in text
    assert not re.search(r"<script|href=.(?!data:)|src=|url\(http|@import|nan\b", text)
    page.write_text("<html>mine")
    assert "something other" in gptc("plan", TIGHT, {}, "--html", page, status=2).stderr
    assert page.read_text() == "<html>mine"


def test_run_saves_its_plan(gptc):
    config = parity_config("gpt2-biases")
    saved, planned = (
        json.loads((gptc.train(config).folder / "plan.json").read_text()),
        gptc.plan(config),
    )
    assert saved.pop("estimates").items() <= planned["estimates"].items()
    assert saved.items() <= planned.items()
    assert "device_bytes" in saved
