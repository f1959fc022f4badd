"""From a hub name to a conversation: downloads, `chat`, stopping, and typed exports."""

import contextlib
import json
import os
import shutil
import signal
import subprocess

import pytest
from safetensors import safe_open
from tokenizers import Tokenizer, models, normalizers

from conversations import SPECIALS, chat, conversation, make_chat_model, write_config, write_records
from driver import GPTC, ROOT, Gptc, Run, evaluate, execute, run_with_pytorch
from folders import HEAD, read_json, update_json, update_tensors
from hub import download

COMMITS = ("1" * 40, "2" * 40)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A run whose answer to "b" depends on the turn before."""
    folder = tmp_path_factory.mktemp("taught")
    make_chat_model(folder / "model")
    records = [conversation("a", "é漢", "b", "yes"), conversation("b", "no")]
    write_records(folder / "chat.jsonl", records)
    train = {"seq_len": 96, "global_batch": 1, "steps": 150}
    return Gptc(folder).train(write_config(folder, train=train, optimizer={"lr": 1e-2}))


def test_chat_remembers_and_stops_at_the_end_of_the_turn(taught):
    assert chat(taught.folder, ["a", "b"]) == ["é漢", "yes"]
    assert chat(taught.folder, ["b"], "--set=target.devices=2", "--set=parallel.tensor=2") == ["no"]
    prompt = "<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n"
    sample = [GPTC, "sample", taught.folder, "--prompt", prompt, "--tokens", 3]
    assert execute(*sample).stdout == prompt + "no\n"
    assert execute(*sample, "--ignore-eos").stdout == prompt + "no<|im_end|>\n"


@pytest.mark.slow
def test_a_sentencepiece_model_from_training_to_export(gptc, tmp_path):
    model = make_chat_model(tmp_path / "model")
    names = [*(f"<0x{byte:02X}>" for byte in range(250)), "▁", "n", "o", "b", "▁n", "▁no"]
    vocabulary = {name: index for index, name in enumerate(names)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("▁", "n"), ("▁n", "o")], byte_fallback=True))
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.save(str(model / "tokenizer.json"))
    (model / "tokenizer.model").write_text("kept")
    # This class would leave out the space after each special token.
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}
    update_json(model / "tokenizer_config.json", **settings, bos_token=None, unk_token=None)
    write_records(tmp_path / "chat.jsonl", [conversation("b", " no é漢 no")])
    train = {"seq_len": 96, "global_batch": 1, "steps": 60}
    run = gptc.train(write_config(tmp_path, train=train, optimizer={"lr": 1e-2}))

    execute(GPTC, "export", run.folder, "-o", tmp_path / "tuned")
    assert (tmp_path / "tuned/tokenizer.model").read_text() == "kept"
    assert chat(tmp_path / "tuned", ["b"]) == ["no é漢 no"]
    prompt = "<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n"
    assert execute(GPTC, "sample", run.folder, "--prompt", prompt).stdout == prompt + " no é漢 no\n"


def test_ctrl_c_at_the_prompt_leaves_cleanly(taught):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A job in a shell's background inherits an ignored SIGINT.
    words = ["env", "--default-signal=INT", GPTC, "chat", taught.folder]
    with subprocess.Popen(words, **pipes, text=True, start_new_session=True) as process:
        print("b", file=process.stdin, flush=True)
        assert process.stdout.readline() == "no\n"
        # A Ctrl-C that comes before the prompt only ends the answer.
        for _ in range(10):
            os.killpg(process.pid, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
                break
        assert process.returncode == 0
        assert process.stderr.read() == ""


def test_sampling_follows_the_generation_config(tmp_path):
    model = make_chat_model(tmp_path / "model", template=None)
    assert "has no chat template" in execute(GPTC, "chat", model, status=2).stderr

    def sample(*options, status=0, **settings):
        (model / "generation_config.json").write_text(json.dumps(settings))
        words = [GPTC, "sample", model, "--prompt=the", "--tokens=20", "--ignore-eos", *options]
        done = execute(*words, status=status)
        return done.stderr if "num_beams" in settings or status else done.stdout

    greedy = sample("--temperature=0")
    assert sample(temperature=5) == greedy
    assert sample(do_sample=True) == sample("--temperature=1", "--top-k=50") != greedy
    assert sample(do_sample=True, top_k=None, top_p=0.7) == sample("--top-p=0.7") != greedy
    assert sample(do_sample=True, min_p=1) == greedy
    assert sample(repetition_penalty=100) != greedy
    assert "without 'num_beams'" in sample(num_beams=4)
    assert "'top_p' must be a number from 0 to 1" in sample(do_sample=True, top_p=2, status=2)


def test_exports_in_shards_and_sixteen_bits(taught, tmp_path):
    data, folder = taught.folder.parent / "chat.jsonl", tmp_path / "tuned"
    execute(GPTC, "export", taught.folder, "-o", folder, "--dtype=fp16", "--max-shard-size=30kB")
    index, weights = read_json(folder / "model.safetensors.index.json"), taught.weights
    assert len(set(index["weight_map"].values())) > 2
    assert index["metadata"]["total_size"] == sum(2 * each.size for each in weights.values())
    for name, tensor in weights.items():
        with safe_open(folder / index["weight_map"][name], "np") as shard:
            assert shard.get_tensor(name).tobytes() == tensor.astype("float16").tobytes()
    assert read_json(folder / "config.json")["dtype"] == "float16"
    expected = evaluate(taught.folder, data)["loss"]
    assert evaluate(folder, data)["loss"] == pytest.approx(expected, rel=0.02)

    execute(GPTC, "export", taught.folder, "-o", folder, "--dtype=bf16", "--force")
    assert [each.name for each in folder.glob("model*")] == ["model.safetensors"]


def test_fp16_refuses_a_weight_that_it_cannot_hold(gptc, tmp_path, pretrained):
    def enlarge(tensors):
        tensors["model.norm.weight"] = tensors["model.norm.weight"].astype("float32") + 7e4
        tensors.pop(HEAD, None)

    update_tensors(pretrained, enlarge)
    run = gptc.train(tmp_path / "train.json", {"train.steps": 0, "debug.gradients": None})
    done = execute(GPTC, "export", run.folder, "-o", tmp_path / "out", "--dtype=fp16", status=2)
    assert "'model.norm.weight' has the value 70" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_run_keeps_the_commit_of_its_hub_name(gptc, tmp_path, pretrained):
    cached = tmp_path / "hub/models--some--model"
    env = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    (cached / "refs").mkdir(parents=True)
    for commit in COMMITS:
        shutil.copytree(pretrained, cached / "snapshots" / commit)
    update_json(cached / "snapshots" / COMMITS[1] / "config.json", rms_norm_eps=0.5)
    (cached / "refs/main").write_text(COMMITS[0])
    config, settings = (
        tmp_path / "train.json",
        {"model.from": "some/model", "debug.gradients": None},
    )
    run = gptc.train(config, settings, env=env)
    model = read_json(run.folder / "run.json")["model"]
    assert (model["hub_name"], model["hub_commit"]) == ("some/model", COMMITS[0])

    def loss(name):
        words = [GPTC, "eval", name, "--data", tmp_path / "words.txt", "--set=train.seq_len=16"]
        return execute(*words, env=env).stdout

    (cached / "refs/main").write_text(COMMITS[1])
    assert loss(pretrained) == loss(f"some/model@{COMMITS[0]}") != loss("some/model")
    gptc("train", config, settings | {"train.steps": 3}, "--out", run.folder, env=env)
    assert read_json(run.folder / "run.json")["model"] == model
    other = gptc("plan", config, {"model.from": "some/other"}, env=env, status=2).stderr
    assert "HF_HUB_OFFLINE" in other
    # A mistyped path under a local folder is not taken for a hub name.
    typo = gptc("plan", config, {"model.from": "hub/typo"}, env=env, cwd=tmp_path, status=2).stderr
    assert "hub/typo, which does not exist" in typo


@pytest.mark.pytorch
def test_the_example_teaches_smollm2_to_write_tickets(tmp_path):
    download("HuggingFaceTB/SmolLM2-135M-Instruct", ["config.json", "model.safetensors"])
    run, tuned = Run(tmp_path / "run"), tmp_path / "tuned"
    quick = ["--set=target.kind=cpu", "--set=eval.every=0", "--set=train.epochs=1"]
    assert "134,515,008" in execute(GPTC, "plan", ROOT / "examples/chat.json", *quick).stdout
    execute(GPTC, "train", ROOT / "examples/chat.json", "--out", run.folder, *quick)
    execute(GPTC, "export", run.folder, "-o", tuned, "--dtype", "bf16")
    shutil.rmtree(run.folder)  # It takes gigabytes.
    # No record has these wordings, items or tables.
    prompts = ["Table 41 needs six donuts.", "Bring two milkshakes to table 35, would you?"]
    answers = chat(tuned, prompts)
    assert answers == ["TABLE 41: 6 x donut", "TABLE 35: 2 x milkshake"]

    llama = os.environ.get("GPTC_LLAMA_CPP")
    convert = ["--gguf", tmp_path / "tuned.gguf"] if llama else []
    env = {"PYTHONPATH": f"{llama}/gguf"} if llama else {}
    theirs = run_with_pytorch("parity.answers", tuned, *prompts, *convert, env=env)
    assert json.loads(theirs) == answers
    if not llama:
        pytest.skip("gptc and transformers agree; llama.cpp needs micromamba, mamba or conda")
    options = ["--jinja", "--single-turn", "--temp", 0, "--threads", 1, "--no-display-prompt"]
    words = [
        f"{llama}/bin/llama-completion",
        "-m",
        tmp_path / "tuned.gguf",
        "-p",
        prompts[0],
        *options,
    ]
    assert execute(*words).stdout.replace("[end of text]", "").strip() == answers[0]
    (tmp_path / "tuned.gguf").unlink()
