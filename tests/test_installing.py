"""`pyspk init`, and scripts that macOS can run. tests/installed.sh has the real installations."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, fails, succeeds, write_files

RECIPE = Path('it\'s my "$recipe"')
# macOS has bash 3.2 and BSD's tools. Each pattern has a line that it must catch.
NOT_ON_MACOS = {
    r"\b(declare|local|typeset) +-\w*[Aglnu]": "declare -A seen",
    r"\b(mapfile|readarray|coproc|globstar|lastpipe|inherit_errexit)\b": "mapfile -t lines",
    r"\$\{?(BASHPID|EPOCH\w+)": "echo $EPOCHSECONDS",
    r"\$\{\w+(\[[^]]*\])?([,^]|@[A-Za-z])": "echo ${name,,}",
    r"\$\{\w+(\[ *-\d|:[^-=+?}][^:}]*: *-\d)": "echo ${items[-1]}",
    r"\|&|&>>|;;?&|(?<!\$)\{\w+\}[<>]": "make |& tee log",
    r"\[ +(! +)?-v |\bwait +-n|%\(.*\)T": "[[ -v name ]]",
    r"\{0\d+\.\.|\{\w+\.\.\w+\.\.": "echo {01..10}",
    r"\$\{[@*]\}": 'echo "${@}"',  # which `set -u` refuses when there are no arguments
    r"(^|[;|&(`]|\b(then|do|if|exec) ) *(realpath|nproc|tac|shuf|timeout|flock|setsid|\w+sum) ": (
        "here=$(realpath .)"
    ),
    r"\$\(nproc\)|/proc/": "nj=$(nproc)",
    r"\breadlink +-\w*[fem]": 'readlink -f "$0"',
    r"\b(sed +-\w*[irz]|grep +-\w*P|stat +-c|date +-[dI]|xargs +-\w*[dr]|head +-[nc] *-)": (
        "sed -i s/a/b/ x"
    ),
    r"\b(cp|mv|ln) +-\w*[Ttu]\b|\bln +-\w*r|\bfind .* -printf": "ln -sr a b",
    r"\b(cp|mv|ln|rm|mkdir|mktemp|sed|cut|head|tail|date|stat|du|wc|xargs) +(-\w+ +)*--\w": (
        "mkdir --parents a"
    ),
}


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def bare(*command, cwd=None):
    result = subprocess.run(
        command, cwd=cwd, env={"PATH": os.defpath}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_new_recipe_has_only_what_works_there():
    succeeds("init", RECIPE)
    made = {str(path.relative_to(RECIPE)) for path in RECIPE.rglob("*")}
    assert {"run.sh", "path.sh", "cmd.sh", "conf/demo.yaml", "local/stages.py"} <= made
    assert not [name for name in made if re.search("__pycache__|install|build_shipped", name)]
    for path in RECIPE.rglob("*.sh"):
        assert not re.search(r"\.venv|install\.sh", path.read_text())
        assert os.access(path, os.X_OK) == (path.name not in ("path.sh", "cmd.sh"))


def test_a_recipe_keeps_to_its_installation(tmp_path, monkeypatch):
    odd = tmp_path / 'an "odd" $env\'s path'
    odd.symlink_to(Path(sys.prefix).parent)
    monkeypatch.setattr(sys, "executable", f"{odd}/{Path(sys.prefix).name}/bin/python")
    succeeds("init", "first")
    recipe = Path("first").rename(RECIPE).absolute()
    succeeds("init", "other")
    write_files(tmp_path, {"other/utils/pyspk": "#!/bin/sh\nexit 3\n"})
    for cwd in (tmp_path, recipe, tmp_path / "other"):
        assert "usage: pyspk adapt" in bare(recipe / "steps/adapt.sh", "--help", cwd=cwd)
    assert "Stage 0" in bare(recipe / "run.sh", "--corpus-dir", ".", "--stop-stage", "0")
    assert not (recipe / ".venv").exists()

    shutil.copy(recipe / "steps/adapt.sh", recipe)  # which leaves it to path.sh
    assert "usage: pyspk adapt" in bare("./adapt.sh", "--help", cwd=recipe)


def test_a_step_is_followed_through_a_chain_of_links(tmp_path):
    succeeds("init", RECIPE)
    Path("a b").mkdir()
    Path("a b/relative.sh").symlink_to(".." / RECIPE / "steps/adapt.sh")
    Path("absolute.sh").symlink_to(tmp_path / "a b/relative.sh")
    assert "usage: pyspk adapt" in bare("./absolute.sh", "--help")


def test_init_again_restores_what_is_missing_and_touches_nothing_else():
    write_files(RECIPE, {"local/mine.sh": "mine"})
    succeeds("init", RECIPE)
    before, written = contents(RECIPE / "local"), (RECIPE / "run.sh").stat().st_mtime_ns
    (RECIPE / "local/stages.py").unlink()
    succeeds("init", RECIPE)
    assert contents(RECIPE / "local") == before and before[RECIPE / "local/mine.sh"] == b"mine"
    assert (RECIPE / "run.sh").stat().st_mtime_ns == written


def test_init_names_all_that_is_in_its_way_and_writes_nothing():
    write_files(RECIPE, {"run.sh": "mine", "conf/mfcc.conf": "", "steps": "", "cmd.sh/x": ""})
    (RECIPE / "path.sh").symlink_to("nowhere")
    before = contents(RECIPE)
    named = [line.strip() for line in fails("init", RECIPE).splitlines()[1:]]
    assert named == [
        str(RECIPE / name) for name in ("cmd.sh", "conf/mfcc.conf", "path.sh", "run.sh", "steps")
    ]
    assert "run.sh" in fails("init", RECIPE / "run.sh")
    assert contents(RECIPE) == before


@pytest.mark.parametrize(("pattern", "example"), NOT_ON_MACOS.items(), ids=NOT_ON_MACOS.values())
def test_scripts_keep_to_what_macos_has(pattern, example):
    assert re.search(pattern, example)
    folders = (".", "steps", "utils", "local", "bench")
    scripts = [path for folder in folders for path in (ROOT / folder).glob("*.sh")]
    assert not [
        f"{path}: {line}"
        for path in [*scripts, ROOT / "tests/run.sh", ROOT / "tests/installed.sh"]
        for line in path.read_text().splitlines()
        if re.search(pattern, re.sub(r"(^|\s)#.*", "", line))
    ]
