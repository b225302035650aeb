import shutil
from pathlib import Path

import pytest

from pyspk.errors import InputError
from pyspk.output import Output, depend_on_unknown, is_present, read_bytes


def copy_step(source, directory, names=("a", "b"), setting=1):
    """Returns whether it had to run."""
    with Output(Path(directory), "copy", {"names": names, "setting": setting}) as output:
        if output.is_current():
            return False
        is_present(Path("optional"))
        for name in names:
            output.write(name, read_bytes(Path(source)))
    return True


@pytest.fixture(autouse=True)
def first_run(away_from_the_recipe):
    Path("in").write_text("one")
    assert copy_step("in", "out")


def test_an_unchanged_step_is_skipped():
    assert not copy_step("in", "out")


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("in").write_text("three"),
        lambda: Path("optional").touch(),
        lambda: Path("out/a").write_text("edited"),
        lambda: Path("out/b").unlink(),
        lambda: copy_step("in", "out", setting=2),
    ],
)
def test_any_change_makes_the_result_stale(change):
    change()
    assert copy_step("in", "out")
    assert Path("out/a").read_text() == Path("out/b").read_text() == Path("in").read_text()


def test_an_identical_result_leaves_later_steps_current():
    copy_step("out/a", "later")
    assert copy_step("in", "out", setting=2)
    assert not copy_step("out/a", "later")


def test_a_result_from_a_pipe_is_never_current():
    with Output(Path("piped"), "step", {}) as output:
        depend_on_unknown()
        output.write("a", "")
    with Output(Path("piped"), "step", {}) as output:
        assert not output.is_current()


def test_a_failure_leaves_the_old_result_whole():
    with pytest.raises(ZeroDivisionError), Output(Path("out"), "copy", {}) as output:
        output.write("a", "half")
        raise ZeroDivisionError
    assert sorted(path.name for path in Path("out").iterdir()) == [".pyspk", "a", "b"]
    assert not copy_step("in", "out")


def test_a_result_cut_off_between_two_files_is_refused_and_then_redone(monkeypatch):
    Path("in").write_text("three")
    rename = Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Path, "replace", lambda old, new: 1 / 0 if new.name == "b" else rename(old, new)
        )
        copy_step("in", "out")
    with pytest.raises(InputError, match="copy did not finish"):
        copy_step("out/a", "later")
    assert copy_step("in", "out")
    assert copy_step("out/b", "later") and Path("later/a").read_text() == "three"


def test_leftovers_go_unless_the_user_edited_them():
    Path("out/b").write_text("mine now")
    copy_step("in", "out", names=("c",))
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["b", "c"]


def test_working_in_a_copy_never_touches_the_original():
    shutil.copytree("out", "copy")
    assert copy_step("in", "copy", names=("c",))
    assert not copy_step("in", "out")
