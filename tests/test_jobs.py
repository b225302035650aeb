"""Steps as a launcher's jobs: one with the habits of Kaldi's, and a real Slurm."""

import functools
import itertools
import operator
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest
from helpers import (
    PYSPK,
    ROOT,
    audio_dir,
    fails,
    feature_dir,
    features_of,
    script,
    succeeds,
    write_files,
)
from host import SCRIPTS
from hypothesis import given
from hypothesis import strategies as st

from pyspk.parallel import Workers, add_pairs

LAUNCHER = f"{SCRIPTS}/utils/run.pl --mem 2G"
LOADED_KERNEL = re.compile(r"\[cache\] data (?:loaded from|saved to) (.*)")


@pytest.fixture(autouse=True)
def path_sh(tmp_path):
    write_files(tmp_path, {"path.sh": "export PYTHONPATH=/nowhere LC_ALL=C\n"})


def launches(tmp_path):
    return (tmp_path / "launched").read_text().splitlines()


def results(directory):
    """Paths aside, all that a step wrote."""
    paths = [
        p for p in directory.rglob("*") if p.is_file() and not {"log", ".pyspk"} & set(p.parts)
    ]
    return {
        path.relative_to(directory): path.read_bytes().replace(os.fsencode(directory), b"")
        for path in paths
    }


@given(st.integers(1, 40), st.sets(st.integers(1, 39)))
def test_a_sum_is_bracketed_the_same_however_it_is_cut(count, cuts):
    @dataclass
    class Term:
        text: str

        def __add__(self, other):
            return Term(f"({self.text} {other.text})")

    names = [str(number) for number in range(count)]
    edges = itertools.pairwise([0, *sorted(cut for cut in cuts if cut < count), count])
    parts = [each for a, b in edges for each in Workers().partial_sums(Term, names[a:b], a)]
    total = functools.reduce(operator.add, (each.value for each in add_pairs(parts)))
    assert total == Workers(2).total(Term, names) and re.findall(r"\d+", total.text) == names


def test_no_result_depends_on_the_jobs_and_no_job_compiles(demo, data, exp, tmp_path, monkeypatch):
    fold, lang, voices = data / "fold0", data / "lang", demo / "exp/demo/passphrases"
    train, test, tri = (fold / "train", lang), fold / "test_noisy", exp / "tri_ica"
    sized, own_ica = (
        ("--num-iters", 2, 60, 90, *train),
        ("--ica-dir", exp / "ica", "--ica-alpha", 1),
    )
    steps = [
        ("train-deltas", *own_ica, *sized, exp / "mono"),
        (
            "train-lda-mllt",
            "--decorrelation",
            "ica",
            "--num-iters",
            1,
            "--dim",
            12,
            *sized[2:],
            tri,
        ),
        ("align-si", *train, tri),
        ("apply-ica", test, exp / "ica"),
        ("adapt", "--variances", fold / "adapt4_noisy", lang, tri),
        ("adapt", "--graph-dir", tri / "graph", "--alpha", 0, test, lang, tri),
        (
            "decode",
            "--model",
            tri / "final.mdl",
            "--adapt-dir",
            tri / "adapt_ica_sd_full_noisy_4",
            tri / "graph",
            test,
        ),
        ("segment", data / "lpcc/enroll"),
        ("enroll-data", "--method", "level_building_dtw", data / "lpcc/enroll"),
        ("verify-trials", voices / "kmeans", data / "lpcc/verify_noisy", data / "local/trials"),
        ("verify-trials", voices / "default", data / "audio/verify_noisy", data / "local/trials"),
    ]
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    for number, (step, *arguments) in enumerate(steps):
        # A launcher would split the name at its space, run its $(...), and replace its JOB.
        alone, shared = tmp_path / f"alone{number}", tmp_path / f"a JOB's $(touch ran) {number}"
        script(PYSPK, step, "--nj", 1, *arguments, alone)  # BLAS has threads in this process
        succeeds(step, "--nj", 2, "--cmd", LAUNCHER, *arguments, shared)
        assert results(alone) and results(alone) == results(shared), step
        assert len(list(shared.glob("log/*.2.log"))) >= 1, step
    assert not (tmp_path / "ran").exists() and not list(tmp_path.glob(".pyspk-*"))
    assert not list(tmp_path.glob("*/.pyspk/scratch/*"))

    code = "import pyspk.kernels; pyspk.kernels.compile_all()"
    ahead = LOADED_KERNEL.findall(subprocess.check_output([sys.executable, "-c", code], text=True))
    in_jobs = {
        k for log in tmp_path.glob("*/log/*.log") for k in LOADED_KERNEL.findall(log.read_text())
    }
    assert len(in_jobs) > 15 and in_jobs <= set(ahead)


def test_jobs_are_no_more_than_speakers_and_have_one_thread_unless_told(data, exp, tmp_path):
    decode = ("decode", "--cmd", LAUNCHER, "--model", exp / "tri_mfcc/final.mdl")
    arguments = (exp / "tri_mfcc/graph", data / "fold0/test_clean")
    succeeds(*decode, "--nj", 50, *arguments, "many")
    succeeds(*decode, "--nj", 1, "--num-threads", 3, *arguments, "threads")
    many, threads = launches(tmp_path)
    assert many.startswith("--mem 2G JOB=1:4 ./many/log/decode.JOB.log ")
    assert threads.startswith("--mem 2G --num-threads 3 JOB=1:1 ")
    assert "with 1 threads" in (tmp_path / "many/log/decode.4.log").read_text()
    assert "with 3 threads" in (tmp_path / "threads/log/decode.1.log").read_text()
    assert results(tmp_path / "many") == results(tmp_path / "threads")


@pytest.mark.parametrize("cmd", ["run.pl", LAUNCHER])
def test_what_jobs_read_and_warn_of_reaches_the_step(demo, tmp_path, cmd):
    source = audio_dir(tmp_path / "source", rate=16000)
    command = ("make-mfcc", "--nj", 3, "--cmd", cmd, source)
    succeeds(*command)
    assert "up to date" in succeeds(*command)
    shutil.copy(source / "a-1.wav", source / "b-1.wav")
    assert "up to date" not in succeeds(*command)
    assert abs(features_of(source)["a-1"] - features_of(source)["b-1"]).max() < 5

    (source / "a-2.wav").write_bytes((source / "a-1.wav").read_bytes()[:44] + bytes(19200))
    write_files(tmp_path, {"trials": "s01-fish a-2\ns01-fish b-1\n"})
    verify = ("verify-trials", "--cmd", cmd, demo / "exp/demo/passphrases/default")
    messages = succeeds(*verify, source, "trials", "out")
    assert messages.count("warning: rejected in every trial: a-2") == 1


def test_a_data_directorys_name_stays_text(tmp_path):
    source = audio_dir(tmp_path / "it's a JOB$(touch ran)", rate=16000)
    succeeds("make-mfcc", "--nj", 2, "--cmd", LAUNCHER, source)
    assert len(features_of(source)) == 3 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_stopping_a_step_stops_its_jobs(tmp_path, stop):
    os.mkfifo(tmp_path / "fifo")
    files = {"utt2spk": "a a\n", "wav.scp": "a sleep 60 > fifo |\n"}
    source = write_files(tmp_path / "source", files)
    # It is open while the job's command lives.
    with (
        subprocess.Popen(
            [PYSPK, "make-mfcc", "--cmd", LAUNCHER, source],
            preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # nohup would mask it
        ) as step,
        open("fifo") as fifo,
    ):
        step.send_signal(stop)
        assert select.select([fifo], [], [], 20)[0] and step.wait() == 130
    assert not list(source.glob(".pyspk/scratch/*"))


def test_a_failed_job_fails_the_step_with_the_end_of_its_log(tmp_path):
    source = audio_dir(tmp_path / "source", rate=16000)
    (source / "b-1.wav").rename(tmp_path / "away")
    assert "b-1: cannot read" in fails("make-mfcc", "--nj", 3, "--cmd", LAUNCHER, source)
    (tmp_path / "away").rename(source / "b-1.wav")
    succeeds("make-mfcc", source)
    archive = next(source.glob("data/*.ark"))
    archive.write_bytes(archive.read_bytes()[:-4] + b"\xff" * 4)  # a NaN in the last utterance
    message = fails("compute-vad-decision", "--nj", 2, "--cmd", LAUNCHER, source)
    assert "1 of 2 jobs failed" in message and "compute_vad_decision_source.2.log:" in message
    assert "b-1 hold NaN" in message and not (source / "vad.scp").exists()


@pytest.mark.parametrize(
    ("cmd", "message"),
    [
        ("true", "2 of 2 jobs failed; true ended with status 0"),
        ("sh -c 'echo no such queue; exit 3'", "ended with status 3\nno such queue"),
        ("quue.pl -q all", "cannot find the launcher quue.pl"),
        ("", "--cmd is empty"),
    ],
)
def test_a_launcher_that_runs_nothing_is_noticed(tmp_path, cmd, message):
    assert message in fails("make-mfcc", "--nj", 2, "--cmd", cmd, audio_dir(tmp_path / "source"))


@pytest.mark.parametrize("cmd", ["run.pl", LAUNCHER])
def test_the_unalignable_utterances_of_all_jobs_are_named(data, exp, tmp_path, cmd):
    frames = features_of(data / "fold0/train")["s01-fish-01"]
    matrices = {"a-1": frames, "a-2": frames[:2], "b-1": frames[:3], "c-1": frames}
    source = feature_dir(tmp_path / "source", matrices, "fish", like=data / "fold0/train")
    arguments = ("--nj", 2, "--cmd", cmd, source, data / "lang")
    assert "transcripts: a-2, b-1;" in fails("train-mono", *arguments, "out")
    assert "transcripts: a-2, b-1;" in fails("align-si", *arguments, exp / "mono", "out")


def test_the_recipe_on_slurm_gives_the_results_of_one_machine(slurm, demo, tmp_path):
    settings = "recognition_systems: [default]\nverification_methods: [default]\n"
    options = (
        "--work",
        tmp_path,
        "--config",
        write_files(tmp_path, {"my.yaml": settings}) / "my.yaml",
    )
    script(slurm, ROOT / "run.sh", *options, "--nj", 2, "--cmd", "utils/slurm.sh --mem 500M")
    ours, theirs = tmp_path / "exp/demo", demo / "exp/demo"
    for name in ("recognition/default", "verification/default"):
        assert results(ours / name) and results(ours / name) == results(theirs / name)
    assert (ours / "fold0/sat/final.mdl").read_bytes() == (
        theirs / "fold0/sat/final.mdl"
    ).read_bytes()
    logs = ("make_mfcc_*", "train_sat.9", "adapt", "decode", "enroll_data", "verify_trials")
    for name in logs:
        assert "as Slurm job" in next(tmp_path.rglob(f"log/{name}.2.log")).read_text()


def test_the_slurm_launcher_keeps_kaldis_contract(slurm, tmp_path):
    checks = f"""
        launch={ROOT}/utils/slurm.sh
        $launch -p main --nice=1 --no-requeue N=2:4 --max-jobs-run 2 --num-threads 2 --gpu 0 \\
          log/a.N.log echo 'N  $LC_ALL $SLURM_CPUS_PER_TASK' \\| tr C c
        ! $launch JOB=1:3 log/b.JOB.log test JOB != 2 2>failed || exit 1
        ! $launch --partition none log/c.log true 2>refused || exit 1
        ! $launch log/d.log sleep 1 \\; scancel '$SLURM_JOB_ID' \\; sleep 9 2>killed || exit 1
        $launch log/e.log sleep 1 \\; touch begun \\; sleep 99 &
        until [ -f begun ]; do sleep 0.1; done
        kill $!; wait $! || true
        squeue --noheader --states running >left"""
    script(slurm, "timeout", 100, "bash", "-ec", checks, cwd=tmp_path)
    assert [f"{n}  c 2" in (tmp_path / f"log/a.{n}.log").read_text() for n in (2, 3, 4)] == [
        True
    ] * 3
    assert "1 of 3 jobs failed; see log/b.2.log" in (tmp_path / "failed").read_text()
    assert "Slurm refused the jobs" in (tmp_path / "refused").read_text()
    assert "1 of 1 jobs failed" in (tmp_path / "killed").read_text()
    assert "Slurm stopped the job" in (tmp_path / "log/d.log").read_text()
    assert (tmp_path / "left").read_text() == "" and not list(tmp_path.glob("log/pyspk-*"))
