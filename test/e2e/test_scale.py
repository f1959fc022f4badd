"""Plans for the longest sequences and the largest jobs."""

import json

import pytest

from driver import ROOT, SWEEP_ONLY, mesh
from test_nvcc import compile_kernels
from test_search import AUTO, CUDA, GIB

pytestmark = pytest.mark.slow

LLAMA = ROOT / "examples/llama3-8b.json"
LARGEST = ROOT / "examples/llama3-405b.json"
ONE_SEQUENCE = CUDA | AUTO | {"memory.budget": None, "train.global_batch": 1}


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("devices", "tokens", "host"), [(1, 2**20, 400), pytest.param(8, 2**22, 230, marks=SWEEP_ONLY)]
)
def test_llama3_8b_on_millions_of_tokens(gptc, devices, tokens, host):
    settings = ONE_SEQUENCE | {"target.devices": devices, "train.seq_len": tokens}
    plan = gptc.plan(LLAMA, settings | {"memory.host_budget": f"{host}GiB"})
    assert plan["device_bytes"] <= plan["budget_bytes"] < 80 * GIB
    assert plan["host_bytes"] <= host * GIB
    assert plan["context"] == devices

    # The layers share their kernels, so two of them have all that nvcc must build.
    chosen = {f"memory.{key}": plan[key] for key in ("offload", "tile_size", "loss_chunk")}
    chosen |= {f"parallel.{key}": plan[key] for key in ("tensor", "context", "zero")}
    chosen |= {"memory.recompute": "full", "memory.host_budget": "1TiB", "memory.budget": "1TiB"}
    compile_kernels(gptc, LLAMA, settings | chosen | {"model.num_hidden_layers": 2}, 90)


def test_llama3_405b_takes_a_pipeline_on_16384_gpus(gptc):
    plan = gptc.plan(LARGEST, CUDA | {"target.devices": 16384})
    assert plan["device_bytes"] <= plan["budget_bytes"]
    assert plan["device_bytes"] <= 1.03 * plan["live_bytes"]
    assert plan["tensor"] <= 8 < plan["tensor"] * plan["stages"]


@SWEEP_ONLY
def test_deepseek_v3_fits_on_2048_gpus(gptc):
    plan = gptc.plan(ROOT / "examples/deepseek-v3.json", CUDA)
    assert plan["parameters"] == 671_026_404_352
    assert plan["device_bytes"] <= plan["budget_bytes"]


def test_eight_stages_hardly_idle(gptc, tmp_path):
    """The layout that torchtitan reports for Llama 3 405B, with 32 micro-batches."""
    settings = CUDA | mesh(data=8, tensor=8, pipeline=8, zero=1) | {"target.devices_per_node": 8}
    settings |= {"train.global_batch": 256, "train.micro_batch": 1, "parallel.bucket_size": None}
    plain = {"parallel.interleave": 1, "parallel.defer_weight_gradients": False}
    assert gptc.plan(LARGEST, settings | plain)["estimates"]["idle_share"] > 0.17
    done = gptc("plan", LARGEST, settings, "--json", "--html", tmp_path / "plan.html")
    assert json.loads(done.stdout)["estimates"]["idle_share"] < 0.07
    assert (tmp_path / "plan.html").read_text().count("<svg class='schedule'") == 1
