"""The GPU kit builds away from the checkout, and its checks pass and fail as they should."""

import importlib
import re
import shutil
import sys
from pathlib import Path

import pytest

from driver import GPTC, ROOT, execute
from parity.cases import CASES
from parity.compare import TOLERANCES


def test_table_tells_each_directions_attention(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "test/e2e/kit")
    judge = importlib.import_module("checks").judge_attention
    banner = (
        "kernels     1 attention: backward flash tiles on tensor cores; not cuDNN: {}\n"
        "            1 attention: forward by cuDNN 9.19, checked against the generated kernel\n"
    )
    notes = "; forward by cuDNN; backward not by cuDNN: it needs 3 GiB"
    assert judge(banner.format("it needs 3 GiB")) == ("ok", notes)
    assert judge(banner.format("it disagreed with the generated kernel"))[0] == "FAILED"


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.pytorch
def test_gpu_kit_on_the_emulator(gptc, tmp_path):
    execute(ROOT / "scripts/gpu-kit", tmp_path / "written", env={"GPTC": str(GPTC)})
    kit = Path(shutil.move(tmp_path / "written", tmp_path / "moved kit"))
    assert sum(file.stat().st_size for file in kit.rglob("*")) < 50 * 2**20

    def rows(*stages, status):
        # -S hides every installed package, as on the machine that the kit is for.
        check = [sys.executable, "-S", kit / "check.py", "--emulated", "--minutes", 19, *stages]
        table = execute(*check, status=status).stdout.partition("Results on the emulator")[2]
        found = re.findall(r"^(\w+ \S+) +(ok|FAILED|skipped) +(.*)$", table, re.MULTILINE)
        return {name: verdict for name, verdict, _ in found}, table

    verdicts, table = rows(status=0)
    parity = {f"parity {case}-{precision}": "ok" for case in CASES for precision in TOLERANCES}
    assert verdicts.items() > parity.items()
    for name in (
        "build programs",
        "kernels flash",
        "kernels grouped",
        "speed rehearsal",
        "speed rehearsal-agreement",
        "pytorch rehearsal",
    ):
        assert verdicts[name] == "ok"
    assert {name.split()[0] for name in verdicts if verdicts[name] != "ok"} == {"sanitizer"}
    assert "tokens/s" not in table
    assert f"with {gptc.plan(kit / 'workloads/rehearsal.json')['parameters']:,} param" in table

    # These fail only if the kit reads its own copy of the data, and really compares.
    tokens = kit / "fixtures/llama-grouped/tokens.bin"
    tokens.write_bytes(tokens.read_bytes()[2:] + tokens.read_bytes()[:2])
    (kit / "build-emulated/bin/gpt2-biases-fp32").unlink()
    broken = [name for name in parity if "llama-grouped" in name or "gpt2-biases-fp32" in name]
    assert rows("parity", status=1)[0] == parity | dict.fromkeys(broken, "FAILED")
