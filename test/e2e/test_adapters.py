"""What a LoRA run stores, how it finds its base again, and what it exchanges with PEFT."""

import json
import shutil
import signal

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from driver import (
    FIXTURES,
    GPTC,
    Gptc,
    Run,
    assignments,
    evaluate,
    execute,
    layout,
    run_with_peft,
    write_tokens,
)
from folders import EMBEDDING, HEAD, read_json, update_json, update_tensors
from processes import Background

pytestmark = pytest.mark.slow

SEQUENCE = 16
# Each has the fixture of its base, and PEFT's options.
CASES = {
    # One of its matrices is square, so only the values show whether it was transposed.
    "gpt2": {
        "base": "gpt2-biases",
        "peft": {"target_modules": r".*(attn\.c_\w+|1\.mlp\.c_fc)", "lora_alpha": 5},
    },
    "tied": {
        "base": "llama-tied",
        "nf4": True,
        "peft": {
            "target_modules": ["q_proj", "v_proj", "down_proj", "absent"],
            "modules_to_save": ["embed_tokens", "lm_head", "norm", "0.input_layernorm"],
            "ensure_weight_tying": True,
        },
    },
    # PEFT trains a copy of the embedding, and leaves the head with the base's values.
    "untied": {
        "base": "llama-tied",
        "peft": {"modules_to_save": ["embed_tokens"], "layers_to_transform": [1]},
    },
    "experts": {
        "base": "mixtral",
        "vocabulary": 33,
        "peft": {"target_modules": ["k_proj", "w1", "w2", "w3"], "r": 3, "use_rslora": True},
    },
}
QLORA = {
    "lora.rank": 4,
    "lora.dropout": 0.1,
    "model.quantize": "nf4",
    "data.split": [9, 1],
    "optimizer.schedule": "constant",
}
ADAPTED = "model.layers.0.self_attn.q_proj"
COMMIT = "1" * 40


def with_peft(version, command, cases):
    printed = run_with_peft("parity.peft_models", command, *cases, transformers=version)
    return json.loads(printed.splitlines()[-1])


def export(run, folder, *options, **keywords):
    return execute(GPTC, "export", run, "-o", folder, *options, **keywords)


def merged(run, *options, **keywords):
    """The bytes of the run's exported weights."""
    folder = Gptc(run.parent if run.parent.name != "checkpoints" else run.parents[2]).new_folder()
    export(run, folder, *options, **keywords)
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def exchanged(tmp_path_factory):
    """For each case: its folder, PEFT's loss with its own adapter, and a run that trained that."""
    root = tmp_path_factory.mktemp("peft")
    for name, recipe in CASES.items():
        model = shutil.copytree(FIXTURES / recipe["base"] / "model", root / name / "model")
        ids = np.random.default_rng(0).integers(29, size=12 * SEQUENCE + 1)
        write_tokens(model.parent / "train.bin", ids[: 8 * SEQUENCE + 1])
        write_tokens(model.parent / "held.bin", ids[8 * SEQUENCE :])
        update_json(model.parent / "case.json", seq_len=SEQUENCE, **recipe)
    made = with_peft(4, "make", [root / name for name in CASES])
    results = {}
    for name, recipe in CASES.items():
        case = root / name
        update_json(
            case / "train.json",
            lora={"from": "adapter"},
            model={"quantize": "nf4", "double_quantize": False} if recipe.get("nf4") else {},
            data={"train": "train.bin", "validation": "held.bin"},
            train={"seq_len": SEQUENCE, "global_batch": 2, "steps": 3},
            optimizer={"lr": 1e-2},
        )
        run = Gptc(case).train(case / "train.json")
        export(run.folder, case / "merged")
        export(run.folder, case / "exported", "--adapter")
        results[name] = case, made[name]["loss"], run
    return results


@pytest.mark.pytorch
@pytest.mark.peft
@pytest.mark.transformers4
def test_adapters_come_from_peft_and_go_back(exchanged):
    for _, theirs, run in exchanged.values():
        assert run.validation_losses[0] == pytest.approx(theirs, abs=1e-5)
        assert abs(run.validation_losses[3] - theirs) > 1e-3
    for version in (4, 5):
        opened = with_peft(version, "open", [case for case, _, _ in exchanged.values()])
        for name, (case, _, run) in exchanged.items():
            loss, found = pytest.approx(run.validation_losses[3], abs=1e-5), opened[name]
            assert (found["adapter_loss"], found["merged_loss"]) == (loss, loss), (version, name)
            assert found["merged_distance"] < 1e-4 < 0.5 < found["base_distance"], (version, name)
            assert "quantization_config" not in read_json(case / "merged/config.json")

    # An adapter's folder merges as its run does. NF4 is the run's choice, and not the adapter's.
    for name, (case, _, _) in exchanged.items():
        if not CASES[name].get("nf4"):
            export(case / "exported", case / "again", "--base", case / "model")
            again, merged = (load_file(case / x / "model.safetensors") for x in ("again", "merged"))
            assert again.keys() == merged.keys()
            assert all(np.allclose(again[x], merged[x], atol=1e-6) for x in merged), name
            done = export(case / "adapter", case / "model", "--force", status=2)
            assert "is the adapter's base model" in done.stderr

    case, theirs, _ = exchanged["untied"]
    moved = (case / "model").rename(case / "moved")
    options = ["--base", moved, f"--set=train.seq_len={SEQUENCE}", "--set=target.kind=cpu"]
    assert evaluate(case / "adapter", case / "held.bin", *options)["loss"] == pytest.approx(
        theirs, abs=1e-5
    )


@pytest.fixture
def tune(gptc, tmp_path, pretrained):
    """Trains QLoRA into a folder of the test's, always with the same program."""

    def train(name, settings=None, *options, **keywords):
        words = [QLORA | (settings or {}), "--out", tmp_path / name, *options]
        done = gptc("train", tmp_path / "train.json", *words, **keywords)
        return Run(tmp_path / name, done.stdout + done.stderr)

    return train


def test_a_run_stores_only_its_adapters_and_is_used_with_its_base(tmp_path, pretrained, tune):
    run = tune("run")
    assert len(run.weights) == 2 * 7 * 2
    assert all(".lora_" in name for name in run.weights)
    for folder in (run.folder / "checkpoints").iterdir():
        index = read_json(folder / "checkpoint.json")
        assert (index["version"], index["base"]["path"]) == (2, str(pretrained))
        assert index["shapes"]["weights"].keys() == run.weights.keys()
        # The adapters and their two moments, against the base's weights alone.
        stored = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        assert stored < (pretrained / "model.safetensors").stat().st_size

    # As `model.from` the run stands for its merged weights, as its export does.
    export(run.folder, tmp_path / "merged")
    copies = [tune(name, {"model.from": tmp_path / name[3:]}) for name in ("of-run", "of-merged")]
    assert copies[0].column("loss") == copies[1].column("loss") != run.column("loss")

    held = tmp_path / "held.txt"
    held.write_text((tmp_path / "words.txt").read_text()[:200])
    loss = evaluate(run.folder, held)["loss"]
    options = ["--set=train.seq_len=16", "--set=target.kind=cpu"]
    assert evaluate(tmp_path / "merged", held, *options)["loss"] == pytest.approx(loss, abs=1e-5)
    shutil.rmtree(run.folder / "checkpoints")
    assert evaluate(run.folder, held)["loss"] == loss


def test_a_killed_run_resumes_bit_for_bit_and_under_another_layout(tmp_path, tune):
    often = {"checkpoint.every": 3, "eval.every": 5, "log.every": 1}
    settings = assignments({"target.kind": "cpu", "train.steps": 10**6} | QLORA | often)
    command = [GPTC, "train", tmp_path / "train.json", "--out", tmp_path / "killed", *settings]
    job = Background(command, tmp_path)
    try:
        job.wait_for(lambda: any((tmp_path / "killed/checkpoints").glob("step-????????")))
    finally:
        job.process.kill()
    job.finish(-signal.SIGKILL)
    shutil.copytree(tmp_path / "killed", tmp_path / "sharded")
    reached = max(int(each.name[5:13]) for each in (tmp_path / "killed/checkpoints").iterdir())
    often["train.steps"] = reached + 3
    killed, unbroken = tune("killed", often), tune("unbroken", often)
    sharded = tune("sharded", often | layout(2, zero=3))
    assert "resuming at step" in killed.output
    assert "resuming at step" in sharded.output
    assert killed.column("loss") == unbroken.column("loss")
    assert merged(killed.folder) == merged(unbroken.folder)
    assert sharded.column("loss") == pytest.approx(unbroken.column("loss"), abs=1e-5)


def test_a_missing_or_changed_base_is_refused_and_a_moved_one_is_used(tmp_path, pretrained, tune):
    run, longer = tune("run"), {"train.steps": 3}
    weights = merged(run.folder)
    assert "is the run's base model" in export(run.folder, pretrained, "--force", status=2).stderr

    moved = pretrained.rename(tmp_path / "moved")
    missing = f"which was {pretrained}, but it is missing"
    assert missing in tune("run", longer, status=2).output
    assert missing in export(run.folder, tmp_path / "out", status=2).stderr
    assert merged(run.folder, "--base", moved) == weights

    def nudge(tensors):
        tensors[EMBEDDING][0, 0] += 1e-3

    update_tensors(shutil.copytree(moved, pretrained), nudge)
    changed = f"the weights in {pretrained} differ"
    assert changed in tune("run", longer, "--allow-change=model", status=2).output
    assert changed in export(run.folder, tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()

    best = merged(run.folder, "--checkpoint=best", "--base", moved)
    worse = longer | {"model.from": moved, "optimizer.lr": 10}
    assert "resuming at step 2" in tune("run", worse, "--allow-change=optimizer").output
    assert merged(run.folder, "--checkpoint=best") == best

    # A run that moves together with its base still finds it.
    weights = merged(run.folder)
    (tmp_path / "both").mkdir()
    for folder in (run.folder, moved):
        folder.rename(tmp_path / "both" / folder.name)
    assert merged(tmp_path / "both/run") == weights


def test_a_run_that_is_a_base_may_train_on_or_go(tmp_path, tune):
    first, settings = tune("first"), {"model.from": tmp_path / "first"}
    unbroken = tune("unbroken", settings | {"train.steps": 4})
    tune("second", settings)
    tune("first", {"train.steps": 9, "checkpoint.keep": 1})
    shutil.copytree(tmp_path / "second", tmp_path / "copy")
    tune("copy", settings | {"train.steps": 3})
    shutil.rmtree(first.folder)
    shutil.rmtree(tmp_path / "second")
    assert merged(tune("copy", settings | {"train.steps": 4}).folder) == merged(unbroken.folder)


def test_keys_that_shape_the_checkpoints_cannot_change(tune):
    tune("run")
    longer = {"train.steps": 3}
    # The same modules get adapters, so the same tensors would load.
    refused = tune("run", longer | {"lora.targets": "*_proj"}, "--allow-change=lora", status=2)
    assert "'lora.targets' was null" in refused.output
    assert "--allow-change" not in refused.output


def test_hub_names_of_an_adapter_and_its_base(tmp_path, pretrained, tune):
    env = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}

    def snapshot(name):
        (tmp_path / f"hub/models--some--{name}/refs").mkdir(parents=True)
        (tmp_path / f"hub/models--some--{name}/refs/main").write_text(COMMIT)
        return tmp_path / f"hub/models--some--{name}/snapshots/{COMMIT}"

    shutil.copytree(pretrained, snapshot("model"))
    first, adapter = tune("first", {"model.from": "some/model"}, env=env), snapshot("adapter")
    export(first.folder, adapter, "--adapter")
    stated = read_json(adapter / "adapter_config.json")
    assert (stated["base_model_name_or_path"], stated["revision"]) == ("some/model", COMMIT)
    assert (adapter / "tokenizer.json").exists()
    assert not (adapter / "config.json").exists()

    settings = {"model.from": None, "lora.from": "some/adapter", "lora.targets": None}
    second = tune("second", settings, env=env)
    assert second.validation_losses[0] == first.validation_losses[2]
    # The adapter is needed no more, and the hub's cache is asked for the base again.
    shutil.rmtree(adapter.parents[1])
    env["HF_HUB_CACHE"] = str((tmp_path / "hub").rename(tmp_path / "elsewhere"))
    assert "resuming at step 2" in tune("second", settings | {"train.steps": 3}, env=env).output


def test_tensors_that_do_not_fit_are_refused(tmp_path, tune):
    adapter = tmp_path / "adapter"
    export(tune("first").folder, adapter, "--adapter")
    file = adapter / "adapter_model.safetensors"
    good = load_file(file)
    name = f"{ADAPTED}.lora_B.weight"
    b = good.pop(f"base_model.model.{name}")
    for words, others in {
        f"missing '{name}'": {},
        f"misshapen '{name}'": {name: b[1:]},
        "unexpected 'model.norm.weight'": {name: b, "model.norm.weight": b[0]},
        f"tensor '{name}' has a value that is not finite": {name: b * np.nan},
        "set 'model.tie_word_embeddings' to false": {
            name: b,
            EMBEDDING: np.zeros((48, 44), "f"),
            HEAD: np.ones((48, 44), "f"),
        },
    }.items():
        save_file(good | {f"base_model.model.{key}": each for key, each in others.items()}, file)
        output = tune("run", {"lora.from": adapter, "lora.targets": None}, status=2).output
        assert str(file) in output
        assert words in output
        assert not (tmp_path / "run").exists()
