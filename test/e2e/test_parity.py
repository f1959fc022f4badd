"""From the same weights and batches, gptc computes what transformers does."""

import json
import math
import re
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
    TARGETS,
    execute,
    expected,
    in_turns,
    parity_config,
    run_with_pytorch,
)
from parity.cases import (
    ADAPTER_CASES,
    ALL_CASES,
    CASES,
    EXPORTED_CASES,
    FAMILY_CASES,
    OBJECTIVE_CASES,
)
from parity.compare import GRADIENTS_FILE, TOLERANCES, mismatches, read_result
from parity.published import PUBLISHED, write_config


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_ten_steps(gptc, case, target):
    run = gptc.train(parity_config(case), {"target.kind": target})
    assert mismatches(run.result, expected(case)) == []


def family_programs():
    """Each is a compile. The sample has every family, and each new kind of kernel under CUDA."""
    sample = {("olmo2", "bf16"), ("qwen3", "bf16"), ("llama-scaled", "fp32")}
    for case in FAMILY_CASES:
        yield pytest.param(case, "cpu", "fp32")
        for precision in TOLERANCES:
            if EVERYTHING or (case, precision) in sample:
                yield pytest.param(case, EMULATED, precision, marks=pytest.mark.cuda)


@pytest.mark.parametrize(("case", "target", "precision"), list(family_programs()))
def test_ten_steps_of_each_family(gptc, case, target, precision):
    settings = {"target.kind": target, "train.precision": precision}
    run = gptc.train(parity_config(case), settings | {"train.loss_scale.initial": 256})
    assert mismatches(run.result, expected(case), precision) == []


def test_any_path_is_embedded_as_it_is(gptc, tmp_path):
    """An executable carries its paths through the C++ compiler."""
    folder = tmp_path / 'é "a\\b\n)" ??/' / "$(c) ??="
    shutil.copytree(FIXTURES / "mistral", folder)
    run = gptc.new_folder()
    program = gptc.compile(folder / "train.json")
    execute(program, "--out", run, "--set", f"debug.gradients={run / GRADIENTS_FILE}")
    assert mismatches(read_result(run), expected("mistral")) == []


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_evaluation(gptc, case, target):
    """Before any update, the loss of the leading batch is the first step's."""
    settings = {"data.validation": FIXTURES / case / "tokens.bin", "eval.batches": 1}
    run = gptc.train(parity_config(case), {"target.kind": target, "train.steps": 1, **settings})
    assert run.validation_losses[0] == pytest.approx(expected(case).losses[0], abs=1e-5)


def test_original_gpt2_checkpoint(gptc, tmp_path):
    """OpenAI's files have no prefix, and hold each layer's causal mask."""
    case = "gpt2-biases"
    model = shutil.copytree(FIXTURES / case / "model", tmp_path / "model")
    tensors = {
        name.removeprefix("transformer."): tensor.astype(np.float32)
        for name, tensor in load_file(model / "model.safetensors").items()
    }
    tensors["h.0.attn.bias"] = np.tril(np.ones((1, 1, 37, 37), np.float32))
    tensors["h.0.attn.masked_bias"] = np.array(-1e4, np.float32)
    save_file(tensors, model / "model.safetensors")
    run = gptc.train(parity_config(case), {"model.from": model})
    assert mismatches(run.result, expected(case)) == []


@pytest.mark.pytorch
def test_fixtures_are_current(tmp_path):
    run_with_pytorch("parity.make_fixtures", tmp_path)
    run_with_pytorch("parity.make_objective_fixtures", tmp_path)
    stored = sorted(each.name for each in FIXTURES.iterdir() if each.is_dir())
    assert stored == sorted(ALL_CASES | ADAPTER_CASES | OBJECTIVE_CASES)
    for case in ALL_CASES | OBJECTIVE_CASES:
        # A file of pairs lists its metadata in no fixed order.
        tokens = [] if "dpo" in (ALL_CASES | OBJECTIVE_CASES)[case].sections else ["tokens.bin"]
        for name in ("train.json", *tokens, "model/config.json", "model/model.safetensors"):
            assert (tmp_path / case / name).read_bytes() == (FIXTURES / case / name).read_bytes()
        assert mismatches(read_result(tmp_path / case / "expected"), expected(case)) == []


QUICK_PLAN = {"memory.budget": "100TiB", "memory.recompute": "none"}


def describe(folders):
    return json.loads(run_with_pytorch("parity.describe", *(f / "config.json" for f in folders)))


@pytest.mark.pytorch
def test_defaults_and_frequencies_are_transformers(gptc, tmp_path):
    """Ten short steps would not show a frequency's last bits, which a late position multiplies."""
    families = {case.model["model_type"] for case in ALL_CASES.values()}
    # DeepSeek-V3's defaults are the published model.
    models = {name: {"model_type": name} for name in sorted(families - {"deepseek_v3"})}
    models |= {name: model for name, (model, _) in PUBLISHED.items()}
    configs = {name: write_config(model, tmp_path / name) for name, model in models.items()}
    for (name, config), built in zip(configs.items(), describe(tmp_path / n for n in models)):
        parameters = sum(map(math.prod, built["shapes"].values()))
        if name in PUBLISHED:
            assert parameters == PUBLISHED[name][1]
        else:
            assert gptc.plan(config, QUICK_PLAN)["parameters"] == parameters, name
        graph = gptc.compile(config, emit="mlir").read_text()
        keys = built["config"].get("text_config", built["config"])
        (epsilon,) = (keys[key] for key in keys if re.fullmatch("(rms|layer)_norm_eps.*", key))
        assert float(re.findall(r"epsilon = ([^ ,}]+)", graph)[-1]) == epsilon, name
        tables = re.findall(r"frequencies = array<f32: (.*?)>", graph)
        tables = sorted(np.float32(table.split(", ")).tolist() for table in tables)
        for ours, theirs in zip(tables, built["frequencies"], strict=True):
            # PyTorch's vector `pow` is now and then a bit away from the nearest float.
            np.testing.assert_array_max_ulp(np.float32(ours), np.float32(theirs), 2)
            assert np.mean(np.equal(ours, theirs)) > 0.9, name


@pytest.mark.pytorch
def test_transformers_builds_the_same_model_from_an_export(gptc, tmp_path):
    for case in EXPORTED_CASES:
        run = gptc.train(parity_config(case), {"train.steps": 1})
        execute(GPTC, "export", run.folder, "-o", tmp_path / case)
    pairs = [(FIXTURES / case / "model", tmp_path / case) for case in EXPORTED_CASES]
    built = describe(folder for pair in pairs for folder in pair)
    for case, source, export in zip(EXPORTED_CASES, built[::2], built[1::2]):
        theirs, ours = source.pop("config"), export.pop("config")
        assert export == source
        assert (ours["architectures"], ours["dtype"]) == ([source["class"]], "float32")
        # An export states what was derived, and names no token that its source did not.
        open_keys = {"n_inner", "bos_token_id", "eos_token_id"} - EXPORTED_CASES[case].model.keys()
        for key in theirs.keys() - open_keys - {"_name_or_path", "architectures", "dtype"}:
            assert ours[key] == theirs[key], (case, key)


@pytest.mark.pytorch
@pytest.mark.parametrize(
    ("case", "target"), list(in_turns(["gpt2-biases", "llama-grouped", "llama-tied"], KINDS))
)
def test_transformers_opens_the_weights_and_samples_the_same(gptc, tmp_path, case, target):
    # The char tokenizer numbers its alphabet in order, so this text's ids are known.
    alphabet = [chr(0x100 + token) for token in range(CASES[case].model["vocab_size"])]
    text = tmp_path / "input.txt"
    text.write_text("".join(alphabet) * 20, encoding="utf-8")
    settings = {"target.kind": target, "data.train": text, "train.steps": 2}
    run = gptc.train(parity_config(case), settings | {"data.tokenizer": "char"})

    model = shutil.copytree(FIXTURES / case / "model", tmp_path / "model")
    shutil.copy(run.weights_file, model)
    prompt = [5, 1, 41, 20]
    ids = json.loads(run_with_pytorch("parity.greedy", model, "--prompt", *prompt, "--tokens", 30))
    assert len(set(ids)) > 1, "a constant continuation would show little"
    sampled = gptc.sample(run, "".join(alphabet[token] for token in prompt), 30, temperature=0)
    assert [alphabet.index(character) for character in sampled] == ids
