"""Configures lit for the compiler's tests. CMake's lit.site.cfg.py loads this."""

import os
from pathlib import Path

import lit.formats

build = Path(config.gptc_build)

config.name = "gptc"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.excludes = ["e2e", "tools"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools, os.environ["PATH"]]
)
if (build / "lib/libgptc-emulator.a").exists():
    config.available_features.add("cuda")
