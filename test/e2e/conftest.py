"""The --all option, the markers' meaning, and the fixtures that many tests use."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("driver")

from driver import GPTC, HERE, QUICK_CXX, TEXT, Gptc, execute  # noqa: E402
from folders import make_folder  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="add the slow and the PyTorch tests")


def clang_of_the_build():
    cache = GPTC.parents[1] / "CMakeCache.txt"
    text = cache.read_text() if cache.exists() else ""
    found = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*clang.*)$", text, re.MULTILINE)
    return found and found[1]


def pytest_configure(config):
    # The workers inherit the environment, so each distinct program is compiled once.
    if "GPTC_CACHE" not in os.environ:
        cache = os.environ["GPTC_CACHE"] = tempfile.mkdtemp(prefix="gptc-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(cache))
    if "GPTC_CXX" not in os.environ and (clang := clang_of_the_build()):
        headers = tempfile.mkdtemp(prefix="gptc-test-headers-")
        config.add_cleanup(lambda: shutil.rmtree(headers))
        os.environ.update(GPTC_CXX=str(QUICK_CXX), QUICK_CXX=clang, QUICK_CXX_HEADERS=headers)


def pytest_collection_modifyitems(items):
    seen = set()
    for item in items:
        if item.get_closest_marker("slow_after_first"):
            if item.function in seen:
                item.add_marker("slow")
            seen.add(item.function)


def pytest_runtest_setup(item):
    everything = item.config.getoption("--all")
    marks = {mark.name for mark in item.iter_markers()}
    if marks & {"slow", "pytorch"} and not everything:
        pytest.skip("runs with scripts/test --all")
    if "pytorch" in marks and "GPTC_TORCH_PYTHON" not in os.environ:
        pytest.fail("set GPTC_TORCH_PYTHON to a Python with PyTorch and transformers")
    if "peft" in marks and "GPTC_PEFT" not in os.environ:
        pytest.fail("set GPTC_PEFT to a folder into which pip has put PEFT and bitsandbytes")
    if "trl" in marks and "GPTC_TRL_PYTHON" not in os.environ:
        pytest.fail("set GPTC_TRL_PYTHON to a Python with TRL")
    if "transformers4" in marks and "GPTC_TRANSFORMERS4" not in os.environ:
        pytest.fail("set GPTC_TRANSFORMERS4 to a folder into which pip has put transformers 4.57")
    if "cuda" in marks and not (GPTC.parents[1] / "lib/libgptc-emulator.a").exists():
        (pytest.fail if everything else pytest.skip)("gptc was built without a CUDA toolkit")


@pytest.fixture
def gptc(tmp_path):
    return Gptc(tmp_path)


@pytest.fixture(scope="session")
def with_gpu(tmp_path_factory):
    """The environment of a machine whose driver reports a GPU."""
    folder = tmp_path_factory.mktemp("driver")
    execute("g++", "-shared", "-fPIC", HERE / "FakeDriver.cpp", "-o", folder / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def text_config(tmp_path):
    """A copy of configs/text.json, beside the text that it names."""
    (tmp_path / "input.txt").write_text(TEXT, encoding="utf-8")
    return Path(shutil.copy(HERE / "configs/text.json", tmp_path))


@pytest.fixture
def pretrained(tmp_path):
    """A model's folder with a tokenizer. Beside it are train.json and words.txt."""
    return make_folder(tmp_path / "model")
