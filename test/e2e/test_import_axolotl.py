"""`gptc import axolotl` reads YAML as PyYAML does, and keeps a recipe's training or refuses it."""

import json
import math
import shutil

import pytest

from conversations import make_chat_model, random_conversations, write_records
from driver import GPTC, execute
from folders import update_json

RECIPE = """\
base_model: model
datasets:
  - path: chat.jsonl
    type: chat_template
sequence_len: 128
micro_batch_size: 2
gradient_accumulation_steps: 3
learning_rate: 2e-4
"""
LORA = "adapter: lora\nlora_r: 4\nlora_alpha: 12\n"
QLORA = LORA.replace("lora\n", "qlora\n") + "load_in_4bit: yes\nlora_target_linear: true\n"
SAVED_HEAD = "lora_modules_to_save: [lm_head]\n"
ALPACA = "datasets: [{path: chat.jsonl, type: alpaca}]\nsequence_len: 256\n"


class Importer:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "imported.json"
        self.env = {"HF_HUB_CACHE": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}

    def __call__(self, more="", *options, recipe=RECIPE, status=0):
        text = recipe + more
        (self.folder / "recipe.yml").write_bytes(text.encode(errors="surrogateescape"))
        words = [GPTC, "import", "axolotl", "recipe.yml", *options]
        done = execute(*words, status=status, cwd=self.folder, env=self.env)
        self.report = done.stderr
        assert bool(done.stdout) == (status == 0)
        self.file.write_text(done.stdout)
        return json.loads(done.stdout or "null")


@pytest.fixture
def imported(tmp_path):
    make_chat_model(tmp_path / "model")
    write_records(tmp_path / "chat.jsonl", random_conversations(20))
    return Importer(tmp_path)


def test_axolotls_defaults_replace_gptcs(imported, tmp_path):
    config = imported("", "--devices", 4)
    assert config["train"] == {
        "seq_len": 128,
        "global_batch": 24,
        "micro_batch": 2,
        "epochs": 1,
        "seed": 42,
    }
    assert config["optimizer"] == {
        "lr": 2e-4,
        "min_lr": 0,
        "schedule": "cosine",
        "warmup_ratio": 0.03,
        "warmup_steps": 100,
        "warmup_shape": "linear",
        "betas": [0.9, 0.999],
        "eps": 1e-8,
        "weight_decay": 0,
        "clip": 1,
    }
    assert config["data"] == {
        "train": str(tmp_path / "chat.jsonl"),
        "format": "chat",
        "pack": False,
        "split": [1, 0, 0],
        "too_long": "drop",
        "train_on": "answers",
    }
    assert "lora" not in config


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (QLORA, {"model.quantize": "nf4", "model.double_quantize": True, "lora.alpha": 12}),
        (QLORA + "lora_target_modules: [q_proj]", {"lora.targets": ["all-linear"]}),
        (QLORA + "peft_use_rslora: true", {"lora.use_rslora": True, "lora.rank": 4}),
        (
            QLORA + SAVED_HEAD + "peft_ensure_weight_tying: true",
            {"lora.modules_to_save": ["lm_head"]},
        ),
        (LORA + "lora_model_dir: some/adapter", {"lora": {"from": "some/adapter"}}),
        ("max_steps: 9000\nnum_epochs: 3", {"train.steps": 9000, "optimizer.warmup_steps": 100}),
        ("warmup_steps: 1\nwarmup_ratio: 0.5", {"optimizer.warmup_steps": 2}),
        ("lr_scheduler: constant\nwarmup_steps: 5", {"optimizer.warmup_steps": None}),
        ("lr_scheduler: constant_with_warmup\nwarmup_steps: 5", {"optimizer.warmup_steps": 5}),
        (
            "max_steps: 50\ncosine_min_lr_ratio: 0.5\ncosine_constant_lr_ratio: 0.8",
            {"optimizer.min_lr": 1e-4, "optimizer.decay_steps": 40},
        ),
        (
            "adam_beta2: 0.95\nmax_grad_norm: 0",
            {"optimizer.betas": [0.9, 0.95], "optimizer.clip": 0},
        ),
        ("train_on_inputs: on\nsample_packing: On", {"data.train_on": "all", "data.pack": True}),
        ("val_set_size: .25", {"data.split": [0.75, 0.25, 0]}),
        ("bf16: auto\nfp16:", {"train.precision": None}),
        ("bf16: auto\nfp16: true", {"train.precision": "fp16"}),
        ("bf16: false\ntf32: true", {"train.precision": "fp32", "train.tf32": True}),
        (
            "dp_shard_size: 2\ntensor_parallel_size: 2",
            {"target.devices": 4, "train.global_batch": 12},
        ),
        (
            "fsdp: [full_shard]\nfsdp_config:\n  fsdp_offload_params: true",
            {"parallel.zero": 3, "memory.offload": ["optimizer", "parameters"]},
        ),
        ("fsdp_config: {reshard_after_forward: false}", {"parallel.zero": 2}),
        ("deepspeed: {zero_optimization: {stage: 1}, bf16: {enabled: auto}}", {"parallel.zero": 1}),
        ("overrides_of_model_config: {rope_theta: 5.0e+5}", {"model.rope_theta": 5e5}),
        # YAML 1.1, as PyYAML reads it.
        ("max_steps: 1_000\nseed: 010", {"train.steps": 1000, "train.seed": 8}),
        ("learning_rate: '0.5'  # Again.", {"optimizer.lr": 0.5}),
        ("seed: &n 7\nmax_steps: *n", {"train.steps": 7}),
        (
            "_a: &a {seed: 1, sequence_len: 9}\n_b: &b {seed: 2, max_steps: 3}\n<<: [*a, *b]",
            {"train.seed": 1, "train.seq_len": 128, "train.steps": 3},
        ),
    ],
)
def test_translations(imported, more, expected):
    config = imported(more)
    for key, value in expected.items():
        section, _, name = key.partition(".")
        assert (config[section].get(name) if name else config[section]) == value, key


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("optimizer: paged_adamw_8bit", "warning: optimizer is paged_adamw_8bit"),
        (LORA + "lora_target_linear: true\nload_in_8bit: true", "warning: load_in_8bit"),
        ("sequence_len: 64", 'warning: recipe.yml:9: "sequence_len" is given again'),
        (
            "special_tokens: {eos_token: <|im_end|>}",
            "needless: special_tokens.eos_token: gptc trains",
        ),
        ("special_tokens: {eos_token: <|endoftext|>}", "needless: special_tokens.eos_token"),
        ("tokens: [<|im_start|>]", "needless: tokens"),
        ("model_type: Gemma3ForCausalLM", "needless: model_type"),
        ("model_quantization_config: Mxfp4Config", "gptc expands MXFP4"),
        (LORA + "lora_target_modules: [q_proj, dense]", "has dense, which the model does not"),
        ("lora_r: 8", "needless: lora_r: the recipe has no adapter"),
        ("hub_model_id:\nno_such_key: ~", "needless: hub_model_id, no_such_key"),
    ],
)
def test_what_differs_or_has_no_effect_is_reported(imported, more, words):
    imported(more)
    assert words in imported.report


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("rl: dpo", "rl is 'dpo'"),
        ("deepspeed: absent.json", "deepspeed names absent.json, which was not found"),
        ("early_stopping_patience: 3", "early_stopping_patience would change"),
        ("chat_template: qwen3", "templates/qwen3.jinja of the installed Axolotl, or remove"),
        ("datasets: [{path: chat.jsonl, type: completion}]", "add --set data.format=text"),
        (ALPACA + "special_tokens: {eos_token: <|im_end|>}", 'own, "<|endoftext|>"; remove'),
        ("optimizer: muon", "optimizer is 'muon'"),
        ("lr_scheduler: one_cycle", "lr_scheduler is 'one_cycle'"),
        ("learning_rat: 1", "did you mean 'learning_rate'"),
        ("val_set_size: 100", "--set data.split"),
        ("tokens: [<|new|>]", 'adds the token "<|new|>"'),
        ("plugins: [my.Plugin]", "plugins has my.Plugin"),
        ("model_type: GemmaForCausalLM", "model_type is 'GemmaForCausalLM'"),
        ("load_in_4bit: true", "needs an adapter"),
        (QLORA + "peft_use_dora: true", "peft_use_dora would change"),
        (QLORA + "bnb_config_kwargs: {bnb_4bit_quant_type: fp4}", "is 'fp4'"),
        (LORA + "lora_target_modules: '.*_proj'", "regular expression"),
        (LORA + "lora_target_modules: [q_proj, lm_head]", "move it to lora_modules_to_save"),
        ("datasets: [{path: chat.jsonl, type: oasst}]", "datasets.0.type is 'oasst'"),
        ("datasets: [{path: chat.jsonl, type: alpaca, split: 'train[:5%]'}]", "whole files"),
        ("datasets: [{path: a.json, type: alpaca}, {path: b.json, type: completion}]", "one type"),
        ("datasets: [{path: a.json, type: chat_template, roles_to_train: [user]}]", "has 'user'"),
        ("seed: [1", "this is not valid YAML"),
        ("seed: 1\n  max_steps: 2", "recipe.yml:10:"),
        ("seed: *n", "no &n"),
        ("seed: !include seed.yml", "not plain data"),
        ("---\nseed: 1", "a second document"),
        ("# caf\udce9", "UTF-8"),
    ],
)
def test_refusals_name_their_cause(imported, more, words):
    imported(more, status=2)
    assert words in imported.report


def test_a_saved_head_is_refused_only_if_it_is_tied(imported, tmp_path):
    update_json(tmp_path / "model/config.json", tie_word_embeddings=False)
    imported(QLORA + SAVED_HEAD)
    assert "lora_modules_to_save" not in imported.report
    (tmp_path / "model/model.safetensors").unlink()
    update_json(tmp_path / "model/config.json", tie_word_embeddings=True)
    imported(QLORA + SAVED_HEAD, status=2)
    assert "add peft_ensure_weight_tying" in imported.report


def test_a_checkout_of_axolotl_has_its_templates(imported, tmp_path):
    file = tmp_path / "src/axolotl/utils/chat_templates/templates/qwen3.jinja"
    file.parent.mkdir(parents=True)
    file.write_text("{{ messages }}")
    assert imported("chat_template: qwen3")["data"]["chat_template"] == str(file)


def test_a_recipe_from_windows_gives_the_same(imported):
    clean = imported(QLORA)
    assert imported(recipe="\ufeff---\r\n" + (RECIPE + QLORA).replace("\n", "\r\n")) == clean


def test_chosen_layers_get_the_adapters(gptc, imported):
    def moments(more, settings=None):
        imported(LORA + "lora_target_modules: [q_proj, mlp.up_proj]\n" + more)
        return gptc.plan(imported.file, settings)["device_bytes_by_kind"]["optimizer"]

    names = ["model.layers.1.self_attn.q_proj", "model.layers.1.mlp.up_proj"]
    assert moments("peft_layers_to_transform: [1]") == moments("", {"lora.targets": names})
    assert moments("peft_layers_to_transform: [1]") < moments("")


def test_hub_names_stay_and_are_checked_if_they_can_be(imported, tmp_path):
    recipe = RECIPE.replace("model\n", "some/model\n").replace("chat.jsonl", "some/data")
    recipe = recipe.replace(
        "datasets:\n", "datasets:\n  - {path: chat.jsonl, type: chat_template}\n"
    )
    config = imported("revision_of_model: main", recipe=recipe)
    assert config["model"] == {"from": "some/model@main"}
    assert "could not check that it can train some/model" in imported.report
    # The local file alone would be another training.
    assert "train" not in config["data"]
    assert "hf download --repo-type dataset some/data" in imported.report

    cached = tmp_path / "hub/models--some--model"
    snapshot = shutil.copytree(tmp_path / "model", cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    update_json(snapshot / "config.json", model_type="gemma")
    imported(recipe=recipe, status=2)
    assert "gemma" in imported.report


@pytest.mark.parametrize(
    ("more", "record", "text"),
    [
        (
            "chat_template: chatml",
            {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]},
            "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n⟦b<|im_end|>⟧",
        ),
        (
            "chat_template: llama3",
            {
                "prompt": [{"role": "user", "content": " a "}],
                "completion": [{"role": "assistant", "content": "b"}],
            },
            "<|start_header_id|>user<|end_header_id|>\n\na<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n⟦b<|eot_id|>⟧",
        ),
        (
            ALPACA,
            {"instruction": "a\nd", "input": "c", "output": "b"},
            "task, paired with an input that provides further context. Write a response that "
            "appropriately completes the request.\n\n"
            "### Instruction:\na\nd\n\n### Input:\nc\n\n### Response:\n⟦b<|endoftext|>⟧",
        ),
        (
            ALPACA,
            {"instruction": "a", "input": "", "output": "b"},
            "describes a task. Write a response that appropriately completes the request.\n\n"
            "### Instruction:\na\n\n### Response:\n⟦b<|endoftext|>⟧",
        ),
    ],
    ids=["chatml", "llama3", "alpaca-input", "alpaca"],
)
def test_a_base_model_gets_the_recipes_template(gptc, imported, tmp_path, more, record, text):
    shutil.rmtree(tmp_path / "model")
    tokenizer = make_chat_model(tmp_path / "model", template=None) / "tokenizer.json"
    if "llama3" in more:
        tokenizer.write_text(tokenizer.read_text().replace("<|im_end|>", "<|eot_id|>"))
    write_records(tmp_path / "chat.jsonl", [record])
    imported(status=2)
    assert "the model has no chat template" in imported.report
    imported(more)
    assert text in gptc("data", imported.file).stdout


def test_completion_takes_its_field_as_text(gptc, imported, tmp_path):
    write_records(tmp_path / "texts.jsonl", [{"body": "one two three", "text": "wrong"}] * 40)
    imported(
        "datasets: [{path: texts.jsonl, type: completion, field: body}]", "--set=data.format=text"
    )
    assert "o⟦ne two three<|endoftext|>⟧o⟦ne" in gptc("data", imported.file).stdout


def test_a_recipe_trains_at_the_trainers_rates(gptc, imported):
    imported("num_epochs: 4\nwarmup_ratio: 0.3\nval_set_size: 0.1\nsequence_len: 256")
    # 18 records in steps of 6, four times over; 3 of these 12 steps warm up.
    expected = [t / 3 if t < 3 else (1 + math.cos(math.pi * (t - 3) / 9)) / 2 for t in range(12)]
    settings = {"checkpoint.every": 2, "checkpoint.keep": 9, "debug.gradients": None}
    run = gptc.train(imported.file, settings)
    assert run.column("lr") == pytest.approx([2e-4 * share for share in expected])
    # The steps of the warm-up are derived again when the run resumes inside it.
    weights = run.weights_file.read_bytes()
    gptc("train", imported.file, settings, "--out", run.folder, "--checkpoint", 2)
    assert run.weights_file.read_bytes() == weights
