"""Any name of a file or folder works, and none is taken for a command or a pattern."""

import shutil

import pytest

from driver import GPTC, Run, execute, layout

NAME = "a$(touch MARK)`touch MARK` \"b\" 'c', [d*] é;-@:\\"


@pytest.fixture
def odd(tmp_path, text_config):
    folder = tmp_path / NAME
    folder.mkdir()
    for file in (text_config, tmp_path / "input.txt"):
        shutil.copy(file, folder)
    yield folder
    assert not list(tmp_path.rglob("MARK"))


@pytest.mark.cuda
@pytest.mark.slow
def test_nvcc_is_shown_no_odd_name(gptc, odd):
    """The output, the working and temporary folders, and gptc's own prefix all have one."""
    execute("cmake", "--install", GPTC.parents[1], "--prefix", odd.parent / "prefix")
    installed = (odd.parent / "prefix").rename(odd / "prefix") / "bin/gptc"
    words = ["compile", "text.json", "--set", "target.device=a100-40gb", "-o", odd / "exe"]
    execute(installed, *words, cwd=odd, env={"TMPDIR": str(odd)})
    assert "Usage" in execute(odd / "exe", "--help").stdout
    shutil.rmtree(odd / "prefix")


@pytest.mark.slow
def test_ranks_start_from_an_odd_folder(gptc, odd):
    env = {"GPTC_CACHE": str(odd / "cache")}
    gptc("train", "text.json", layout(2), "--out", NAME, cwd=odd, env=env)
    assert len(Run(odd / NAME).column("loss")) == 20


def test_a_run_in_an_odd_folder_is_sampled_and_exported(gptc, odd):
    gptc("train", odd / "text.json", {}, "--out", odd / "-run")
    execute(GPTC, "export", "-o", NAME, "--", "-run", cwd=odd)
    execute(GPTC, "eval", odd / NAME, "--data", odd / "*.txt", "--set", "target.kind=cpu")


@pytest.mark.parametrize("name", ["2024", "true", "1e3"])
def test_a_file_may_be_named_as_a_number(gptc, text_config, tmp_path, name):
    (tmp_path / "input.txt").rename(tmp_path / name)
    gptc.train(text_config, {"data.train": name}, cwd=tmp_path)


def test_a_printed_option_is_quoted(gptc, text_config):
    refusal = gptc("train", text_config, {}, "--init-from", "a b$(c)'", status=2).stderr
    words = execute("bash", "-c", "printf '%s\\n' " + refusal.partition("write ")[2]).stdout
    assert words.splitlines() == ["--set", "model.from=a b$(c)'"]
