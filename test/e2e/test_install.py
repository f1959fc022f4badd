"""The archive works anywhere, without the checkout; `doctor`, `--help` and the schema."""

import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest

from driver import FIXTURES, GPTC, NO_GPU, REAL_CXX, ROOT, Run, execute, expected
from parity.compare import GRADIENTS_FILE, mismatches


def hiding(*folders):
    """A prefix for a command that finds these folders empty."""
    script = "".join(f"mount -t tmpfs none '{folder}' && " for folder in folders) + 'exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]


@pytest.mark.slow
def test_the_archive_trains_without_the_checkout_or_llvm(tmp_path):
    build = GPTC.parents[1]
    execute(
        "cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path / "packed", cwd=tmp_path
    )
    (archive,) = (tmp_path / "packed").glob("*.tar.gz")
    execute("tar", "-xf", archive, "-C", tmp_path)
    prefix = shutil.move(next(tmp_path.glob("gptc-*")), tmp_path / "any where")
    (tmp_path / "gptc").symlink_to(prefix / "bin/gptc")
    libraries = execute("ldd", prefix / "bin/gptc").stdout
    assert re.search(r"libLLVM\S* => .*/any where/", libraries)

    case = shutil.copytree(FIXTURES / "llama-grouped", tmp_path / "case")
    gptc = [*hiding(build, ROOT), tmp_path / "gptc"]
    options = [case / "train.json", "--set", "target.kind=cpu"]
    gradients = f"debug.gradients=run/{GRADIENTS_FILE}"
    # Another machine has another compiler.
    env = {"GPTC_CXX": "g++"}
    execute(*gptc, "train", *options, "--set", gradients, "--out", "run", cwd=tmp_path, env=env)
    assert mismatches(Run(tmp_path / "run").result, expected("llama-grouped")) == []

    execute(*gptc, "compile", *options, "--emit", "source", "-o", "installed", cwd=tmp_path)
    execute(GPTC, "compile", *options, "--emit", "source", "-o", "built", cwd=tmp_path)
    execute("diff", "--recursive", tmp_path / "installed", tmp_path / "built")


def test_the_build_records_libraries_that_exist():
    header = (GPTC.parents[1] / "include/gptc/Toolchain/BuildPaths.h").read_text()
    libraries = re.findall(r'/[^";]*/lib[^/";]*\.(?:a|so[.\d]*)(?=[";])', header)
    assert libraries
    assert [each for each in libraries if not Path(each).is_file()] == []


def test_a_command_without_its_runtime_says_so(text_config, tmp_path):
    copy = shutil.copy(GPTC, tmp_path / "gptc")
    done = execute(copy, "train", text_config, "--out", tmp_path / "run", status=2, env=NO_GPU)
    assert "parted from its runtime" in done.stderr


def rows_of_doctor(status, **env):
    output = execute(GPTC, "doctor", status=status, env=NO_GPU | REAL_CXX | env).stdout
    return dict(re.findall(r"^(cpu.*?|cuda.*?) {2,}(.*)$", output, re.MULTILINE))


@pytest.mark.slow
@pytest.mark.cuda
def test_doctor():
    trains, builds = "builds and trains", "builds, but cannot run here: no GPU was found"
    assert rows_of_doctor(0) == {
        **dict.fromkeys(("cpu", "cpu, 2 ranks", "cuda-emulated"), trains),
        **dict.fromkeys(("cuda", "cuda, 2 ranks"), builds),
    }


def test_doctor_says_what_to_install():
    rows = rows_of_doctor(1, GPTC_CXX="absent", GPTC_NVCC="absent")
    assert "install clang or g++" in rows["cpu"]
    assert "install a CUDA toolkit" in rows["cuda"]


def test_help_gives_every_option():
    assert re.fullmatch(r"gptc \d+\.\d+\.\d+\n", execute(GPTC, "--version").stdout)
    commands = re.search("commands are (.*)", execute(GPTC, "?", status=2).stderr)[1].split(", ")
    assert sorted(re.findall(r"^  (\w+)", execute(GPTC, "--help").stdout, re.MULTILINE)) == sorted(
        commands
    )
    for command in commands:
        text = execute(GPTC, command, "--help").stdout
        assert f"\nUsage: gptc {command} " in text
        for option in set(re.findall(r"^ +(-[\w-]+)", text, re.MULTILINE)) - {"-h"}:
            assert "unknown option" not in execute(GPTC, command, option, status=2).stderr


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(execute(GPTC, "schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_takes_what_gptc_reads_and_writes(gptc, validator, text_config):
    run = gptc.train(text_config, {"$schema": "gptc.schema.json"})
    files = [*ROOT.glob("examples/*.json"), *FIXTURES.glob("*/train.json"), run.folder / "run.json"]
    for file in files:
        validator.validate(json.loads(re.sub(r"(^|\s)// .*", "", file.read_text())))


@pytest.mark.parametrize(
    "wrong",
    [
        {"train": {"stpes": 1}},
        {"train": {"steps": 1.5}},
        {"model": {"n_embd": 0}},
        {"optimizer": {"betas": [0.9, 1]}},
        {"memory": {"budget": "24 gigs"}},
        {"memory": {"offload": ["weights"]}},
    ],
)
def test_the_schema_refuses_what_gptc_does(gptc, validator, text_config, wrong):
    assert not validator.is_valid(wrong)
    gptc("plan", text_config, wrong, status=2)
