"""A checkpoint resumes under any other layout or target."""

import pytest

from driver import EMULATED, FIXTURES, Run, parity_config
from parity.compare import mismatches
from test_parallel import COMMON, FAMILIES, LAYOUTS, train


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("case", "legs"),
    [
        ("gpt2-biases", ["", "tensor2-zero3", "3-zero1", "tensor2", "4-zero2"]),
        pytest.param(
            "llama-grouped",
            ["3-zero3", "tensor2-zero3", "emulated 2-zero0", "", "tensor2"],
            marks=pytest.mark.cuda,
        ),
    ],
)
def test_each_leg_of_a_run_has_another_layout(gptc, case, legs):
    run = Run(gptc.new_folder())
    settings = FAMILIES[case] | COMMON | {"data.validation": FIXTURES / case / "tokens.bin"}
    settings["debug.gradients"] = run.folder / "gradients.safetensors"
    for number, leg in enumerate(legs):
        layout = LAYOUTS.get(leg.removeprefix("emulated "), {})
        target = {"target.kind": EMULATED if leg.startswith("emulated") else "cpu"}
        length = {"train.steps": 2 * number + 2}
        done = gptc(
            "train", parity_config(case), settings | layout | target | length, "--out", run.folder
        )
        assert (f"resuming at step {2 * number}," in done.stdout) == (number > 0)
    assert mismatches(run.result, train(gptc, case, {}).result) == []
