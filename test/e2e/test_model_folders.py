"""A model's folder is read as transformers reads it, and an export keeps all else of it.

test_random_folders.py compares the same with transformers itself.
"""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from driver import (
    FIXTURES,
    GPTC,
    evaluate,
    execute,
    expected,
    layout,
    parity_config,
    read_tokens,
    write_tokens,
)
from folders import EMBEDDING, END, HEAD, WORDS, make_folder, read_json, update_json, update_tensors

ROTATED = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 2.0}


@pytest.fixture
def config(pretrained):
    return pretrained.parent / "train.json"


def resolved(gptc, config, settings=None):
    """The model's keys, which a run writes before it needs a step."""
    run = gptc.train(config, {"train.steps": 0, **(settings or {})})
    return read_json(run.folder / "run.json")["model"]


def tokenize(folder, text, *options):
    (folder.parent / "some.txt").write_text(text)
    tokens = folder.parent / "some.bin"
    execute(
        GPTC, "tokenize", folder.parent / "some.txt", "--tokenizer", folder, "-o", tokens, *options
    )
    return read_tokens(tokens)


def list_token(folder, content, id=48):
    listed = {id: {"content": content, "special": True}}
    update_json(folder / "tokenizer_config.json", added_tokens_decoder=listed)


def export(run, folder, *options):
    execute(GPTC, "export", run.folder, "-o", folder, *options)
    return folder


def test_a_trained_head_unties_the_model(gptc, pretrained, config, tmp_path):
    graph = gptc.compile(config, emit="mlir")
    update_tensors(pretrained, lambda each: each.update({HEAD: each[EMBEDDING].copy()}))
    assert resolved(gptc, config)["tie_word_embeddings"] is True

    update_tensors(pretrained, lambda each: each.update({HEAD: 2 * each[EMBEDDING]}))
    weights = gptc.train(config, {"train.steps": 0}).weights
    np.testing.assert_equal(weights[HEAD], 2 * weights[EMBEDDING])
    for settings in ({"model.tie_word_embeddings": True}, {"model.graph": graph}):
        assert "would drop it" in gptc.train(config, settings, status=2).output


def test_tokens_that_only_the_configuration_lists(pretrained):
    the, fox = tokenize(pretrained, "the"), tokenize(pretrained, "fox")
    list_token(pretrained, "<plan>")
    assert tokenize(pretrained, "the<plan>fox") == [*the, 48, *fox]
    update_json(pretrained / "tokenizer_config.json", eos_token="<plan>")
    assert tokenize(pretrained, "the", "--append-eos") == [*the, 48]
    list_token(pretrained, "<plan>", 50)
    refusal = execute(
        GPTC, "tokenize", "-", "--tokenizer", pretrained, "-o", pretrained / "a.bin", status=2
    )
    assert "has the id 50" in refusal.stderr


def test_what_transformers_passes_over_is_passed_over(gptc, pretrained, config):
    wanted = gptc.train(config).column("loss")
    update_json(pretrained / "config.json", release_label="v2", num_experts_per_tok=2, graph="a")
    update_tensors(
        pretrained, lambda each: each.update({"model.rotary_emb.inv_freq": np.ones(4, "f4")})
    )
    update_tensors(pretrained, lambda each: each.update({HEAD: each.pop(EMBEDDING)}))
    (pretrained / "model.safetensors").rename(pretrained / "other.safetensors")
    update_json(pretrained / "config.json", transformers_weights="other.safetensors")
    assert gptc.train(config).column("loss") == wanted


def test_experts_that_were_saved_fused(gptc, tmp_path):
    folder = shutil.copytree(FIXTURES / "mixtral/model", tmp_path / "model")

    def fuse(tensors):
        for layer in ("model.layers.0", "model.layers.1"):
            old = f"{layer}.block_sparse_moe"
            w1, w2, w3 = (
                np.stack(
                    [tensors.pop(f"{old}.experts.{index}.{name}.weight") for index in range(5)]
                )
                for name in ("w1", "w2", "w3")
            )
            tensors[f"{layer}.mlp.gate.weight"] = tensors.pop(f"{old}.gate.weight")
            tensors[f"{layer}.mlp.experts.gate_up_proj"] = np.concatenate([w1, w3], axis=1)
            tensors[f"{layer}.mlp.experts.down_proj"] = w2

    update_tensors(folder, fuse)
    run = gptc.train(parity_config("mixtral"), {"model.from": folder})
    assert run.column("loss") == pytest.approx(expected("mixtral").losses, abs=1e-5)


@pytest.mark.parametrize("devices", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_raising_the_vocabulary_adds_mean_rows(gptc, pretrained, config, tmp_path, devices):
    update_tensors(pretrained, lambda each: each.update({HEAD: each[EMBEDDING] + 1}))
    list_token(pretrained, "<plan>")
    (tmp_path / "words.txt").write_text((WORDS + "<plan>") * 40)
    assert "raise 'model.vocab_size' to 49" in gptc.train(config, status=2).output
    settings = {"model.vocab_size": 49, "train.steps": 0, **layout(devices, min(devices, 2), 3)}
    weights, source = (
        gptc.train(config, settings).weights,
        load_file(pretrained / "model.safetensors"),
    )
    for name in (EMBEDDING, HEAD):
        np.testing.assert_equal(weights[name][:48], source[name])
        np.testing.assert_allclose(weights[name][48], source[name].mean(0, float), atol=1e-6)


def test_a_graph_starts_from_an_unknown_family(gptc, pretrained, config):
    graph, wanted = gptc.compile(config, emit="mlir"), gptc.train(config).column("loss")
    update_json(pretrained / "config.json", model_type="granite", residual_multiplier=0.5)
    assert gptc.train(config, {"model.graph": graph}).column("loss") == wanted
    assert "granite" in gptc.train(config, status=2).output


def test_rope_scaling_overrules_rope_parameters(gptc, pretrained, config):
    keys = read_json(pretrained / "config.json")
    keys.pop("rope_theta", None)
    (pretrained / "config.json").unlink()
    parameters = {"rope_type": "default", "rope_theta": 77.0}
    update_json(
        pretrained / "config.json", **keys, rope_parameters=parameters, rope_scaling=ROTATED
    )
    model = resolved(gptc, config)
    assert (model["rope_theta"], model["rope_scaling"]["factor"]) == (10000, 4)


@pytest.mark.parametrize(
    ("file", "keys", "words"),
    [
        ("adapter_config.json", {"r": 8}, "gptc export"),
        ("config.json", {"configuration_files": ["config.4.0.0.json"]}, "configuration_files"),
        (
            "config.json",
            {
                "model_type": "llama",
                "sliding_window": 4,
            },
            "sliding_window",
        ),
        (
            "config.json",
            {
                "rope_scaling": ROTATED | {"original_max_position_embeddings": 8},
                "original_max_position_embeddings": 4,
            },
            "original_max_position_embeddings",
        ),
        ("tokenizer_config.json", {"fix_mistral_regex": True}, "fix_mistral_regex"),
        ("tokenizer_config.json", {"add_prefix_space": True}, "transformers 4 and 5 differ"),
        ("tokenizer_config.json", {"tokenizer_class": "LlamaTokenizerFast"}, "add_bos_token"),
    ],
)
def test_what_would_change_a_result_is_refused_by_name(gptc, pretrained, config, file, keys, words):
    update_json(pretrained / file, **keys)
    assert words in gptc.train(config, status=2).output


@pytest.mark.parametrize("tensor", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_padding_row_of_random_weights_is_zero(gptc, pretrained, config, tensor):
    update_json(pretrained / "config.json", pad_token_id=40)
    settings = {
        "model.from": pretrained / "config.json",
        "train.steps": 0,
        **layout(tensor, tensor),
    }
    rows = np.abs(gptc.train(config, settings).weights[EMBEDDING]).sum(1)
    assert np.flatnonzero(rows == 0).tolist() == [40]


def test_an_export_keeps_all_else_of_its_source(gptc, pretrained, config, tmp_path):
    update_json(pretrained / "config.json", eos_token_id=7, max_position_embeddings=8, label=[1])
    update_json(pretrained / "generation_config.json", eos_token_id=7, temperature=0.3)
    update_json(pretrained / "tokenizer_config.json", eos_token=END, model_max_length=8)
    kept = ["LICENSE", "README.md", "chat_template.jinja", "additional_chat_templates/tools.jinja"]
    for name in [*kept, ".env", "optimizer.pt", "trainer_state.json", "onnx/config.json"]:
        (pretrained / name).parent.mkdir(exist_ok=True)
        (pretrained / name).write_text(name)
    private = shutil.copy(tmp_path / "words.txt", pretrained)
    first = gptc.train(config, {"data.train": private})
    shutil.rmtree(pretrained)
    run = gptc.train(config, {"model.from": first.folder})

    folder = export(run, tmp_path / "out")
    made = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
    files = [str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file()]
    assert sorted(files) == sorted([*kept, *made, "tokenizer_config.json"])
    assert [(folder / name).read_text() for name in kept] == kept
    keys = read_json(folder / "config.json")
    assert (keys["eos_token_id"], keys["max_position_embeddings"], keys["label"]) == (
        [7, 0],
        16,
        [1],
    )
    assert read_json(folder / "generation_config.json") == {
        "eos_token_id": [7, 0],
        "temperature": 0.3,
    }
    tokenizer = read_json(folder / "tokenizer_config.json")
    assert tokenizer["model_max_length"] == 16
    assert tokenizer["model_input_names"] == ["input_ids", "attention_mask"]


def test_a_sentencepiece_tokenizer_is_copied(gptc, tmp_path):
    folder = make_folder(tmp_path / "model", tokenizer=False)
    settings = {"data.train": write_tokens(tmp_path / "a.bin", [1, 2, 3] * 50)}
    without = gptc.train(tmp_path / "train.json", settings)
    files = {"tokenizer.model": b"\n\x0e\n\x05<unk>", "tokenizer_config.json": b'{"legacy": false}'}
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    for exported in (
        export(gptc.train(tmp_path / "train.json", settings), tmp_path / "own"),
        export(without, tmp_path / "named", "--tokenizer", folder),
    ):
        assert {name: (exported / name).read_bytes() for name in files} == files
        assert evaluate(exported, tmp_path / "a.bin", "--set", "train.seq_len=16")["targets"] == 144
