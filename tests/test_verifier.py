"""The default verifier, from Python, by its commands and by its steps, on the demo's voices."""

import io
import json
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import PYSPK, attempt, fails, succeeds, write_files

from pyspk import BadTakes, InputError, Verifier
from pyspk.kaldi.trials import read_scores
from pyspk.verification import background
from pyspk.verification import verifier as verifier_module

RANDOM = np.random.default_rng(0)


@pytest.fixture
def take(data):
    return lambda number, word="salami", speaker=1: (
        data / f"corpus/dataset/{word}/{speaker:08d}_NO_{number:02d}.wav"
    )


@pytest.fixture
def trained(demo):
    return demo / "exp/demo/background"


@pytest.fixture
def verifier(take, trained):
    verifier = Verifier("store", background=trained)
    verifier.enroll("ada", [take(1), take(2), take(3)])
    return verifier


def samples_of(path):
    return soundfile.read(path, dtype="float32")[0]


def test_only_the_right_voice_saying_the_right_phrase_is_accepted(verifier, take):
    result = verifier.verify("ada", take(4))
    assert result and result.reason is None and result.score > result.threshold
    for other in (take(4, speaker=2), take(4, "machine")):
        result = verifier.verify("ada", other)
        assert not result and result.reason == "mismatch"
    assert verifier.verify("bob", take(4)).reason == "unknown_id"


def test_steps_commands_and_python_agree(verifier, take, demo, capsys):
    expected = read_scores(demo / "exp/demo/verification/default/clean.scores")[
        "s01-salami", "s01-salami-04"
    ]
    samples = samples_of(take(4))
    forms = [
        take(4),
        str(take(4)),
        take(4).read_bytes(),
        (samples, 8000),
        (np.int16(samples * 32768), 8000.0),
    ]
    forms += [(np.stack([samples] * 2, axis=axis), 8000) for axis in (0, 1)]
    for form in forms:
        assert verifier.verify("ada", form).score == pytest.approx(expected, abs=1e-3)
    succeeds("verify", "--store", "store", "--id", "ada", "--json", take(4))
    assert json.loads(capsys.readouterr().out)["score"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus"), ("a.opus", "libopus")]
)
def test_phone_recordings_open(verifier, take, tmp_path, name, codec):
    frame = av.AudioFrame.from_ndarray(
        soxr.resample(samples_of(take(4)), 8000, 48000)[None], "flt", "mono"
    )
    frame.sample_rate = 48000
    with av.open(name, "w") as file:
        stream = file.add_stream(codec, rate=48000)
        file.mux(stream.encode(frame) + stream.encode(None))
    result = verifier.verify("ada", name)
    assert result and result == verifier.verify("ada", (tmp_path / name).read_bytes())
    with pytest.raises(InputError, match="the bytes"):
        verifier.verify("ada", (tmp_path / name).read_bytes()[:30])


def test_padding_and_a_tap_change_little(verifier, take):
    samples = samples_of(take(4))
    room = RANDOM.normal(0, samples[:400].std(), 24000)
    room[3000:3800] += RANDOM.normal(size=800) * np.exp(-np.arange(800) / 100)
    for before, after in ((room[:12000], room[12000:]), (np.zeros(9000), np.zeros(100))):
        score = verifier.verify("ada", (np.r_[before, samples, after], 8000)).score
        assert score == pytest.approx(verifier.verify("ada", take(4)).score, abs=1.5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: x * 0, "no_speech"),
        (lambda x: x[:0], "no_speech"),
        (lambda x: x * 0 + 1, "no_speech"),
        (lambda x: x[2000:2300], "no_speech"),
        (lambda x: np.r_[x, np.nan], "no_speech"),
        (lambda x: RANDOM.normal(size=len(x)), "no_speech"),
        (lambda x: np.sin(0.3 * np.arange(len(x))), "no_speech"),
        (lambda x: np.sin(0.3 * np.arange(len(x))) * np.hanning(len(x)) ** 4, "mismatch"),
        (lambda x: x[:3500], "mismatch"),
        (lambda x: x[3500:], "mismatch"),
        (lambda x: x[::-1], "mismatch"),
        (lambda x: np.tile(x, 5), "mismatch"),
        (lambda x: np.tile(x, 30), "too_long"),
    ],
)
def test_junk_is_rejected_with_its_reason(verifier, take, change, reason):
    result = verifier.verify("ada", (change(samples_of(take(4))), 8000))
    assert (result.accepted, result.reason) == (False, reason)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda take: samples_of(take(3)) * 0, "is silent"),
        (lambda take: (samples_of(take(3)) * 40).clip(-1, 1), "is clipped beyond use"),
        (
            lambda take: (
                samples_of(take(3))
                * np.interp(range(9024), [2000, 2100, 2500, 2600], [0.01, 1, 1, 0.01])
                * (np.arange(9024) < 2700)
                + RANDOM.normal(0, 0.002, 9024)
            ),
            "is too short",
        ),
        (lambda take: samples_of(take(1))[37:] / 2, "is a copy of take 1"),
        (lambda take: samples_of(take(3, "sushi")), "is a different phrase"),
    ],
)
def test_enrolment_names_the_bad_take_and_stores_nothing(take, trained, change, problem):
    soundfile.write("bad.wav", change(take), 8000)
    command = ("enroll", "--store", "store", "--background", trained, "--id", "ada")
    message = fails(*command, take(1), "bad.wav", take(2))
    assert f"take 2 (bad.wav) {problem}" in message and len(message.splitlines()) == 1
    assert not os.path.exists("store")


def test_added_takes_must_match_and_be_new(verifier, take):
    for unfit, problem in ((take(4, speaker=2), "does not match"), (take(2), "is a copy")):
        with pytest.raises(BadTakes, match=problem):
            verifier.add_takes("ada", [take(4), unfit])
    assert verifier.ids() == {"ada": 3}
    succeeds("enroll", "--store", "store", "--id", "ada", "--add", take(4))
    assert verifier.ids() == {"ada": 4} and verifier.verify("ada", take(5))


def test_an_id_is_replaced_only_on_request(verifier, take):
    command = (
        "enroll",
        "--store",
        "store",
        "--id",
        "ada",
        *(take(n, speaker=2) for n in (1, 2, 3)),
    )
    assert "already enrolled" in fails(*command)
    assert verifier.verify("ada", take(4))
    succeeds(*command, "--replace")
    assert verifier.verify("ada", take(4, speaker=2)) and not verifier.verify("ada", take(4))


def test_ids_are_only_names_and_the_store_is_private(verifier, take, tmp_path, capsys):
    for name in ("../out", "'; DROP TABLE voiceprints; --", "Zoe\u0308 김"):
        verifier.enroll(name, [take(1), take(2)])
    assert verifier.verify("Zoë 김", take(4))
    with pytest.raises(InputError, match="printable"):
        verifier.enroll("two\nlines", [take(1)])
    assert [(p.name, p.stat().st_mode & 0o77) for p in tmp_path.rglob("*")] == [
        ("store", 0),
        ("voiceprints.sqlite", 0),
    ]
    succeeds("remove", "--store", "store", "--id", "../out")
    assert b"../out" not in (tmp_path / "store/voiceprints.sqlite").read_bytes()
    assert "not enrolled" in fails("remove", "--store", "store", "--id", "../out")
    succeeds("list", "--store", "store")
    assert capsys.readouterr().out.splitlines()[1:] == ["Zoë 김\t2", "ada\t3"]


def test_identification_raises_its_threshold_with_the_store(verifier, take):
    verifier.false_accept_rate = 0.1
    alone = verifier.identify(take(4))
    for speaker in (2, 4, 5):
        verifier.enroll(f"s{speaker}", [take(n, speaker=speaker) for n in (1, 2, 3)])
    among = verifier.identify(take(4))
    assert (among.id, among.score) == ("ada", alone.score) and among.threshold > alone.threshold
    assert verifier.identify(take(4, "moon", 7)).id is None
    assert attempt("identify", "--store", "store", take(4, "moon", 7))[0] == 1


def test_exit_codes(verifier, take, monkeypatch):
    command = ("verify", "--store", "store", "--id", "ada")
    assert subprocess.run([PYSPK, *command, take(4, speaker=2)]).returncode == 1
    assert "gone.wav" in fails(*command, "gone.wav")
    assert "such as 0.01" in fails(*command, "--false-accept-rate", 1, take(4))
    assert "not a voiceprint store" in fails("verify", "--store", "typo", "--id", "ada", take(4))
    monkeypatch.setattr(verifier_module, "analyse", lambda *_: 1 / 0)
    assert attempt(*command, take(4))[0] == 2


def test_one_verifier_serves_threads_and_sees_other_processes(verifier, take):
    verifier.warm_up()
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: verifier.verify("ada", take(4)), range(64)))) == 1
    subprocess.run([PYSPK, "remove", "--store", "store", "--id", "ada"], check=True)
    assert verifier.verify("ada", take(4)).reason == "unknown_id"


WRITER = """
import sys, pyspk
name, background, *takes = sys.argv[1:]
verifier = pyspk.Verifier("store", background=background)
for n in range(10_000):
    verifier.enroll(f"{name}{n}", takes)
    print(f"{name}{n}", flush=True)
"""


def test_two_writers_who_are_killed_lose_nothing_that_they_confirmed(take, trained):
    arguments = (trained, take(1), take(2), take(3))
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, name, *arguments], stdout=subprocess.PIPE, text=True
        )
        for name in "ab"
    ]
    confirmed = [writer.stdout.readline().strip() for writer in writers for _ in range(20)]
    for writer in writers:
        time.sleep(RANDOM.uniform(0, 0.02))
        writer.kill()
        confirmed += writer.communicate()[0].split()
        assert writer.returncode == -signal.SIGKILL
    verifier = Verifier("store")
    assert set(confirmed) <= set(verifier.ids())
    assert all(verifier.verify(name, take(4)) for name in verifier.ids())


def test_a_store_keeps_its_own_background(take, trained, tmp_path, monkeypatch):
    Verifier("store").enroll("ada", [take(1), take(2)])
    before = Verifier("store").verify("ada", take(4))
    monkeypatch.setattr(background, "SHIPPED", trained)  # as after an upgrade
    Verifier("store").enroll("bob", [take(1), take(2)])
    assert [Verifier("store").verify(name, take(4)).score for name in ("ada", "bob")] == [
        before.score
    ] * 2
    with pytest.raises(InputError, match="another background"):
        Verifier("store", background=trained).enroll("eve", [take(1)])


def test_foreign_stores_and_backgrounds_are_refused(verifier, take, tmp_path):
    sqlite3.connect("store/voiceprints.sqlite").execute(
        "PRAGMA user_version = 3"
    ).connection.close()
    assert "format version 3" in fails("list", "--store", "store")
    file = io.BytesIO()
    np.savez(file, header=np.array([print], object))
    (tmp_path / "background.ark").write_bytes(file.getvalue())
    assert "not a background model" in fails(
        "enroll", "--store", "new", "--background", ".", "--id", "a", take(1)
    )


def test_calibration_sets_the_rate_for_the_voices_in_the_folder(take, tmp_path, capsys):
    """The shipped background knows nothing like these voices."""
    words = ("fish", "lemon", "moon", "salami", "sushi", "machine")
    for speaker, word, number in np.ndindex(12, 6, 5):
        link = tmp_path / f"own/{speaker}/{word}/{number}.wav"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(take(number + 1, words[word], speaker + 1))
    (tmp_path / "own/0/0/5.wav").symlink_to(tmp_path / "own/0/0/1.wav")
    write_files(tmp_path, {"own/notes.txt": "", "own/0/0/.DS_Store": ""})
    verifier = Verifier("store", false_accept_rate=0.05)
    for speaker, word in np.ndindex(12, 6):
        verifier.enroll(f"{speaker} {word}", [take(n, words[word], speaker + 1) for n in (1, 2, 3)])
    before = verifier.verify("0 3", take(4))
    message = succeeds("calibrate", "--store", "store", "own")
    assert "5.wav is a copy" in message
    assert "notes.txt" in message and "DS_Store" not in message
    assert "288 true" in capsys.readouterr().out
    assert verifier.verify("0 3", take(4)).score != before.score
    results = np.array(
        [
            [bool(verifier.verify(f"{a} {w}", take(5, words[w], b + 1))) for w in range(6)]
            for a, b in np.ndindex(12, 12)
        ]
    )
    is_true = np.eye(12, dtype=bool).ravel()
    assert 0.02 < results[~is_true].mean() < 0.08 and results[is_true].mean() > 0.4
    assert "3 speakers or more" in fails("calibrate", "--store", "store", "own/0")


def test_the_batch_step_enrols_what_it_can_and_rejects_the_rest(take, trained, tmp_path):
    soundfile.write("silent.wav", np.zeros(8000), 8000)
    files = {
        "a-1": take(1),
        "a-2": take(2),
        "a-3": take(3, "sushi"),
        "a-4": take(4),
        "b-1": "silent.wav",
    }
    for name, keys in (("enroll", ["a-1", "a-2", "a-3", "b-1"]), ("test", ["a-4", "b-1"])):
        tables = {
            "wav.scp": [f"{k} {files[k]}" for k in keys],
            "utt2spk": [f"{k} {k[0]}" for k in keys],
        }
        write_files(tmp_path / name, {table: "\n".join(lines) for table, lines in tables.items()})
    assert "rejected, for b" in succeeds("enroll-data", "--background", trained, "enroll", "models")
    listed = (tmp_path / "models/unusable_takes").read_text().splitlines()
    assert (tmp_path / "models/voiceprints.ark").stat().st_mode & 0o77 == 0
    assert [line[:13] for line in listed] == ["a-3 is a diff", "b-1 is silent"]
    write_files(tmp_path, {"trials": "a a-4\nb a-4\na b-1\n"})
    assert "b-1 is silent" in succeeds("verify-trials", "models", "test", "trials", "out")
    true, unmade, silent = read_scores(tmp_path / "out/scores").values()
    assert true > float((tmp_path / "out/threshold").read_text()) and unmade == silent == -1e10
    assert "4 speakers or more" in fails(
        "train-background", write_files(tmp_path / "test", {"text": "a-4 x\nb-1 x\n"}), "bg"
    )


def test_slips_of_a_caller_are_input_errors(verifier, take):
    slips = {
        "an id is a string": lambda: verifier.verify(42, take(4)),
        "np.frombuffer": lambda: verifier.verify("ada", (b"pcm", 8000)),
        "is empty": lambda: verifier.verify("ada", b""),
        "cut short": lambda: verifier.verify("ada", take(4).read_bytes()[:-2000]),
        "a list of": lambda: verifier.enroll("bob", take(1)),
    }
    for message, slip in slips.items():
        with pytest.raises(InputError, match=message):
            slip()
    assert pickle.loads(pickle.dumps(BadTakes({"a": "is silent"}))).problems == {"a": "is silent"}


def test_a_damaged_voiceprint_stops_only_its_own_id(verifier, take):
    verifier.enroll("bob", (take(n, speaker=2) for n in (1, 2, 3)))
    connection = sqlite3.connect("store/voiceprints.sqlite", isolation_level=None)
    connection.execute("UPDATE voiceprints SET matrix = substr(matrix, 1, 99) WHERE id = 'bob'")
    connection.close()
    assert "bob" in fails("verify", "--store", "store", "--id", "bob", take(4))
    assert "skipping bob" in succeeds(
        "identify", "--store", "store", "--false-accept-rate", 0.1, take(4)
    )
    verifier.enroll("bob", [take(1), take(2)], replace=True)
