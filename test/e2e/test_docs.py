"""The manual's generated pages are current, its links lead somewhere, and its tutorials run."""

import re
import sys

import pytest

from driver import GPTC, ROOT, TEXT, Run, execute

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_references_are_current(tmp_path):
    execute(ROOT / "scripts/references", tmp_path, env={"GPTC": str(GPTC)})
    for name in ("ops.md", "passes.md", "configuration.md"):
        written = (tmp_path / name).read_text(encoding="utf-8")
        assert (ROOT / "docs/reference" / name).read_text(encoding="utf-8") == written, (
            "run scripts/references"
        )


@pytest.mark.slow
@pytest.mark.cuda
def test_estimates_stand_beside_the_published_runs():
    page = (ROOT / "docs/reference/performance.md").read_text(encoding="utf-8").splitlines()
    table = execute(sys.executable, ROOT / "bench/published.py", env={"GPTC": str(GPTC)}).stdout
    rows = table.splitlines()[2:]
    assert rows
    for row in rows:
        reasons = [line.removeprefix(row).strip(" |") for line in page if line.startswith(row)]
        assert reasons, f"scripts/bench published now gives {row}"
        assert bool(reasons[0]) == (float(row.split("|")[5]) > 1.4), row


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links():
    links = [
        (page, (page.parent / file) if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > len(PAGES)
    for page, target, anchor in links:
        assert target.exists(), page
        assert not anchor or anchor in anchors(target), page


def assert_is_excerpt(excerpt, file):
    """Each line must be one of the file's, in the same order. `...` stands for any text."""
    lines = iter(file.read_text(encoding="utf-8").splitlines())
    for wanted in excerpt.splitlines():
        pattern = ".*".join(map(re.escape, wanted.strip().split("...")))
        assert any(re.fullmatch(pattern, line.strip()) for line in lines), f"{file.name}: {wanted}"


def follow(name, folder):
    """Saves each block whose first line names a file, and runs each block of commands.

    A block of `text` is an excerpt of the file that is the last word of the commands before it.
    """
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    (folder / "input.txt").write_text(TEXT, encoding="utf-8")
    output = ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            script = f'PATH="{GPTC.parent}:$PATH"\n{code}'
            done = execute("bash", "-ec", script, cwd=folder, env={"CUDA_VISIBLE_DEVICES": ""})
            output += done.stdout
        elif language == "text":
            assert_is_excerpt(code, folder / script.split()[-1])
        elif language == "diff":
            heading, *lines = code.splitlines(keepends=True)
            old, new = ("".join(x[1:] for x in lines if x[0] in f" {sign}") for sign in "-+")
            file = folder / heading.split()[-1]
            assert file.read_text().count(old) == 1
            file.write_text(file.read_text().replace(old, new))
        else:
            (folder / code.split()[1]).write_text(code)
    return output


@pytest.mark.slow
def test_the_first_model(tmp_path):
    follow("guide/first-model.md", tmp_path)
    assert list(Run(tmp_path / "runs/first").validation_losses)[-1] == 320
    assert Run(tmp_path / "runs/tuned").validation_losses[0] < 0.1
    assert (tmp_path / "my-model/model.safetensors").exists()


def test_your_own_architecture(tmp_path):
    output = follow("guide/custom-models.md", tmp_path)
    run = Run(tmp_path / "runs/mine")
    assert run.column("loss")[-1] < 0.5 * run.column("loss")[0]
    assert "z_loss" in run.records[-2]
    assert "loss fused with the projection" in output


def test_the_walk_through_the_passes(tmp_path):
    follow("internals/walkthrough.md", tmp_path)
    with pytest.raises(AssertionError):
        assert_is_excerpt("gpt.backward ...", tmp_path / "3.mlir")
