"""Windows, rotary scalings and the families that need them, against transformers.

GPTC_ALL_LAYOUTS runs every case in each test. Otherwise some tests take a sample.
"""

import json
import random
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from driver import (
    EMULATED,
    EVERYTHING,
    FIXTURES,
    GPTC,
    KINDS,
    assignments,
    execute,
    expected,
    in_turns,
    layout,
    parity_config,
    run_with_peft,
    run_with_pytorch,
    write_tokens,
)
from parity.compare import mismatches, read_result
from parity.families import DENSE_CASES, VARIANT_CASES

SHARDED = layout(4, tensor=2, zero=3) | {"parallel.keep_whole": 0}


def sampled(*names, among=VARIANT_CASES):
    return list(among if EVERYTHING else names)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("case", VARIANT_CASES)
def test_ten_steps(gptc, case):
    assert mismatches(gptc.train(parity_config(case)).result, expected(case)) == []


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("case", sampled("gpt-neox", "gpt-oss", "deepseek-v3", "qwen3.5-text"))
def test_ten_steps_under_cuda(gptc, case):
    run = gptc.train(parity_config(case), {"target.kind": EMULATED})
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("case", sampled("gemma2", "qwen3.5", among=DENSE_CASES))
def test_ten_steps_in_bf16(gptc, case):
    run = gptc.train(parity_config(case), {"target.kind": EMULATED, "train.precision": "bf16"})
    assert mismatches(run.result, expected(case), "bf16") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "target"),
    list(in_turns(sampled("deepseek-v3", "gemma3-text", "qwen3.5", "gpt-oss"), KINDS)),
)
def test_tensor_parallel_with_zero(gptc, case, target):
    run = gptc.train(parity_config(case), SHARDED | {"target.kind": target})
    assert mismatches(run.result, expected(case)) == []
    assert "gathers the whole operand" not in run.output


@pytest.mark.slow
@pytest.mark.parametrize("case", sampled("qwen3.5"))
def test_saving_memory(gptc, case):
    settings = {"memory.recompute": "full", "memory.tile_size": 2048}
    assert mismatches(gptc.train(parity_config(case), settings).result, expected(case)) == []


@pytest.mark.pytorch
@pytest.mark.peft
def test_documents_and_adapters(gptc, tmp_path):
    names = [f"{case}+documents" for case in sampled("gemma3-text", "qwen3.5-text")]
    names += [f"{case}+lora" for case in sampled("gemma3", "deepseek-v3")]
    run_with_peft("parity.make_variants", tmp_path, *names)
    found = {
        name: mismatches(
            gptc.train(tmp_path / name / "train.json").result,
            read_result(tmp_path / name / "expected"),
        )
        for name in names
    }
    assert found == {name: [] for name in names}


@pytest.mark.pytorch
def test_exports_score_and_continue_as_in_transformers(gptc, tmp_path):
    """The prompt is longer than every window and original context."""
    generating = sampled("gemma3", "gpt-oss", "deepseek-v3", "qwen3.5")
    prompt = random.Random(0).choices(range(29), k=24)
    cases = sorted(VARIANT_CASES.keys() - {"qwen3.5-text"} | set(generating))
    losses = {}
    for case in cases:
        # The same sample fills the batch, and the run's last validation scores it.
        data = write_tokens(tmp_path / "tokens.bin", prompt[:-1] * 4 + prompt[:1])
        prompt[-1] = prompt[0]
        short = {"train.steps": 2, "train.seq_len": 23}
        run = gptc.train(parity_config(case), short | {"data.validation": data, "eval.batches": 1})
        execute(GPTC, "export", run.folder, "-o", tmp_path / case)
        losses[case] = run.validation_losses[2]
    folders = [tmp_path / case for case in cases]
    words = ["parity.continuations", *folders, "--tokens", 8, "--prompt", *prompt]
    theirs = dict(zip(cases, json.loads(run_with_pytorch(*words))))
    assert losses == {case: pytest.approx(theirs[case]["loss"], abs=1e-5) for case in cases}
    for case in generating:
        options = ["--prompt", " ".join(map(str, prompt)), "--tokens", 8, "--temperature", 0]
        options += ["--ignore-eos", *assignments({"target.kind": "cpu"})]
        done = execute(GPTC, "sample", tmp_path / case, *options)
        assert list(map(int, done.stdout.split())) == theirs[case]["ids"], case
        assert "no key-value cache" not in done.stderr
    assert len({token for case in generating for token in theirs[case]["ids"][24:]}) > 4


@pytest.mark.slow
def test_an_export_keeps_the_vision_encoder(gptc, tmp_path):
    source = shutil.copytree(FIXTURES / "gemma3/model", tmp_path / "source")
    first = gptc.train(parity_config("gemma3"), {"model.from": source, "train.steps": 1})
    second = gptc.train(parity_config("gemma3"), {"model.from": first.folder, "train.steps": 1})
    moved = source.rename(tmp_path / "moved")
    export = [GPTC, "export", second.folder, "-o", tmp_path / "export"]
    assert "name the source model with --base" in execute(*export, status=2).stderr

    execute(*export, "--base", moved)
    before, after = (load_file(each / "model.safetensors") for each in (moved, tmp_path / "export"))
    assert before.keys() == after.keys()
    kept = {name for name in before if np.array_equal(before[name], after[name])}
    assert kept == {name for name in before if not name.startswith("language_model.")} != set()


def test_a_narrow_export_keeps_the_routing(gptc, tmp_path):
    """Other readers than transformers take the routing's form from config.json."""
    run = gptc.train(parity_config("deepseek-v3"), {"train.steps": 1})
    execute(GPTC, "export", run.folder, "-o", tmp_path / "export", "--dtype", "fp16")
    config = json.loads((tmp_path / "export/config.json").read_text())
    assert (config["scoring_func"], config["topk_method"]) == ("sigmoid", "noaux_tc")
    for name, tensor in load_file(tmp_path / "export/model.safetensors").items():
        kind = np.float32 if name.endswith("correction_bias") else np.float16
        assert tensor.dtype == kind
        np.testing.assert_array_equal(tensor, run.weights[name].astype(kind))


def test_an_adapter_may_have_the_published_names(gptc, tmp_path):
    lora = {"lora.rank": 2, "lora.targets": ["q_proj"], "train.steps": 2}
    run, adapter = gptc.train(parity_config("gemma3"), lora), tmp_path / "adapter"
    execute(GPTC, "export", run.folder, "--adapter", "-o", adapter)
    config = json.loads((adapter / "adapter_config.json").read_text())
    assert all("language_model" in name for name in config["target_modules"])
    (adapter / "adapter_config.json").write_text(
        json.dumps(config | {"target_modules": ["q_proj"]})
    )

    file = adapter / "adapter_model.safetensors"
    tensors = load_file(file)
    older = {
        name.replace("model.language_model.", "language_model.model."): tensor
        for name, tensor in tensors.items()
    }
    assert older.keys() != tensors.keys()
    save_file(older, file)
    for source, name in ((adapter, "merged"), (run.folder, "own")):
        execute(GPTC, "export", source, "-o", tmp_path / name)
    merged, own = (tmp_path / name / "model.safetensors" for name in ("merged", "own"))
    assert merged.read_bytes() == own.read_bytes()

    vision = "base_model.model.vision_tower.encoder.layers.0.self_attn.q_proj"
    pair = {f"{vision}.{'.'.join(name.split('.')[-2:])}": each for name, each in tensors.items()}
    save_file(older | pair, file)
    refusal = execute(GPTC, "export", adapter, "-o", tmp_path / "refused", status=2).stderr
    assert "no part of the text model" in refusal


def test_a_model_is_planned_without_a_configuration(gptc):
    folder = FIXTURES / "gemma2/model"
    plans = [gptc.plan(each, {"train.seq_len": 23}) for each in (folder, folder / "config.json")]
    stored = sum(each.size for each in load_file(folder / "model.safetensors").values())
    assert [plan["parameters"] for plan in plans] == [stored, stored]
    assert "8 sequences of 2,048 tokens" in gptc("plan", folder, {}, "--json").stderr


def test_a_deep_model_of_several_kinds_fits_a_tight_budget(gptc):
    """The search compiles a few layers of each kind. The plan is of them all."""
    deep = {"model.num_hidden_layers": 30, "model.max_window_layers": 9, "train.seq_len": 64}
    deep |= {"model.from": FIXTURES / "qwen2-window/model/config.json"}
    roomy = gptc.plan(parity_config("qwen2-window"), deep)["device_bytes"]
    tight = gptc.plan(parity_config("qwen2-window"), deep | {"memory.budget": roomy * 3 // 4})
    assert roomy // 2 < tight["device_bytes"] <= roomy * 3 // 4


@pytest.mark.parametrize(
    ("case", "settings", "words"),
    [
        ("phi3", {"model.rope_scaling.long_factor": [1, 2]}, "2 numbers, but a head has 3 rotary"),
        ("phi3", {"model.partial_rotary_factor": 0.4}, "rotates 3 of a head's 8 lanes"),
        (
            "gemma2",
            {"model.rope_scaling.beta_fast": 2},
            "unless 'model.rope_scaling.rope_type' is \"yarn\"",
        ),
        ("gemma2", {"model.layer_types": ["linear_attention"]}, "a gemma2 model cannot have"),
        ("gemma3", {"model.use_bidirectional_attention": True}, "not supported"),
        ("smollm3", {"model.num_hidden_layers": 3}, "'model.no_rope_layers' lists 2 of the 3"),
        ("deepseek-v3", {"model.topk_group": 1}, "leaves a token 2 experts to choose from"),
        ("deepseek-v3", {"model.n_group": 3}, "'model.n_group' is 3, which does not divide"),
        ("qwen3.5", {"model.linear_num_key_heads": 3}, "'model.linear_num_key_heads' is 3"),
        ("llama-scaled", {"model.sliding_window": 5}, "trains a llama model without a window"),
    ],
)
def test_contradictions_are_refused(gptc, case, settings, words):
    assert words in gptc("plan", parity_config(case), settings, status=2).stderr
