"""`gptc import` keeps each trainer's model, batch and rates, and drops nothing in silence."""

import json
import math
import pickle

import numpy as np
import pytest

from driver import (
    EVERYTHING,
    FIXTURES,
    GPTC,
    ROOT,
    TEXT,
    assignments,
    execute,
    layout,
    write_tokens,
)

SMALL = (
    "--num-layers 2 --hidden-size 32 --num-attention-heads 2 --seq-length 8 --micro-batch-size 2"
)
MEGATRON = f"{SMALL} --train-iters 10 --lr 1e-3"
LLAMA = "--position-embedding-type rope --normalization RMSNorm --swiglu --disable-bias-linear"
LLAMA += " --hidden-dropout 0"
MODEL = assignments({"model.from": FIXTURES / "llama-tied/model/config.json", "train.seq_len": 8})
# What a script decides where DeepSpeed's file has no optimizer, and no scheduler either.
ADAM = assignments({"optimizer.weight_decay": 0, "optimizer.betas": [0.9, 0.999]})
SCRIPT = [*ADAM, *assignments({"optimizer.lr": 1e-4, "optimizer.schedule": "constant"})]
FILES = {"nanogpt": "recipe.py", "deepspeed": "ds.json", "torchtitan": "job.toml"}

GPT_52B = """--model-parallel-size 4 --num-layers 64 --hidden-size 8192 --num-attention-heads 32
    --seq-length 1024 --max-position-embeddings 1024 --batch-size 48 --fp16 --train-iters 1000
    --lr 1.5e-4 --min-lr 1e-5 --lr-decay-style cosine --lr-decay-iters 800 --warmup 0.01
    --data-path corpus_text_document --split 949,50,1 --log-interval 1 --save-interval 500
    --eval-interval 100 --eval-iters 10 --checkpoint-activations --checkpoint-in-cpu
    --deepspeed --deepspeed_config ds.json"""
ZERO_3 = {
    "train_micro_batch_size_per_gpu": 48,
    "gradient_clipping": 1.0,
    "zero_optimization": {
        "stage": 3,
        "offload_optimizer": {"device": "cpu"},
        "offload_param": {"device": "cpu"},
        "stage3_param_persitence_threshold": 1e4,
    },
    "fp16": {"enabled": True, "initial_scale_power": 10},
}


class Importer:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "imported.json"

    def __call__(self, tool, source, *options, status=0):
        """`source` is a command line for Megatron, and otherwise a file's content."""
        if tool == "megatron":
            words = [*options, "--", *source.split()]
        else:
            text = source if isinstance(source, str) else json.dumps(source)
            (self.folder / FILES[tool]).write_text(text, newline="")
            words = [FILES[tool], *options]
        done = execute(GPTC, "import", tool, *words, status=status, cwd=self.folder)
        self.report = done.stderr
        assert bool(done.stdout) == (done.returncode == 0)
        self.file.write_text(done.stdout)
        return json.loads(done.stdout or "null")


@pytest.fixture
def imported(tmp_path):
    return Importer(tmp_path)


def plan_on(gptc, imported, device, settings=None):
    return gptc.plan(
        imported.file, {"target.kind": "cuda", "target.device": device} | (settings or {})
    )


def as_flags(settings):
    return [f"--{key}={value}" for key, value in settings.items()]


def rates_of(gptc, text_config, config, steps):
    """One small program serves every schedule."""
    optimizer = (
        {"min_lr": None, "warmup_steps": None} | config["optimizer"] | {"decay_vectors": None}
    )
    return gptc.train(text_config, {"optimizer": optimizer, "train.steps": steps}).column("lr")


@pytest.mark.parametrize(
    "case", json.loads((FIXTURES / "rates.json").read_text()), ids=lambda case: case["tool"]
)
def test_rates_are_those_of_the_trainers_own_scheduler(gptc, text_config, imported, case):
    tool, settings = case["tool"], case["settings"]
    if tool == "megatron":
        config = imported(tool, " ".join([SMALL, *as_flags(settings)]))
    elif tool == "deepspeed":
        config = imported(tool, settings | {"train_batch_size": 4}, *MODEL)
    else:
        config = imported(tool, "# Defaults.", *as_flags(settings))
    found = rates_of(gptc, text_config, config, len(case["rates"]))
    assert found == pytest.approx(case["rates"], rel=1e-12, abs=1e-18)


def test_an_early_megatrons_decay_can_be_cut_off(gptc, text_config, imported):
    flags = MEGATRON.replace("--micro-batch", "--batch") + " --min-lr 2e-4 --warmup 0.2"
    imported("megatron", flags)
    assert "--set optimizer.decay_toward=0" in imported.report
    config = imported("megatron", flags, "--set", "optimizer.decay_toward=0")
    expected = [0, 0.5, 1, 7 / 8, 6 / 8, 5 / 8, 4 / 8, 3 / 8, 2 / 8, 0.2]
    assert rates_of(gptc, text_config, config, 10) == pytest.approx(1e-3 * np.array(expected))


@pytest.mark.parametrize(("devices", "accumulation"), [(1, 40), (8, 5)])
def test_nanogpts_gpt2(gptc, imported, devices, accumulation):
    recipe = "import time\nwandb_run_name = str(time.time())\ngradient_accumulation_steps = 5 * 8"
    train = imported("nanogpt", recipe, "--devices", devices)["train"]
    plan = plan_on(gptc, imported, "a100-40gb")
    assert train["global_batch"] * train["seq_len"] == 491_520
    assert (plan["parameters"], plan["accumulation"]) == (124_373_760, accumulation)


def test_nanogpts_shakespeare(gptc, imported):
    recipe = """dataset = 'shakespeare_char'; batch_size = 64; gradient_accumulation_steps = 1
block_size = 256\nn_layer = n_head_count = 6"""
    imported("nanogpt", recipe, status=2)
    assert "recipe.py:2" not in imported.report
    assert "recipe.py:3" in imported.report
    recipe = recipe.replace("n_head_count = 6", "6\nn_head = n_layer\nn_embd = 64 * n_head")
    imported("nanogpt", recipe)
    plan = gptc.plan(imported.file)
    assert (plan["micro_batch"] * 256, plan["accumulation"]) == (16_384, 1)
    assert plan["parameters"] == 10_745_088


def test_nanogpts_fine_tuning_plans_before_the_download(gptc, imported):
    recipe = "init_from = 'gpt2-xl'\nbatch_size = 1\nlearning_rate = 3e-5\ndecay_lr = False"
    assert imported("nanogpt", recipe)["optimizer"]["schedule"] == "constant"
    assert "hf download" in imported.report
    assert plan_on(gptc, imported, "h100-sxm")["parameters"] == 1_557_611_200
    assert "does not exist" in gptc("train", imported.file, {}, "--out", "unused", status=2).stderr


def test_a_nanogpt_run_trains_at_its_rates(gptc, imported, tmp_path):
    data = tmp_path / "data/mine"
    data.mkdir(parents=True)
    for name in ("train.bin", "val.bin"):
        write_tokens(data / name, np.arange(999) % 7)
    (data / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": 7}, protocol=4))
    sizes = {"n_layer": 1, "n_head": 1, "n_embd": 16, "block_size": 8, "batch_size": 2}
    lengths = {"max_iters": 9, "warmup_iters": 2, "lr_decay_iters": 6, "eval_iters": 1}
    config = imported("nanogpt", "dataset = 'mine'", *as_flags(sizes | lengths), "--compile=False")
    assert config["model"]["vocab_size"] == 7
    decay = [6e-5 + 5.4e-4 * (1 + math.cos(math.pi * step / 4)) / 2 for step in range(5)]
    assert gptc.train(imported.file).column("lr") == pytest.approx([2e-4, 4e-4, *decay, 6e-5, 6e-5])


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 3 * 4 ** 2 // 5 % 7", 4),
        ("int(1e3 / 3) - -2 ** 2", 337),
        ("(1_0 +  # a comment\r\n max(1, 0x10, round(2.5)))", 26),
        ("max_iters // \\\n 1000", 600),
        ("1\nmax_iters *= 7.", 7),
    ],
)
def test_arithmetic(imported, expression, value):
    assert (
        imported("nanogpt", f'"""A\nrecipe."""\nmax_iters = {expression}\n')["train"]["steps"]
        == value
    )


@pytest.mark.parametrize(
    "code",
    [
        "max_iters = len(open('made', 'w').name)",
        "open('made', 'w')",
        "if True:\n    max_iters = 1",
        "max_iters = 1 / 0",
        "max_iters = " + "(" * 9999 + "1" + ")" * 9999,
        "from base import *",
    ],
    ids=lambda code: code[:20],
)
def test_a_recipe_is_never_run(imported, tmp_path, code):
    imported("nanogpt", code, status=2)
    assert "gptc runs no code" in imported.report
    assert not (tmp_path / "made").exists()


def test_megatron_with_deepspeed_is_the_example(gptc, imported, tmp_path):
    (tmp_path / "ds.json").write_text(json.dumps(ZERO_3))
    imported("megatron", GPT_52B, "--devices", 64, status=2)
    assert "did you mean 'zero_optimization.stage3_param_persistence_threshold'" in imported.report
    misspelt = "zero_optimization.stage3_param_persitence_threshold"
    config = imported("megatron", GPT_52B, "--devices", 64, "--ignore", misspelt)
    lines = (ROOT / "examples/gpt-52b.json").read_text().splitlines()
    example = json.loads("".join(line for line in lines if "//" not in line))
    for section in ("model", "train", "optimizer", "parallel", "eval", "log", "checkpoint"):
        assert {key: config[section][key] for key in example[section]} == example[section]
    assert config["memory"] == {key: example["memory"][key] for key in ("offload", "recompute")}
    plan = plan_on(gptc, imported, "v100-32gb", {"memory.host_budget": "40GB"})
    assert plan["parameters"] == 51_966_533_632


def test_the_deepspeed_forks_own_flags(imported, tmp_path):
    (tmp_path / "ds.json").write_text("{}")
    flags = f"{SMALL} {LLAMA} --num-key-value-heads 1 --lr 1e-3 --deepspeed_config ds.json"
    flags += " --train-samples 400 --train-tokens 1600 --lr-warmup-tokens 40 --lr-decay-tokens 800"
    config = imported("megatron", flags)  # A step is 2 x 8 tokens.
    assert (config["model"]["num_key_value_heads"], config["train"]["steps"]) == (1, 100)
    assert (config["optimizer"]["warmup_steps"], config["optimizer"]["decay_steps"]) == (2.5, 50)
    assert imported("megatron", flags, "--set", "train.global_batch=4")["train"]["steps"] == 50
    imported("megatron", f"{flags} --clip-grad 0.3", status=2)
    assert "--set optimizer.clip" in imported.report


def test_torchtitans_axes_carry_over(gptc, imported):
    flags = ("--parallelism.context_parallel_degree", 8, "--training.local_batch_size", 1)
    assert (
        imported("torchtitan", "# Defaults.", *flags, "--devices", 8)["train"]["global_batch"] == 1
    )
    assert plan_on(gptc, imported, "h100-sxm")["context"] == 8
    config = imported("torchtitan", "[parallelism]\npipeline_parallel_degree = 2", "--devices", 2)
    assert config["parallel"] == {"tensor": 1, "pipeline": 2, "zero": 0}
    assert (config["train"]["global_batch"], config["train"]["micro_batch"]) == (8, 1)


def test_a_given_rate_moves_the_floor_that_is_a_share_of_it(imported):
    rate = ("--set", "optimizer.lr=0.5")
    config = imported("torchtitan", "[lr_scheduler]\nmin_lr_factor = 0.25", *rate)
    assert config["optimizer"]["min_lr"] == 0.125
    scheduler = {"type": "WarmupCosineLR", "params": {"total_num_steps": 9, "cos_min_ratio": 0.25}}
    file = {"train_batch_size": 4, "scheduler": scheduler}
    assert imported("deepspeed", file, *MODEL, *ADAM, *rate)["optimizer"]["min_lr"] == 0.125
    imported("deepspeed", file, *MODEL, *ADAM, status=2)
    assert "--set optimizer.lr" in imported.report


def test_torchtitans_negated_switch(imported):
    file = "[checkpoint]\nenable = true"
    assert imported("torchtitan", file)["checkpoint"]["every"] == 500
    assert imported("torchtitan", file, "--checkpoint.no-enable")["checkpoint"]["every"] == 0


def test_a_saved_model_replaces_torchtitans_flavour(imported):
    assert list(imported("torchtitan", '[model]\nname = "qwen3"', *MODEL)["model"]) == ["from"]


def test_megatrons_experts_blends_and_pipelines(imported, tmp_path):
    flags = (
        "--num-experts 8 --moe-aux-loss-coeff 1e-2 --moe-router-pre-softmax --data-path 30 a 70 b"
    )
    flags += " --pipeline-model-parallel-size 2 --num-virtual-stages-per-pipeline-rank 2"
    config = imported(
        "megatron", f"{MEGATRON} {flags} --expert-model-parallel-size 2", "--devices", 8
    )
    assert (
        config["model"].items()
        >= {
            "num_local_experts": 8,
            "num_experts_per_tok": 2,
            "router_aux_loss_coef": 0.01,
            "router_aux_loss_convention": "megatron",
            "router_softmax": "before",
            "resid_pdrop": 0.1,
        }.items()
    )
    assert config["data"]["train"][1] == {"path": str(tmp_path / "b"), "weight": 70}
    assert config["train"]["global_batch"] == 2 * 8 // 2
    assert config["parallel"].items() >= {"pipeline": 2, "interleave": 2, "expert": 2}.items()


@pytest.mark.parametrize(
    ("sizes", "devices", "expected"),
    [
        ((None, 8, 3), 4, (96, 8)),
        ((96, None, 3), 4, (96, 8)),
        ((96, None, None), 4, (96, 24)),
        ((None, 8, None), 2, (16, 8)),
        ((96, 8, 3), None, (96, 8)),
        ((96, 8, 3), 2, "check --devices"),
        ((None, None, 3), 1, "--set train.global_batch"),
        (("auto", 8, "auto"), 1, "--set train.global_batch"),
    ],
)
def test_deepspeeds_batch_identity(imported, sizes, devices, expected):
    names = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps")
    options = [*MODEL, *SCRIPT, *(["--devices", devices] if devices else [])]
    config = imported("deepspeed", dict(zip(names, sizes)), *options, status=None)
    if isinstance(expected, str):
        assert expected in imported.report
    else:
        assert (config["train"]["global_batch"], config["train"]["micro_batch"]) == expected
        assert config["target"]["devices"] == (devices or 4)


def test_set_fills_deepspeeds_auto(imported):
    file = {
        "train_batch_size": "auto",
        "bf16": {"enabled": "auto"},
        "optimizer": {"type": "AdamW", "params": {"lr": "auto", "weight_decay": "auto"}},
        "scheduler": {
            "type": "WarmupLR",
            "params": {"warmup_max_lr": "auto", "warmup_num_steps": "auto"},
        },
    }
    imported("deepspeed", file, status=2)
    given = {"train.global_batch": 6, "optimizer.lr": 2e-5, "optimizer.warmup_steps": 0}
    given |= {"optimizer.weight_decay": 0, "train.precision": "bf16"}
    for key in ("model.from", "train.seq_len", *given):
        assert f"--set {key}=" in imported.report
    optimizer = imported("deepspeed", file, *MODEL, *assignments(given))["optimizer"]
    assert (optimizer["lr"], optimizer["warmup_steps"], optimizer["weight_decay"]) == (2e-5, 2, 0)


def test_what_deepspeed_leaves_to_the_script_is_not_guessed(imported):
    imported("deepspeed", {"train_batch_size": 4}, *MODEL, status=2)
    for key in ("lr", "weight_decay", "betas", "schedule"):
        assert f"--set optimizer.{key}=" in imported.report
    assert (
        imported("deepspeed", {"train_batch_size": 4}, *MODEL, *SCRIPT)["optimizer"]["lr"] == 1e-4
    )


def test_torchtitans_llama3(gptc, imported):
    file = '[model]\nflavor = "8B"\n[training]\nlocal_batch_size = 1\nseq_len = 8192'
    config = imported("torchtitan", file, "--devices", 8)
    assert (config["train"]["global_batch"], config["parallel"]["zero"]) == (8, 3)
    assert plan_on(gptc, imported, "h100-sxm")["parameters"] == 8_030_261_248


@pytest.mark.slow
def test_torchtitans_initial_weights_and_decay(gptc, imported, tmp_path):
    (tmp_path / "input.txt").write_text(TEXT, encoding="utf-8")
    small = {
        "model.num_hidden_layers": 3,
        "train.seq_len": 4,
        "data.train": "input.txt",
        "train.steps": 0,
    }
    imported(
        "torchtitan",
        "[optimizer]\neps = 1e30\n[lr_scheduler]\nwarmup_steps = 0",
        *assignments(small),
    )
    start = gptc.train(imported.file).weights
    deviations = {"model.embed_tokens": 1, "lm_head": 256**-0.5}
    for layer in range(3):
        deep = 0.02 / math.sqrt(2 * (layer + 1))
        parts = {
            "mlp.gate": 0.02,
            "mlp.up": deep,
            "mlp.down": deep,
            "self_attn.q": 0.02,
            "self_attn.o": deep,
        }
        deviations |= {f"model.layers.{layer}.{part}_proj": each for part, each in parts.items()}
    for name, deviation in deviations.items():
        assert start[f"{name}.weight"].std() == pytest.approx(deviation, rel=0.02), name

    # With that epsilon, only the decay moves a weight.
    after = gptc.train(imported.file, layout(2, tensor=2) | {"train.steps": 1}).weights
    for name, weight in start.items():
        np.testing.assert_allclose(after[name], weight * (1 - 8e-4 * 0.1), rtol=1e-6, err_msg=name)


def test_megatrons_llama_scales_its_contractions(gptc, imported):
    config = imported("megatron", f"{MEGATRON} {LLAMA} --group-query-attention")
    assert (config["model"]["intermediate_size"], config["model"]["num_key_value_heads"]) == (64, 1)
    graph = gptc.compile(imported.file, emit="mlir").read_text()
    assert graph.count("#gpt.normal<1.000000e-02") == 2  # 0.02 / sqrt(2 x 2 layers)


@pytest.mark.parametrize(
    ("tool", "source", "names"),
    [
        (
            "megatron",
            f"{MEGATRON} --fp8-format hybrid --rampup-batch-size 8 8 99",
            "--fp8-format --rampup",
        ),
        (
            "megatron",
            f"{MEGATRON} --swiglu --reset-attention-mask",
            "--swiglu --reset-attention-mask",
        ),
        (
            "megatron",
            f"{MEGATRON} --num-experts 4 --moe-expert-capacity-factor 1",
            "--moe-expert-capacity",
        ),
        ("megatron", f"{MEGATRON} --brand-new-feature", "--brand-new-feature"),
        ("megatron", f"{MEGATRON} --tensor-model-parallel-size 2", "--devices"),
        ("megatron", f"{MEGATRON} --lr fast", "--lr"),
        (
            "deepspeed",
            {"optimizer": {"type": "Lamb"}, "scheduler": {"type": "OneCycle"}},
            "Lamb OneCycle",
        ),
        ("deepspeed", "{,}", "ds.json"),
        ("deepspeed", {"optimizer": {"params": {"lr": 0.1}}}, "optimizer.type missing"),
        (
            "torchtitan",
            '[model]\nconverters = ["float8"]\nflavor = "8B_flex"',
            "model.converters 8B_flex",
        ),
        ("torchtitan", "[model\n", "job.toml:1:"),
        ("torchtitan", "[modèle]\n", "job.toml:1:5"),
        ("nanogpt", "dataset = 'mine'", "data/mine model.vocab_size"),
        ("nanogpt", "init_from = 'resume'", "init_from resume"),
        ("nanogpt", "learning_rate = 3e-5", "--min_lr default"),
    ],
)
def test_refusals_name_their_cause(imported, tool, source, names):
    imported(tool, source, status=2)
    errors = imported.report[imported.report.index("error: ") :]
    for name in names.split():
        assert name in errors


@pytest.mark.parametrize(
    ("tool", "source", "likely"),
    [
        ("nanogpt", "learning_rte = 1", "learning_rate"),
        ("megatron", f"{MEGATRON} --wieght-decay 0", "--weight-decay"),
        ("torchtitan", "[training]\nseqlen = 4", "training.seq_len"),
    ],
)
def test_a_misspelling_is_refused(imported, tool, source, likely):
    imported(tool, source, status=2)
    assert f"did you mean '{likely}'" in imported.report


@pytest.mark.parametrize("tool", ["nanogpt", "torchtitan"])
def test_an_empty_file_is_refused(imported, tool):
    imported(tool, "\n", status=2)
    assert "is empty" in imported.report


def nested(settings):
    tree = {}
    for name, value in settings.items():
        *sections, last = name.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
        node[last] = value
    return tree


# Every setting of each trainer that takes a number, with a value that is not its default.
LATENT = (
    "--multi-latent-attention --qk-layernorm --num-experts 8 --moe-ffn-hidden-size 16 "
    "--moe-router-score-function sigmoid"
)
SLIDING, FULL = "sliding_attention", "full_attention"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--window-size 4,0", {"model_type": "mistral", "sliding_window": 5}),
        ("--window-size 4,0 --window-attn-skip-freq 2", {"layer_types": [SLIDING, FULL]}),
        (
            "--qk-layernorm --window-size 4,0 --window-attn-skip-freq [0,1]",
            {"model_type": "qwen3", "use_sliding_window": True, "layer_types": [FULL, SLIDING]},
        ),
        ("--add-qkv-bias --window-size 4,0", {"layer_types": [SLIDING, SLIDING]}),
        ("--no-rope-freq 2", {"model_type": "smollm3", "no_rope_layers": [1, 0]}),
        (
            "--rotary-percent 0.5 --rotary-seq-len-interpolation-factor 4",
            {"partial_rotary_factor": 0.5, "rope_scaling": {"rope_type": "linear", "factor": 4}},
        ),
        (
            "--qk-layernorm --num-experts 4 --moe-ffn-hidden-size 16 --moe-layer-freq 2",
            {"model_type": "qwen3_moe", "mlp_only_layers": [1], "moe_intermediate_size": 16},
        ),
        (
            f"{LATENT} --moe-layer-freq ([0]*1+[1]) --moe-shared-expert-intermediate-size 32",
            {"first_k_dense_replace": 1, "n_shared_experts": 2, "q_lora_rank": None},
        ),
        (
            f"{LATENT} --moe-router-topk 4 --moe-router-num-groups 4 --moe-router-group-topk 2 "
            "--moe-router-enable-expert-bias --rotary-scaling-factor 40 --mscale-all-dim 1",
            {"n_group": 4, "topk_group": 2, "router_bias_update_rate": 1e-3},
        ),
    ],
)
def test_megatrons_flags_choose_a_family(gptc, imported, flags, expected):
    model = imported("megatron", f"{MEGATRON} {LLAMA} --vocab-size 64 {flags}")["model"]
    assert {key: model[key] for key in expected} == expected
    gptc("compile", imported.file, {}, "--emit=mlir", "-o", "-")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--window-size 4,4", "such as 4095,0"),
        ("--no-rope-freq [0]*3", "a list of 0 and 1 for the 2 layers"),
        ("--qk-layernorm --no-rope-freq 2", "--no-rope-freq would change"),
        (f"{LATENT} --window-size 4,0", "--window-size would change"),
        (f"{LATENT} --moe-layer-freq [1,0]", "dense layers first"),
        (f"{LATENT} --moe-router-num-groups 4 --moe-router-group-topk 2", "by its best 1"),
        ("--num-experts 4 --moe-router-score-function sigmoid", "takes a softmax"),
    ],
)
def test_megatrons_flags_that_no_family_combines(imported, flags, words):
    imported("megatron", f"{MEGATRON} {LLAMA} {flags}", status=2)
    assert words in imported.report


def test_megatron_finds_the_twin_of_a_sentencepiece_model(imported, tmp_path):
    marks = {"type": "Metaspace", "replacement": "▁"}
    model = {"vocab": {"▁": 0, "a": 1, "▁a": 2}, "merges": ["▁ a"]}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"pre_tokenizer": marks, "model": model}))
    (tmp_path / "tokenizer.model").touch()
    flags = "--tokenizer-type Llama2Tokenizer --tokenizer-model tokenizer.model"
    config = imported("megatron", f"{MEGATRON} {flags}")
    assert config["model"]["vocab_size"] == 3
    assert config["data"]["tokenizer"] == str(tmp_path / "tokenizer.json")


# The counts are those of the published models.
@pytest.mark.parametrize(
    ("name", "flavor", "parameters"),
    [
        ("qwen3", "0.6B", 596_049_920),
        ("qwen3", "30B-A3B", 30_532_122_624),
        ("deepseek_v3", "671B", 671_026_404_352),
    ],
)
def test_torchtitans_flavors_are_the_published_models(gptc, imported, name, flavor, parameters):
    file = f'[model]\nname = "{name}"\nflavor = "{flavor}"\n[training]\nseq_len = 8192'
    balanced = ["--set=model.router_aux_loss_coef=0.001"] * ("A3B" in flavor)
    if balanced:
        imported("torchtitan", file, status=2)
    imported("torchtitan", file, *balanced)
    gptc("compile", imported.file, {}, "--emit=mlir", "-o", "-")
    if EVERYTHING:  # These plans take long.
        settings = {"memory.budget": "1000TiB", "memory.recompute": "none"}
        assert gptc.plan(imported.file, settings)["parameters"] == parameters


NUMBERS = {
    "nanogpt": "n_layer=3 n_head=6 n_embd=96 dropout=0.2 batch_size=4 block_size=32 "
    "beta1=0.2 beta2=0.3 warmup_iters=3 lr_decay_iters=9 "
    "gradient_accumulation_steps=2 learning_rate=0.01 min_lr=0.001 "
    "max_iters=7 weight_decay=0.3 grad_clip=3 eval_interval=3 eval_iters=8 log_interval=3",
    "megatron": "num-layers=3 hidden-size=96 num-attention-heads=2 seq-length=8 micro-batch-size=2 "
    "max-position-embeddings=32 global-batch-size=8 train-iters=9 lr=0.01 min-lr=0.001 seed=3 "
    "lr-decay-iters=7 lr-warmup-iters=2 lr-warmup-init=0.001 lr-wsd-decay-iters=2 adam-beta1=0.2 "
    "adam-beta2=0.3 adam-eps=0.1 weight-decay=0.3 clip-grad=3 hidden-dropout=0.2 ffn-hidden-size=8 "
    "attention-dropout=0.2 norm-epsilon=0.1 init-method-std=0.1 rotary-base=9 num-query-groups=1 "
    "num-experts=4 moe-router-topk=1 moe-aux-loss-coeff=0.1 moe-z-loss-coeff=0.1 vocab-size=99 "
    "initial-loss-scale=4 loss-scale-window=4 hysteresis=4 min-loss-scale=2 log-interval=3 "
    "eval-interval=3 eval-iters=3 save-interval=3 exit-duration-in-mins=3 zero-stage=1",
    "torchtitan": "optimizer.lr=0.01 optimizer.beta1=0.2 optimizer.beta2=0.3 optimizer.eps=0.1 "
    "optimizer.weight_decay=0.3 lr_scheduler.warmup_steps=2 lr_scheduler.total_steps=40 "
    "lr_scheduler.decay_ratio=0.2 lr_scheduler.min_lr_factor=0.2 training.local_batch_size=2 "
    "training.global_batch_size=8 training.seq_len=8 training.max_norm=3 training.steps=9 "
    "metrics.log_freq=3 checkpoint.interval=3 validation.freq=3 validation.steps=3 debug.seed=3",
    "deepspeed": "train_micro_batch_size_per_gpu=2 gradient_accumulation_steps=2 steps_per_print=3 "
    "gradient_clipping=3 zero_optimization.stage=1 zero_optimization.reduce_bucket_size=9 "
    "fp16.loss_scale_window=4 optimizer.params.lr=0.01 optimizer.params.eps=0.1 "
    "optimizer.params.weight_decay=0.3 scheduler.params.warmup_num_steps=3 "
    "scheduler.params.warmup_min_lr=0.001 scheduler.params.total_num_steps=9",
}


@pytest.mark.parametrize("tool", NUMBERS)
def test_each_setting_changes_the_result_or_is_listed(imported, tool):
    def translate(settings):
        if tool == "megatron":
            return imported(tool, " ".join(as_flags(settings)))
        if tool == "deepspeed":
            kinds = {"optimizer.type": "AdamW", "scheduler.type": "WarmupDecayLR"}
            kinds |= {"scheduler.params.warmup_max_lr": 0.02}
            return imported(tool, nested(settings | kinds), *MODEL)
        return imported(tool, "# Defaults.", *as_flags(settings))

    settings = {pair.split("=")[0]: float(pair.split("=")[1]) for pair in NUMBERS[tool].split()}
    first, report = translate(settings), imported.report
    for name, value in settings.items():
        assert translate(settings | {name: 2 * value}) != first or name in report, name
