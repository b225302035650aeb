"""run.sh and the scripts, as users run them."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import PYSPK, ROOT, script, write_files

from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import read_transcripts
from pyspk.kaldi.trials import iterate_trials

SCRIPTS = [
    path
    for folder in ("steps", "utils")
    for path in sorted(ROOT.glob(f"{folder}/*.sh"))
    if path.name != "install.sh"
]


def test_the_demo_says_that_it_is_synthetic_and_leaves_every_result(demo):
    last_line = (demo / "stdout").read_text().splitlines()[-1]
    assert "SYNTHETIC" in last_line and "./run.sh --corpus asc" in last_line
    exp = demo / "exp/demo"
    assert "SYNTHETIC" in (exp / "report.html").read_text()
    results = json.loads((exp / "results.json").read_text())
    for system in ("mfcc", "ica_si", "ica_sd", "ica_smooth", "ica_oracle"):
        for form in ("full", "diag"):
            assert len(read_transcripts(exp / f"recognition/{system}_{form}/noisy_4.hyp")) == 128
            assert results["recognition"][f"{system}_{form}"]["clean"]["8"]["wer_percent"] < 10
    for system in ("default", "default_feature_only"):
        assert results["recognition"][system]["noisy"]["1"]["words"] == 128
        assert results["recognition"][system]["clean"]["8"]["wer_percent"] < 10
    for system in ("kmeans", "level_building", "level_building_dtw", "energy_weighted"):
        assert results["verification"][system]["clean"]["wrong_phrase"]["eer_percent"] < 20


def test_the_oracle_is_no_worse_than_any_fixed_alpha(demo):
    recognition = json.loads((demo / "exp/demo/results.json").read_text())["recognition"]
    for condition in ("clean", "noisy"):
        wer = {name: cells[condition]["4"]["wer_percent"] for name, cells in recognition.items()}
        assert wer["ica_oracle_diag"] <= min(
            wer[s] for s in wer if s.startswith("ica") and s.endswith("diag")
        )


def test_training_adaptation_enrolment_and_tests_are_kept_apart(data):
    train, adapt, test = (
        DataDir(data / "fold0" / n) for n in ("train", "adapt4_noisy", "test_noisy")
    )
    assert list(adapt.spk2utt) == list(test.spk2utt) == ["s03", "s06", "s09", "s12"]
    assert not train.spk2utt.keys() & test.spk2utt.keys()
    assert adapt.spk2utt["s03"] == [f"s03-{w}-01" for w in ("fish", "lemon", "machine", "melon")]
    assert {key[-2:] for key in test.utt2spk} == {"02", "03", "04", "05"}
    assert {key[-2:] for key in DataDir(data / "lpcc/enroll").utt2spk} == {"01", "02", "03"}
    assert list(DataDir(data / "audio/background").spk2utt) == list(test.spk2utt)
    for _, (model, key, is_target) in iterate_trials(data / "local/trials"):
        assert key[-2:] in ("04", "05") and int(key[1:3]) % 3 and is_target == (key[:-3] == model)


def test_a_second_run_recomputes_nothing(demo):
    result = script("run.sh", "--work", demo, "--stage", 3, "--stop-stage", 4)
    assert result.stderr.count("is up to date") == len(result.stderr.splitlines()) == 14
    assert [line.split()[2] for line in result.stdout.splitlines()] == ["3:", "4:"]


def test_changed_settings_cannot_skip_their_stage(demo):
    script("run.sh", "--work", demo, "--stop-stage", 0, "--test-takes", "6-7", "--corpus-dir", demo)
    for change in (["--test-takes", "6-7"], ["--corpus-dir", demo]):
        result = script("run.sh", "--work", demo, "--stage", 6, *change, check=False)
        assert result.returncode == 2 and "stage 1 ran with other" in result.stderr


def test_verification_alone_on_other_takes_in_a_recorded_noise(demo, tmp_path):
    noise = demo / "data/demo/corpus/dataset/sushi/00000001_NO_01.wav"
    settings = {
        "conditions": {"clean": {}, "babble": {"snr": -5, "noise": str(noise)}},
        "verification_methods": ["kmeans"],
        "folds": [],
    }
    write_files(tmp_path, {"my.yaml": json.dumps(settings, ensure_ascii=False)})
    for first, last in ((0, 2), (7, 9)):
        options = (
            "--config",
            "my.yaml",
            "--test-takes",
            "6-6",
            "--stage",
            first,
            "--stop-stage",
            last,
        )
        script("run.sh", *options, cwd=tmp_path)
    scores = (tmp_path / "exp/demo/verification/kmeans/babble.scores").read_text().split()
    assert {key[-2:] for key in scores[1::3]} == {"06"}
    assert "Verification, babble" in (tmp_path / "exp/demo/RESULTS.md").read_text()


@pytest.mark.parametrize(
    ("options", "yaml", "message"),
    [
        (["--stag", 1], "", "unknown option --stag"),
        (["--stage", 10], "", "stages are 0 to 9"),
        (["--stage", 4], "", "start from --stage 0"),
        (["--corpus", "timit"], "", "expected one of demo, asc"),
        (["--corpus-dir", "nowhere"], "", "no such directory"),
        (["--corpus-dir", "."], "", "has no dataset/"),
        (["--test-takes", "3-5"], "", "take 3 cannot serve to enrol and to test"),
        ([], "leafs: 3", "no setting leafs; did you mean leaves?"),
        ([], "leaves: many", "my.yaml: leaves: expected a whole number"),
        ([], "leaves: [", "my.yaml: not valid YAML"),
    ],
)
def test_mistakes_are_named(tmp_path, options, yaml, message):
    write_files(tmp_path, {"my.yaml": yaml})
    result = script("run.sh", "--config", "my.yaml", *options, check=False, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize("path", [ROOT / "run.sh", *SCRIPTS], ids=lambda path: path.name)
def test_help_has_an_example_and_loads_no_compiler(path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = script(path, "--help")
    assert path.name in result.stdout.partition("Example: ")[2]
    assert "numba" not in result.stderr


def test_blas_threads_are_limited_before_numpy_loads():
    code = "import sys, pyspk.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_copied_script_finds_pyspk_on_the_path(tmp_path):
    (tmp_path / "steps").mkdir()
    shutil.copy(ROOT / "steps/adapt.sh", tmp_path / "steps")
    environment = {"PATH": f"{PYSPK.parent}:{os.defpath}"}
    output = subprocess.check_output(["steps/adapt.sh", "--help"], env=environment, text=True)
    assert output.startswith("usage: pyspk adapt")


def test_the_wheel_carries_the_scripts(tmp_path):
    ignore = shutil.ignore_patterns(".*", "data", "exp", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignore)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("pyspk_recipes-*.whl"))) as wheel:
        for name in ("run.sh", "steps/adapt.sh", "utils/mkgraph.sh"):
            assert wheel.getinfo(f"pyspk/recipe/{name}").external_attr >> 16 & 0o100
        assert {"pyspk/recipe/conf/asc.yaml", "pyspk/verification/shipped/background.ark"} <= set(
            wheel.namelist()
        )
