"""The recipe on FSDD, and the shipped background on speech that it never saw."""

import json
import re
import subprocess
import sys

import pytest
from helpers import ROOT, script

from pyspk.verification.background import FILE_NAME, SHIPPED


def test_it_is_small():
    assert (SHIPPED / FILE_NAME).stat().st_size < 2_000_000


@pytest.fixture(scope="module")
def results(fsdd_dir, tmp_path_factory):
    work = tmp_path_factory.mktemp("fsdd")
    script("run.sh", "--corpus", "fsdd", "--corpus-dir", fsdd_dir, "--work", work)
    return json.loads((work / "exp/fsdd/results.json").read_text())


def test_whole_word_models_recognise_fsdd_and_gain_from_adaptation(results):
    unadapted, adapted = (results["recognition"]["default"]["clean"][n] for n in ("0", "10"))
    assert adapted["words"] == 540
    assert adapted["wer_percent"] < unadapted["wer_percent"] / 2 < 12.5


def test_the_default_threshold_is_safe_on_fsdd(results):
    impostor, wrong_phrase = results["verification"]["default"]["clean"].values()
    assert impostor["targets"] == 420
    assert impostor["false_accept_percent"] <= 2
    assert wrong_phrase["false_accept_percent"] <= 5
    assert impostor["false_reject_percent"] <= 20


def test_speakers_on_one_microphone_do_not_pass_as_each_other(an4_dir):
    command = [sys.executable, ROOT / "bench/verifier_conditions.py", "an4", an4_dir]
    takes, percent = re.findall(
        r"(\d+) takes: ([\d.]+)%", subprocess.check_output(command, text=True)
    )[0]
    assert int(takes) > 40 and float(percent) <= 2
