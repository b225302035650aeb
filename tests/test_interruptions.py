"""Kills, full disks, second runs and changed inputs never leave a wrong result."""

import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import PYSPK, ROOT, attempt, audio_dir, script, succeeds, write_files

SMALL = """
folds: [0]
recognition_systems: [default]
conditions: {clean: {}}
adaptation_words: [0, 2]
further_adaptation_words: []
verification_methods: [kmeans]
lpcc_config: %s
"""


def results_in(folder):
    """Every file but the logs, the records and the times, with the folder's own path taken out."""
    return {
        path.relative_to(folder): path.read_bytes().replace(bytes(folder), b"")
        for path in folder.rglob("*")
        if path.is_file()
        and not {"log", ".pyspk", ".stages", "report.html", "time.svg"} & set(path.parts)
    }


def kill():
    os._exit(9)


def fill_the_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def disturbed(command, moment, disturb):
    """Runs it in a child, which is disturbed at that change to a file. Says if it came to that."""
    if not (child := os.fork()):
        changes, is_reached = itertools.count(), []

        def hook(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if (writes or event in ("os.rename", "os.remove", "os.mkdir")) and next(
                changes
            ) == moment:
                is_reached.append(True)
                disturb()

        sys.addaudithook(hook)
        status, messages = attempt(*command)
        os._exit(1 if "Traceback" in messages else 9 if is_reached else status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


@pytest.mark.parametrize("disturb", [kill, fill_the_disk])
@pytest.mark.parametrize("command", [("make-mfcc", "--nj", 1), ("fix-data-dir", "--max-loss", 1)])
def test_a_step_that_is_stopped_at_any_change_to_a_file_finishes_the_same(
    tmp_path, command, disturb
):
    """Both change a directory in place, over an earlier result."""
    work, before = audio_dir(tmp_path / "work", rate=16000), tmp_path / "before"
    succeeds("make-mfcc", "--nj", 1, "--compress", "true", work)
    succeeds("compute-cmvn-stats", work)
    write_files(work, {"text": "b-1 hello\na-1 hello\n"})
    shutil.copytree(work, before)
    succeeds(*command, work)
    expected = results_in(work)
    for moment in itertools.count():
        shutil.rmtree(work)
        shutil.copytree(before, work)
        if not disturbed((*command, work), moment, disturb):
            break
        succeeds(*command, work)
        assert results_in(work) == expected, moment
    assert moment > 15


class Recipe:
    def __init__(self, corpus, folder):
        self.corpus, self.folder, self.work = corpus, folder, folder / "work"
        self.conf = Path(shutil.copy(ROOT / "conf/lpcc.conf", folder))
        write_files(folder, {"my.yaml": SMALL % self.conf})

    def options(self, work):
        return ["--config", self.folder / "my.yaml", "--corpus-dir", self.corpus, "--work", work]

    def start(self, work):
        return subprocess.Popen(
            [ROOT / "run.sh", *self.options(work)],
            env=os.environ | {"PYSPK": str(PYSPK)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, *options):
        return script("run.sh", *self.options(self.work), *options, check=False)


@pytest.fixture(scope="module")
def recipe(demo, tmp_path_factory):
    """A small run, which two callers started at once."""
    folder = tmp_path_factory.mktemp("interrupted")
    for word in ("fish", "lemon"):
        shutil.copytree(demo / "data/demo/corpus/dataset" / word, folder / "corpus/dataset" / word)
    recipe = Recipe(folder / "corpus", folder)
    runs = [recipe.start(recipe.work) for _ in range(2)]
    recipe.messages = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], recipe.messages
    return recipe


def test_a_second_run_waits_for_the_first_and_finds_it_done(recipe):
    (second,) = [said for said in recipe.messages if "waiting for another run" in said]
    assert "sat is up to date" in second and "kmeans/clean is up to date" in second


def test_a_run_that_is_killed_at_seeded_moments_finishes_the_same(recipe, tmp_path):
    """Each kill comes a little after the start of a later stage."""
    moments = random.Random(0)
    for stage in (1, 2, 4, 5, 7, 8):
        with recipe.start(tmp_path) as run:
            while not (tmp_path / f"exp/demo/.stages/{stage}").exists():
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.4))
            os.killpg(run.pid, signal.SIGKILL)
    script("run.sh", *recipe.options(tmp_path))
    assert results_in(tmp_path) == results_in(recipe.work)


def test_skipped_stages_whose_files_changed_are_named(recipe):
    def refusal(stage):
        result = recipe.run("--stage", stage)
        assert result.returncode == 2
        return result.stderr

    other = write_files(recipe.folder, {"other.yaml": SMALL % recipe.conf + "default_leaves: 9"})
    result = recipe.run("--stage", 9, "--config", other / "other.yaml")
    assert "stage 4 ran with other default_leaves" in result.stdout
    copy = shutil.copytree(recipe.work, recipe.folder / "copy")
    assert "another work directory" in recipe.run("--stage", 7, "--work", copy).stderr

    model = recipe.work / "exp/demo/fold0/sat/final.mdl"
    model.rename(aside := recipe.folder / "aside")
    assert f"its output {model} is missing; start from --stage 4" in refusal(6)
    result = recipe.run("--stage", 9)
    assert "Recognition is left out of the report" in result.stdout
    assert "## Verification" in result.stdout and "## Recognition" not in result.stdout
    aside.rename(model)

    recipe.conf.write_text(recipe.conf.read_text() + "--frame-length=30\n")
    assert f"{recipe.conf} has changed; start from --stage 2" in refusal(8)
    assert recipe.run("--stage", 2, "--stop-stage", 2).returncode == 0
    assert "stage 7 is out of date" in refusal(8)
    assert "## Verification" not in recipe.run("--stage", 9).stdout

    next(recipe.corpus.rglob("*.wav")).touch()
    assert "start from --stage" in refusal(9)
