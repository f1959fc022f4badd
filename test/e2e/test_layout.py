"""The check of the source tree's rules finds each kind of planted fault."""

import shutil
import sys

import pytest

from driver import ROOT, execute


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("support/base/New.h", '#include "support/system/Files.h"', "support/base may not include"),
        ("runtime/cpu/New.h", '#include "runtime/train/Loop.h"', "runtime/cpu may not include"),
        ("include/gptc/Dialect/New.h", '#include "gptc/Planner/Plan.h"', "lib/Dialect may not"),
        ("lib/Frontend/New.cpp", '#include "support/config/Config.h"', "lib/Frontend may not"),
        ("support/New.h", "", "its folder is not in the table"),
        ("lib/Driver/New.h", "namespace gptc {\nclass Launcher {\n};", "Launcher is also defined"),
        ("runtime/app/New.cpp", 'findKey("train.seed");', '"train.seed" is a string'),
    ],
)
def test_a_planted_fault_is_found(tmp_path, file, text, complaint):
    for folder in ("include", "lib", "runtime", "support", "tools"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / file).write_text(text)
    output = execute(sys.executable, ROOT / "tools/check_layout.py", tmp_path, status=1).stdout
    (line,) = output.splitlines()
    assert complaint in line
