"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import soundfile
from helpers import PYSPK, ROOT, succeeds, write_files
from test_audio import ENCODERS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# installed.sh runs the first, and CI the second. The third takes over half an hour.
RUN_ELSEWHERE = re.compile(r"^(pip install|tests/run\.sh|bench/run\.sh) ?.*", re.MULTILINE)
# Other tests run every corpus to its report. Here the options are checked.
FIRST_STAGE = '#!/bin/sh\nexec "$RECIPE/run.sh" "$@" --corpus-dir recordings --stop-stage 0\n'


def blocks(page, language):
    text = page.read_text()
    if page.name == "kaldi.md":  # test_host_recipe.py and test_every_output.py run the rest
        text = text.partition("## Cores and clusters")[2]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def desk(tmp_path, data, exp):
    """What the examples take for granted."""
    for name in ("steps", "utils", "conf"):
        (tmp_path / name).symlink_to(ROOT / name)
    write_files(tmp_path, {"run.sh": FIRST_STAGE})
    (tmp_path / "run.sh").chmod(0o755)
    for name, part in (("train", "train"), ("adapt", "adapt8"), ("test", "test")):
        keys = data / f"local/fold0/{part}.list"
        succeeds("subset-data-dir", "--utt-list", keys, data / "cepstra/clean", f"data/{name}")
    for name in ("lang", "lang_test"):
        (tmp_path / "data" / name).symlink_to(data / name)
    later_stages = shutil.ignore_patterns("adapt_*", "decode_*")
    for name in ("vts", "sat"):
        shutil.copytree(exp / name, f"exp/{name}", ignore=later_stages)
    for path in data.glob("corpus/dataset/*/*.wav"):
        speaker, _, take = path.stem.split("_")
        folder = tmp_path / "recordings" / speaker / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{take}.wav").symlink_to(path)
    *takes, last = sorted(tmp_path.glob("recordings/*3/lemon/*"))
    for name, path in zip(("one", "two", "three", "four"), takes, strict=True):
        shutil.copy(path, f"{name}.wav")
    (tmp_path / "attempt.m4a").write_bytes(ENCODERS["m4a"](*soundfile.read(last, dtype="float32")))
    path = f"{PYSPK.parent}:{os.environ['PATH']}"
    return os.environ | {"PATH": path, "PYSPK": str(PYSPK), "RECIPE": str(ROOT)}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "(?:sh|python|yaml)")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, desk, tmp_path):
    if page.name == "plots.md":
        succeeds("enroll", "--store", "voices", "--id", "ada", "one.wav", "two.wav", "three.wav")
    lines = [RUN_ELSEWHERE.sub("", block) for block in blocks(page, "sh")]
    for number, block in enumerate(blocks(page, "python")):
        write_files(tmp_path, {f"{number}.py": block})
        lines.append(f"'{sys.executable}' {number}.py")
    for number, block in enumerate(blocks(page, "yaml")):
        write_files(tmp_path, {f"{number}.yaml": block})
        lines.append(f"./run.sh --config {number}.yaml")
    command = ["bash", "-e", "-c", "\n".join(lines)]
    result = subprocess.run(command, env=desk, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_manual_names_every_script_and_the_readme_every_page():
    steps, readme = (ROOT / "docs/steps.md").read_text(), (ROOT / "README.md").read_text()
    scripts = [*ROOT.glob("steps/*.sh"), *ROOT.glob("utils/*.sh")]
    assert [path.name for path in scripts if f"`{path.name}`" not in steps] == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
