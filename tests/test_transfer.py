"""The shipped background on speech that it never saw."""

import json
import re
import subprocess
import sys

from helpers import ROOT, script

from pyspk.verification.background import FILE_NAME, SHIPPED


def test_it_is_small():
    assert (SHIPPED / FILE_NAME).stat().st_size < 2_000_000


def test_the_default_threshold_is_safe_on_fsdd(fsdd_dir, tmp_path):
    script("run.sh", "--corpus", "fsdd", "--corpus-dir", fsdd_dir, "--work", tmp_path)
    results = json.loads((tmp_path / "exp/fsdd/results.json").read_text())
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
