"""DPO, distillation, Muon and users' own formulas train as PyTorch does, under every layout."""

import json
import math
import os
import shutil

import pytest
from safetensors.numpy import load_file, save_file

from conversations import make_chat_model, random_conversations, show, write_config, write_records
from driver import (
    EMULATED,
    EVERYTHING,
    FIXTURES,
    GPTC,
    HERE,
    KINDS,
    ROOT,
    Run,
    evaluate,
    execute,
    expected,
    in_turns,
    layout,
    mesh,
    parity_config,
)
from folders import update_json
from parity.cases import OBJECTIVE_CASES
from parity.compare import mismatches, read_steps
from test_axes import assert_same
from test_nvcc import compile_kernels

ONE_BY_ONE = {"train.micro_batch": 1}
OFFLOADED = {"memory.offload": ["optimizer", "parameters", "activations"], "parallel.zero": 2}


def assert_matches(run, case, precision="fp32"):
    assert mismatches(run.result, expected(case), precision) == []
    if precision == "fp32":
        wanted = read_steps(FIXTURES / case / "expected")
        for field in wanted[0]:
            # Before the first update every pair is a tie, which rounding decides.
            first = int(field == "reward_accuracy")
            theirs = [x[field] for x in wanted[first:]]
            assert run.column(field)[first:] == pytest.approx(theirs, 1e-4, abs=1e-5)


@pytest.mark.parametrize("case", OBJECTIVE_CASES)
def test_ten_steps(gptc, case):
    assert_matches(gptc.train(parity_config(case)), case)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "target"), list(in_turns(["dpo", "distill", "muon"], KINDS)))
def test_ten_steps_under_tensor_2_and_zero_3(gptc, case, target):
    settings = layout(4, 2, 3) | {"target.kind": target, "parallel.keep_whole": 0}
    assert_matches(gptc.train(parity_config(case), settings), case)


LAYOUTS = {
    "dpo-emulated": ("dpo", {"target.kind": EMULATED}),
    "dpo-unpacked-whole-logits": ("dpo", {"data.pack": False, "memory.loss_chunk": "off"}),
    "dpo-context-pipeline": ("dpo", mesh(context=2, pipeline=2)),
    "distill-whole-logits": ("distill", {"memory.loss_chunk": "off"}),
    "distill-context-pipeline": ("distill", mesh(context=2, pipeline=2)),
    "muon-replicas": ("muon", mesh(data=2) | ONE_BY_ONE),
    "muon-emulated-shards": ("muon", {"target.kind": EMULATED} | mesh(data=2, zero=1) | ONE_BY_ONE),
    "muon-offloaded": ("muon", {"target.kind": EMULATED, "parallel.keep_whole": 0} | OFFLOADED),
    "muon-experts": ("muon-experts", mesh(data=4, expert=2, zero=1) | ONE_BY_ONE),
}


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(gptc, name):
    case, settings = LAYOUTS[name]
    assert_matches(gptc.train(parity_config(case), settings), case)


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("case", ["dpo", "distill", "muon"] if EVERYTHING else ["muon"])
def test_bf16(gptc, case):
    settings = {"target.kind": EMULATED, "train.precision": "bf16"}
    assert_matches(gptc.train(parity_config(case), settings), case, "bf16")


def test_dpo_with_lora_shares_the_heads_logits(gptc):
    """With a frozen head the seeds are applied afterwards, which whole logits do not do."""
    settings = {"lora.rank": 2, "optimizer.eps": 1e-5}
    run = gptc.train(parity_config("dpo"), settings)
    assert run.column("loss")[0] == pytest.approx(math.log(2), abs=1e-6)
    assert "computed twice" not in run.output
    assert_same(run, gptc.train(parity_config("dpo"), settings | {"memory.loss_chunk": "off"}))


def test_pairs_are_packed(gptc):
    config = parity_config("dpo")
    packed, apart = (gptc.train(config, {"data.pack": each}) for each in (True, False))
    assert apart.column("tokens")[-1] == 10 * 8 * 96
    assert packed.column("tokens")[-1] < 0.7 * apart.column("tokens")[-1]
    assert packed.column("targets") == apart.column("targets")


def test_a_resumed_run_keeps_its_reference(gptc, tmp_path):
    folder = shutil.copytree(FIXTURES / "dpo", tmp_path / "case")
    config, run = folder / "train.json", Run(tmp_path / "run")
    held = {"data.validation": folder / "tokens.bin", "eval.batches": 1}

    def train(steps, status=0):
        return gptc(
            "train", config, held | {"train.steps": steps}, "--out", run.folder, status=status
        )

    assert "scored 32 pairs" in train(4).stdout
    assert run.validation_losses[0] == pytest.approx(math.log(2), abs=1e-6)
    assert "scored 48 pairs" in train(10).stdout
    assert run.column("loss") == gptc.train(config, held).column("loss")
    shutil.rmtree(folder / "model")
    assert "scored" not in train(11).stdout
    references = run.folder / "references.bin"
    references.write_bytes(references.read_bytes()[::-1])
    assert "no longer has the weights that the run started from" in train(12, status=2).stderr


def test_a_resumed_run_goes_on_with_the_next_pairs(gptc):
    """A pair is a sample at any length, and a smaller batch reaches pairs beyond its own count."""
    config, run = parity_config("dpo"), Run(gptc.new_folder())
    gptc("train", config, {"train.steps": 4}, "--out", run.folder)
    changes = {"train.global_batch": 2, "train.seq_len": 192}
    done = gptc("train", config, changes, "--out", run.folder, "--allow-change", "train")
    assert "scored 12 pairs" in done.stdout
    targets = gptc.train(config).column("targets")
    assert sum(run.column("targets")[4:8]) == targets[4]


def test_scoring_goes_on_after_a_stop(gptc):
    config, run = parity_config("dpo"), Run(gptc.new_folder())
    hasty = {"train.max_minutes": 1e-6}
    assert "being scored" in gptc("train", config, hasty, "--out", run.folder, status=75).stdout
    gptc("train", config, {}, "--out", run.folder)
    assert run.column("loss") == gptc.train(config).column("loss")
    # Without a checkpoint the run starts again, and keeps the scores only for the same job.
    for settings, scores in (({}, False), ({"train.seed": 2}, True)):
        shutil.rmtree(run.folder / "checkpoints")
        (run.folder / "model.safetensors").unlink()
        assert ("scored" in gptc("train", config, settings, "--out", run.folder).stdout) == scores


def test_an_executable_does_not_call_another_loss_perplexity(gptc):
    folder = FIXTURES / "distill"
    words = ["eval", folder / "model", "--data", folder / "tokens.bin"]
    assert "gptc eval" in execute(gptc.compile(parity_config("distill")), *words, status=2).stderr


def test_an_empty_answer_is_its_end_token(preferences, tmp_path):
    ask = [{"role": "user", "content": "Well?"}]
    records = [{"prompt": each, "chosen": "Yes", "rejected": ""} for each in (ask, "Well?")]
    write_records(tmp_path / "chat.jsonl", records)
    assert show(preferences)["train"]["records"] == 2


def random_pairs(count):
    chats = random_conversations(2 * count)
    return [
        {"prompt": one[:-1], "chosen": one[-1:], "rejected": other[-1:]}
        for one, other in zip(*[(each["messages"] for each in chats)] * 2)
    ]


@pytest.fixture
def preferences(tmp_path):
    make_chat_model(tmp_path / "model")
    write_records(tmp_path / "chat.jsonl", random_pairs(5))
    train = {"seq_len": 320, "global_batch": 5, "steps": 4}
    return write_config(tmp_path, train=train, optimizer={"weight_decay": 0})


@pytest.mark.pytorch
@pytest.mark.trl
def test_dpo_agrees_with_trl(gptc, preferences, tmp_path):
    update_json(tmp_path / "model/tokenizer_config.json", pad_token="<|endoftext|>")
    words = ["-m", "parity.trl_dpo", tmp_path / "model", tmp_path / "chat.jsonl", 4]
    env = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    theirs = json.loads(execute(os.environ["GPTC_TRL_PYTHON"], *words, cwd=HERE, env=env).stdout)
    run = gptc.train(preferences)
    assert run.column("loss")[0] == pytest.approx(math.log(2), abs=1e-6)
    names = {"reward_margin": "rewards/margins", "reward_accuracy": "rewards/accuracies"}
    for ours, name in (names | {"loss": "loss", "grad_norm": "grad_norm"}).items():
        assert run.column(ours) == pytest.approx([each[name] for each in theirs], 1e-3, abs=1e-5)


def test_preference_data_chooses_dpo_and_its_run_is_a_model(gptc, preferences, tmp_path):
    shown = show(preferences)
    assert (shown["format"], shown["train"]["records"]) == ("preference", 5)
    refused = gptc(
        "data", preferences, {"train.seq_len": 64, "data.too_long": "truncate"}, status=2
    )
    assert "holds the prompt twice and both answers" in refused.stderr
    run = gptc.train(preferences, {"train.steps": None, "train.epochs": 2, "train.global_batch": 4})
    assert "3 steps = 10 pairs = 2.00 epochs" in run.output
    chats = write_records(tmp_path / "held.jsonl", random_conversations(2))
    assert evaluate(run.folder, chats)["targets"] > 0
    pairs = execute(GPTC, "eval", run.folder, "--data", tmp_path / "chat.jsonl", status=2)
    assert "has preference pairs" in pairs.stderr


def test_a_teacher_is_neither_saved_nor_forgotten(gptc, tmp_path):
    folder = shutil.copytree(FIXTURES / "distill", tmp_path / "case")
    config, run = folder / "train.json", Run(tmp_path / "run")
    for steps in (4, 10):
        gptc("train", config, {"train.steps": steps}, "--out", run.folder)
    assert run.column("loss") == pytest.approx(expected("distill").losses, abs=1e-5)
    assert run.weights.keys() == expected("distill").weights.keys()
    assert "computed twice" not in " ".join(gptc.plan(config)["notes"])
    weights = folder / "teacher/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-400] + bytes(400))
    changed = gptc("train", config, {"train.steps": 12}, "--out", run.folder, status=2)
    assert "the contents of 'distill.teacher' have changed" in changed.stderr


def test_a_teacher_whose_tensors_are_renamed_is_not_forgotten(gptc, text_config, tmp_path):
    teacher = shutil.copytree(FIXTURES / "gpt-neox/model", tmp_path / "teacher")
    vocabulary = json.loads((teacher / "config.json").read_text())["vocab_size"]
    settings = {"distill.teacher": teacher, "model.vocab_size": vocabulary, "train.steps": 1}
    gptc("train", text_config, settings, "--out", tmp_path / "run")
    file = teacher / "model.safetensors"
    save_file({name: -each for name, each in load_file(file).items()}, file)
    longer = settings | {"train.steps": 2}
    changed = gptc("train", text_config, longer, "--out", tmp_path / "run", status=2)
    assert "the contents of 'distill.teacher' have changed" in changed.stderr


@pytest.mark.slow
def test_a_pipeline_shares_out_the_teachers_layers_too(gptc):
    config = parity_config("distill")
    student = json.loads((config.parent / "model/config.json").read_text())
    stages = student.get("num_hidden_layers", student.get("n_layer")) + 2
    assert gptc.plan(config, mesh(pipeline=stages))["stages"] == stages
    assert "agrees" in gptc("check", config, mesh(pipeline=stages)).stdout


def test_the_best_weights_are_judged_again_under_another_loss(gptc):
    """The divergence alone is far below the cross-entropy, so the old loss cannot be beaten."""
    config, run = parity_config("distill"), Run(gptc.new_folder())
    held = {"data.validation": config.parent / "tokens.bin", "eval.every": 5}
    only_taught = {"distill.weight": 1, "distill.temperature": 1, "train.steps": 1}
    gptc("train", config, held | only_taught, "--out", run.folder)
    gptc(
        "train",
        config,
        held | {"distill.weight": 0.01},
        "--out",
        run.folder,
        "--allow-change=distill",
    )
    losses = run.validation_losses
    assert losses[1] < losses[10]
    (best,) = (run.folder / "checkpoints").glob("best*")
    assert int(best.name.rpartition("-")[2]) == min((5, 10), key=losses.get)


def test_packed_pairs_have_no_length_in_tokens(gptc, tmp_path):
    length = {"train.steps": None, "train.tokens": 2000}
    refused = gptc("train", parity_config("dpo"), length, "--out", tmp_path / "run", status=2)
    assert "use 'train.epochs' or 'train.steps'" in refused.stderr
    assert "shorter pairs are packed" in gptc("plan", parity_config("dpo")).stdout


def test_muon_resumes_under_another_layout(gptc):
    run = Run(gptc.new_folder())
    gptc("train", parity_config("muon"), {"train.steps": 4}, "--out", run.folder)
    gptc("train", parity_config("muon"), mesh(data=2) | ONE_BY_ONE, "--out", run.folder)
    assert run.column("loss") == pytest.approx(expected("muon").losses, abs=1e-5)


def test_the_printed_formulas_are_the_built_in_ones(gptc):
    config = parity_config("dpo")
    own = {f"{form}.graph": gptc.compile(config, emit=form) for form in ("objective", "optimizer")}
    assert gptc.train(config, own).result == gptc.train(config).result


def test_a_formula_may_divide_zero_by_zero_in_the_padding(gptc, text_config, tmp_path):
    rule = tmp_path / "rule.mlir"
    rule.write_text(
        gptc.compile(text_config, emit="optimizer")
        .read_text()
        .replace("gpt.add %corrected, %epsilon : (!x, !x)", "gpt.abs %corrected : (!x)")
    )
    settings = {"optimizer.graph": rule, "model.bias": False}
    losses = gptc.train(text_config, settings).column("loss")
    assert losses[-1] < losses[0] / 2


LION = (ROOT / "examples/lion.mlir").read_text()
MISTAKES = {
    "input": (
        LION.replace('"lr"', '"lrr"'),
        "rule.mlir:4:1: 'gpt.optimizer' op takes the input 'lrr'",
    ),
    "slot": (LION.replace('"momentum"', '"../m"'), "64 letters, digits and underscores"),
    "taken": (LION.replace('"momentum"', '"Weights"'), "'Weights', which is taken"),
    "yield": (LION.replace(", %next_m : !x, !x", " : !x"), "expected a gpt.yield of 2 values"),
    "empty": ("", "expected one gpt.optimizer and nothing else"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_in_a_formula_is_named(gptc, text_config, tmp_path, name):
    text, message = MISTAKES[name]
    (tmp_path / "rule.mlir").write_text(text)
    done = gptc("plan", text_config, {"optimizer.graph": tmp_path / "rule.mlir"}, status=2)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.objective": "distill"}, "distillation needs 'distill.teacher'"),
        ({"train.objective": "next_token", "dpo.beta": 1}, "'dpo.beta' has no effect"),
        ({"distill.teacher": FIXTURES / "llama-grouped/model"}, "has a vocabulary of 127"),
        ({"optimizer.groups": [{"parameters": "*q_proj*", "lr": 1}]}, "parts of one matrix"),
        ({"optimizer.groups": [{"parameters": "*nrom*", "lr": 1}]}, "matches no parameter"),
        ({"optimizer.groups": [{"parameters": "*", "rate": 1}]}, "must be a list such as"),
        ({"optimizer.kind": "adamw", "optimizer.momentum": 0.9}, "has no effect with"),
    ],
)
def test_refusals(gptc, settings, message):
    assert message in gptc("plan", parity_config("muon"), settings, "--json", status=2).stderr


@pytest.mark.slow
@pytest.mark.cuda
def test_qlora_dpo_on_llama_3_8b_fits_an_rtx_4090(gptc):
    config, settings = ROOT / "examples/llama3-8b-dpo.json", {"target.kind": "cuda"}
    plan = gptc.plan(config, settings | {"memory.offload": []})
    assert plan["device_bytes"] <= plan["budget_bytes"] < 24 * 2**30
    # The layers share their kernels, so two of them have all that nvcc must build.
    settings |= {"model.from": None} | ({} if EVERYTHING else {"model.num_hidden_layers": 2})
    compile_kernels(gptc, config, settings, 89)
