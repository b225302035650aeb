import os
import shutil
from pathlib import Path

import pytest
from helpers import Kaldi, script
from hypothesis import settings

# No deadline: the first example of a property may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def _require(condition, advice):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def _from_environment(variable, what):
    _require(os.environ.get(variable), f"set {variable} to {what}")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def kaldi():
    return Kaldi(_from_environment("PYSPK_KALDI_BIN", "the directory of Kaldi's binaries"))


@pytest.fixture(scope="session")
def slurm():
    """The script that runs a command beside a cluster of its own."""
    _require(shutil.which("sbatch") and shutil.which("munge"), "install Slurm and munge")
    return "tests/with_slurm.sh"


@pytest.fixture(scope="session")
def lhotse_python():
    return (
        _from_environment("PYSPK_LHOTSE_VENV", "a virtual environment with lhotse") / "bin/python"
    )


@pytest.fixture(scope="session")
def asc_dir():
    return _from_environment("PYSPK_ASC_DIR", "the Arabic Speech Commands corpus")


@pytest.fixture(scope="session")
def fsdd_dir():
    return _from_environment("PYSPK_FSDD_DIR", "the Free Spoken Digit Dataset")


@pytest.fixture(scope="session")
def an4_dir():
    return _from_environment("PYSPK_AN4_DIR", "the AN4 corpus")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The work directory of a finished demo. Its name is awkward on purpose."""
    work = tmp_path_factory.mktemp("demo") / "it's $my wörk"
    result = script("run.sh", "--work", work)
    (work / "stdout").write_text(result.stdout)
    return work


@pytest.fixture
def data(demo):
    return demo / "data/demo"


@pytest.fixture
def exp(demo):
    return demo / "exp/demo/fold0"


@pytest.fixture(autouse=True)
def away_from_the_recipe(tmp_path, monkeypatch):
    """Steps read conf/ from the current directory."""
    monkeypatch.chdir(tmp_path)
