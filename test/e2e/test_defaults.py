"""No default trains something that the user did not mean."""

import json
import re
import shlex

import pytest

from driver import EMULATED, GPTC, Run, execute, layout, parity_config, read_tokens, write_tokens
from folders import END, TOKENIZER, WORDS, make_folder, read_json, update_json, update_tensors

EXPERTS = {
    "model.num_local_experts": 4,
    "model.router_aux_loss_coef": 1,
    "train.micro_batch": "auto",
}
MEGATRON = shlex.split(
    "--num-layers 2 --hidden-size 64 --num-attention-heads 4 --seq-length 16 --vocab-size 99 "
    "--max-position-embeddings 16 --micro-batch-size 2 --train-iters 5 --lr 1e-3"
)


def imported(*words, status=0):
    done = execute(GPTC, "import", *words, status=status)
    return done.stderr if status else json.loads(done.stdout)


def test_experts_train_alike_on_one_device_and_two(gptc, text_config):
    one, two = (gptc.train(text_config, EXPERTS | layout(count)) for count in (1, 2))
    assert two.column("loss") == pytest.approx(one.column("loss"), abs=1e-4)
    scoped = EXPERTS | {"model.router_aux_loss_scope": "micro_batch"}
    assert "state 'train.micro_batch'" in gptc.train(text_config, scoped, status=2).output


@pytest.mark.parametrize("more", [[], ["--pipeline-model-parallel-size", 2, "--devices", 2]])
def test_an_import_states_the_scope_and_the_micro_batch(more):
    experts = ["--num-experts", 4, "--moe-aux-loss-coeff", 0.01, "--global-batch-size", 8]
    config = imported("megatron", *MEGATRON, *experts, *more)
    assert config["model"]["router_aux_loss_scope"] == "micro_batch"
    assert config["train"]["micro_batch"] == 2


def test_weights_without_a_tokenizer_need_one_named(gptc, tmp_path):
    make_folder(tmp_path / "model", tokenizer=False)
    assert "set 'data.tokenizer'" in gptc.train(tmp_path / "train.json", status=2).output
    gptc.train(tmp_path / "train.json", {"data.tokenizer": TOKENIZER})


def test_tokens_of_another_tokenizer_are_refused(gptc, pretrained, tmp_path):
    other = read_json(TOKENIZER)
    ids = other["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (tmp_path / "other.json").write_text(json.dumps(other))
    for name, tokenizer in (("own.bin", pretrained), ("other.bin", tmp_path / "other.json")):
        execute(
            GPTC,
            "tokenize",
            tmp_path / "words.txt",
            "--tokenizer",
            tokenizer,
            "-o",
            tmp_path / name,
        )

    def train(status, **settings):
        return gptc.train(tmp_path / "train.json", settings, status=status).output

    train(0, **{"data.train": tmp_path / "own.bin"})
    assert "other meanings" in train(2, **{"data.train": tmp_path / "other.bin"})
    refusal = execute(GPTC, "eval", pretrained, "--data", tmp_path / "other.bin", status=2)
    assert "other meanings" in refusal.stderr
    (pretrained / "tokenizer.json").unlink()
    assert "other meanings" in train(2, **{"data.train": tmp_path / "o*.bin"})


def test_a_run_on_token_files_remembers_their_tokenizer(gptc, text_config, tmp_path):
    text = text_config.with_name("input.txt")
    for name, tokenizer in (("own.bin", "byte"), ("other.bin", TOKENIZER)):
        execute(GPTC, "tokenize", text, "--tokenizer", tokenizer, "-o", tmp_path / name)
    run = gptc.train(text_config, {"data.train": tmp_path / "own.bin", "model.vocab_size": 256})
    further = {"model.from": run.folder, "optimizer.lr": 1e-3, "train.steps": 0}
    gptc.train(text_config, further | {"data.train": tmp_path / "own.bin"})
    refusals = [
        gptc.train(text_config, further | {"data.train": tmp_path / "other.bin"}, status=2).output,
        execute(GPTC, "eval", run.folder, "--data", tmp_path / "other.bin", status=2).stderr,
    ]
    export = [GPTC, "export", run.folder, "-o", tmp_path / "out", "--tokenizer"]
    refusals.append(execute(*export, TOKENIZER, status=2).stderr)
    assert all("other meanings" in each for each in refusals), refusals
    execute(*export, "byte")


def test_uint16_ids_cannot_be_a_large_vocabularys(gptc, pretrained, tmp_path):
    (pretrained / "tokenizer.json").unlink()
    settings = {
        "data.train": write_tokens(tmp_path / "a.bin", [1, 2] * 99),
        "model.vocab_size": 70000,
    }
    assert "holds uint16 ids" in gptc.train(tmp_path / "train.json", settings, status=2).output


def test_parameters_that_the_weights_lack_must_be_named(gptc, pretrained, tmp_path):
    config = tmp_path / "train.json"
    settings = {"model.graph": gptc.compile(config, emit="mlir")}
    update_tensors(
        pretrained, lambda each: [each.pop(name) for name in list(each) if "mlp" in name]
    )
    assert "'model.new_parameters'" in gptc.train(config, settings, status=2).output
    some = settings | {"model.new_parameters": "layers.0.*"}
    assert "layers.1.mlp" in gptc.train(config, some, status=2).output
    run = gptc.train(config, settings | {"model.new_parameters": ["layers.*.mlp.*"]})
    further = gptc.train(config, {"model.from": run.folder, "train.steps": 0})
    assert "new_parameters" not in read_json(further.folder / "run.json")["model"]


def mask_targets(graph, made):
    """Has the graph's loss take `%own`, which the lines `made` compute."""
    text = graph.read_text()
    masked = re.sub(r"( *%loss = gpt.cross_entropy %logits, )%targets", rf"{made}\n\1%own", text)
    assert masked != text
    graph.write_text(masked)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param(
            layout(4, tensor=2, zero=3) | {"train.micro_batch": 1}, marks=pytest.mark.slow
        ),
        pytest.param(
            {"target.kind": EMULATED, "train.precision": "fp32"},
            marks=[pytest.mark.slow, pytest.mark.cuda],
        ),
    ],
)
def test_a_graphs_loss_is_the_mean_over_the_targets_that_it_counts(
    gptc, text_config, tmp_path, settings
):
    """It drops the targets with id 3, which `data.ignore_token` also can."""
    graph = gptc.compile(text_config, emit="mlir")
    mask_targets(
        graph,
        """%ids = gpt.convert %targets : (!ids) -> tensor<?x16xf32>
        %three = gpt.constant 3.0 : tensor<f32>
        %none = gpt.constant -1.0 : tensor<f32>
        %kept = gpt.where eq %ids, %three, %none, %ids
            : (tensor<?x16xf32>, tensor<f32>, tensor<f32>, tensor<?x16xf32>) -> tensor<?x16xf32>
        %own = gpt.convert %kept : (tensor<?x16xf32>) -> !ids""",
    )
    wanted = gptc.train(text_config, {"data.ignore_token": 3})
    run = gptc.train(text_config, settings | {"model.graph": graph})
    assert run.column("targets") == wanted.column("targets") != [64] * 20
    for field in ("loss", "grad_norm"):
        assert run.column(field) == pytest.approx(wanted.column(field), rel=1e-4)
    assert run.validation_losses == pytest.approx(wanted.validation_losses, abs=1e-4)


def test_targets_that_cannot_be_counted_ahead_are_refused(gptc, text_config):
    graph = gptc.compile(text_config, emit="mlir")
    mask_targets(
        graph,
        """%ids = gpt.convert %targets : (!ids) -> tensor<?x16xf32>
        %some = gpt.dropout %ids {rate = 0.5} : (tensor<?x16xf32>) -> tensor<?x16xf32>
        %own = gpt.convert %some : (tensor<?x16xf32>) -> !ids""",
    )
    assert (
        "counts them before" in gptc("plan", text_config, {"model.graph": graph}, status=2).stderr
    )


@pytest.mark.parametrize(
    ("longer", "options"),
    [
        ({"train.steps": 40}, []),
        ({"train.steps": 40, "optimizer.lr": 0.02}, ["--allow-change", "optimizer.lr"]),
        ({"train.steps": None, "train.tokens": 40 * 64}, []),
    ],
)
def test_the_decay_follows_the_length(gptc, text_config, longer, options):
    run, floor = Run(gptc.new_folder()), {"optimizer.min_lr": 0}
    gptc("train", text_config, floor | {"train.steps": 5}, "--out", run.folder)
    gptc("train", text_config, floor | longer, "--out", run.folder, *options)
    assert run.column("lr")[5:] == gptc.train(text_config, floor | longer).column("lr")[5:]


def test_an_imported_decay_follows_the_length_too():
    assert "decay_steps" not in imported("megatron", *MEGATRON)["optimizer"]
    assert imported("megatron", *MEGATRON, "--lr-decay-iters", 5)["optimizer"]["decay_steps"] == 5


def test_first_and_end_tokens_appear_once(pretrained, tmp_path):
    template = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<s>": {"ids": [48]}},
    }
    update_json(pretrained / "tokenizer.json", post_processor=template)
    update_json(pretrained / "tokenizer_config.json", bos_token="<s>")
    documents = ["the", "<s>the", f"the{END}", f"<s>the{END}"]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": x}) + "\n" for x in documents))
    execute(
        GPTC, "tokenize", tmp_path / "a.jsonl", "--tokenizer", pretrained, "-o", tmp_path / "a.bin"
    )
    ids = read_tokens(tmp_path / "a.bin")
    assert ids == [48, *ids[1 : ids.index(0)], 0] * 4


@pytest.mark.parametrize(
    ("name", "text", "field", "words"),
    [
        ("a.csv", "id,body\n" + "1,abc\n" * 200, None, "a.csv:2: expected the field 'text'"),
        ("a.TSV", "id\tbody\n" + "1\tabc\t\n" * 200, "body", "a.TSV:2: this row has 3 cells"),
        ("a.txt", "abc " * 200, "body", "has no fields"),
        (
            "a.txt",
            "version https://git-lfs.github.com/spec/v1\n" + "oid 0\n" * 99,
            None,
            "git lfs pull",
        ),
        (
            "a.bin",
            "version https://git-lfs.github.com/spec/v1\n" + "oid 0\n" * 99,
            None,
            "git lfs pull",
        ),
        ("a.jsonl", '{"prompt": "a", "completion": "b"}\n' * 99, None, "holds conversations"),
    ],
    ids=range(6),
)
def test_data_that_is_not_what_it_would_be_read_as(
    gptc, text_config, tmp_path, name, text, field, words
):
    (tmp_path / name).write_text(text)
    run = gptc.train(text_config, {"data.train": tmp_path / name, "data.field": field}, status=2)
    assert words in run.output
    assert ("data.field" in run.output) == ("field" in words)


def test_a_misspelt_flag_is_refused_unless_it_is_passed_over():
    flags = [*MEGATRON, "--global-batch-sise", 512]
    refusal = imported("megatron", *flags, status=2)
    assert "did you mean '--global-batch-size'" in refusal
    advice = re.search(r"add (--ignore [\w-]+)", refusal)[1].split()
    assert imported("megatron", *advice, "--", *flags) == imported("megatron", *MEGATRON)


def test_a_forks_own_settings_are_refused(tmp_path):
    recipe = tmp_path / "recipe.py"
    recipe.write_text("_comment = 'a'\nwandb_entity = 'b'\nwidth = 96\nn_embd = 2 * width\n")
    assert imported("nanogpt", recipe)["model"]["hidden_size"] == 192
    recipe.write_text("optimizer = 'muon'\nwandb_run_name = optimizer + '-run'\n")
    assert "optimizer (line 1) is unknown" in imported("nanogpt", recipe, status=2)
    imported("nanogpt", recipe, "--ignore", "optimizer")


def test_a_plan_without_its_model_needs_every_size(gptc):
    settings = {"model.from": "absent", "model.model_type": "llama", "model.hidden_size": 576}
    refusal = gptc("plan", parity_config("llama-tied"), settings, status=2).stderr
    assert "does not exist" in refusal
    sizes = {"vocab_size": 49152, "num_hidden_layers": 30, "num_attention_heads": 9}
    sizes |= {"intermediate_size": 1536, "num_key_value_heads": 3, "tie_word_embeddings": True}
    assert set(re.findall(r"'model\.(\w+)'", refusal)) == {"from", *sizes}
    settings |= {f"model.{key}": value for key, value in sizes.items()}
    assert gptc.plan(parity_config("llama-tied"), settings)["parameters"] == 134_515_008


def test_a_long_prompt_is_seen_whole(gptc, pretrained, tmp_path):
    run = gptc.train(tmp_path / "train.json")
    options = [
        GPTC,
        "sample",
        run.folder,
        "--prompt",
        WORDS * 2,
        "--tokens",
        2,
        "--set",
        "target.kind=cpu",
    ]
    assert "sees only" not in execute(*options).stderr
    assert "sees only the last 16" in execute(*options, "--set", "train.seq_len=16").stderr
