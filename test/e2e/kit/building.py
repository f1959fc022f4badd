"""Builds the programs that some checks need, for this machine's GPU or for the emulator."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable

from runner import FAILED, KIT, OK, TORCH_PYTHON, CommandError, Outcome, Runner

FRONT_END = KIT / "third_party/cudnn-frontend"
NO_FRONT_END = (
    "THIS KIT WAS MADE WITHOUT CUDNN, so it neither checks nor times the fastest attention."
    " Install nvidia-cudnn-frontend and cuDNN, build gptc again, and make a new kit."
)


def _wheels_of_pytorch(runner: Runner) -> dict[str, str]:
    """CMake asks the python3 on PATH for its wheels, and PyTorch may live in another."""
    script = "import os, sys; print(':'.join(x for x in sys.path if os.path.isdir(x + '/nvidia')))"
    try:
        folders = runner.run("wheels", [TORCH_PYTHON, "-c", script]).strip()
    except CommandError:
        return {}
    return {"PYTHONPATH": ":".join(filter(None, (folders, os.environ.get("PYTHONPATH"))))}


def build(runner: Runner, log: str, programs: Iterable[str]) -> Outcome:
    targets = sorted(set(programs))
    # Only several GPUs need NCCL, so its absence must not stop the rest.
    parallel = any((KIT / f"programs/parallel/{name}.cu").exists() for name in targets)
    globs = "programs/*.cu" + ";programs/parallel/*.cu" * parallel
    ninja, cudnn = shutil.which("ninja"), runner.build / "runtime/cuda/cudnn"

    def attempt(log: str, with_cudnn: bool) -> None:
        options = ["-G", "Ninja" if ninja else "Unix Makefiles", f"-DGPTC_PROGRAMS={globs}"]
        options += [f"-DGPTC_EMULATED={runner.emulated}", f"-DGPTC_WITH_CUDNN={with_cudnn}"]
        command = ["cmake", "-S", str(KIT), "-B", str(runner.build), *options]
        runner.run("configure", command, environment=_wheels_of_pytorch(runner))
        command = ["cmake", "--build", str(runner.build), "--target", *targets]
        command += ["--parallel", str(len(os.sched_getaffinity(0))), "--", "-k0" if ninja else "-k"]
        runner.run(log, command)

    try:
        attempt(log, with_cudnn=True)
    except CommandError as error:
        if not cudnn.exists() or (cudnn / "libgptc-cudnn.a").exists():
            raise
        attempt(f"{log}-without-cudnn", with_cudnn=False)  # Every program would lack that library.
        return FAILED, f"built, but only WITHOUT CUDNN: {error}"
    if runner.emulated or cudnn.exists():
        return OK, f"{len(targets)} built" + ", with cuDNN" * cudnn.exists()
    return OK, f"{len(targets)} built, WITHOUT CUDNN: see {runner.results.name}/configure.log"
