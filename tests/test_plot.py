"""Pictures of single cases, and TextGrids."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
import soundfile
from helpers import attempt, audio_dir, fails, feature_dir, shell_blocks, succeeds, write_files
from matplotlib.figure import Figure
from praatio import textgrid

from pyspk.cli import plot
from pyspk.kaldi.table import read_archive
from pyspk.kaldi.text import read_keyed

RATE = 8000
PHRASE, OTHER_PHRASE = (300, 800, 400, 700), (750, 700, 300, 280)  # the first formant, in Hz
TRIAL = ("trial", "--store", "voices", "--id", "ada")


def spoken(seed, formants=PHRASE, timbre=(), seconds=0.7):
    """A buzz through two gliding formants and the fixed ones of `timbre`, between pauses."""
    random = np.random.default_rng(seed)
    time = np.linspace(0, 1, int(seconds * RATE * random.uniform(0.95, 1.05)))
    targets = formants + random.normal(0, 20, len(formants))
    first = np.interp(time, np.linspace(0, 1, len(formants)), targets)
    harmonics = random.uniform(116, 124) * np.arange(1, 31)[:, None]
    gains = sum(1 / (1 + ((harmonics - f) / 90) ** 2) for f in (first, 2900 - 2 * first, *timbre))
    buzz = (gains * np.sin(2 * np.pi * harmonics * np.arange(len(time)) / RATE)).sum(axis=0)
    samples = np.pad(3000 * buzz * np.sin(np.pi * time) ** 0.5, RATE // 4)
    return (samples + random.normal(0, 20, len(samples))).astype(np.int16)


@pytest.fixture
def takes():
    """A store, and a data directory of its takes."""
    names = ("one", "two", "three")
    for seed, name in enumerate(names):
        soundfile.write(f"{name}.wav", spoken(seed), RATE)
    succeeds("enroll", "--store", "voices", "--id", "ada", *(f"{name}.wav" for name in names))
    rows = {"wav.scp": "{0} {0}.wav\n", "utt2spk": "{0} ada\n"}
    files = {table: "".join(map(row.format, sorted(names))) for table, row in rows.items()}
    return write_files(Path("takes"), files)


@pytest.fixture
def drawn(monkeypatch):
    """Runs `pyspk plot`, and returns its axes, without the time that rendering takes."""
    figures = []

    def picture_of(case, subject, form):
        figures.append(Figure())
        case.draw(figures[-1])
        return b""

    def run(*arguments):
        succeeds("plot", *arguments, "out.png")
        return figures[-1].axes

    monkeypatch.setattr(plot, "picture_of", picture_of)
    return run


def places(lines, axis=0):
    return np.array([line[0, axis] for line in lines.get_segments()])


def lpcc(data):
    conf = Path(__file__).parent.parent / "conf/lpcc.conf"
    succeeds("make-lpcc", "--nj", 1, "--lpcc-config", conf, data)


def test_the_segments_drawn_are_those_of_the_step(drawn):
    data = audio_dir(Path("data"), ["a-1"])
    soundfile.write(data / "a-1.wav", np.pad(spoken(0), 2000).repeat(2), 2 * RATE)
    lpcc(data)
    succeeds("segment", "--nj", 1, data, "cut")
    ((_, frames),) = read_archive(Path("cut/boundaries.ark"))
    for recording in (["--data", data, "a-1"], [data / "a-1.wav"]):
        top, energy, variation = drawn("segments", *recording)
        np.testing.assert_allclose(places(top.collections[0]), frames / 100)
        curve, threshold = (line.get_ydata() for line in energy.lines)
        assert np.flatnonzero(curve >= threshold[0])[[0, -1]].tolist() == [
            frames[0],
            frames[-1] - 1,
        ]
        assert len(variation.lines[1].get_xdata()) == len(frames) - 1


def test_dtw_carries_boundaries_as_enrolment_does(takes, drawn):
    lpcc(takes)
    succeeds("enroll-data", "--nj", 1, "--method", "level_building_dtw", takes, "models")
    succeeds("segment", "--nj", 1, takes, "cut")
    carried, own = (dict(read_archive(Path(each, "boundaries.ark"))) for each in ("models", "cut"))
    (a,) = [key for key in own if np.array_equal(own[key], carried[key])]
    b = min(own.keys() - {a})
    left, _, below, _ = drawn("dtw", "--data", takes, a, b)
    np.testing.assert_allclose(places(below.collections[0]), carried[a] / 100)
    np.testing.assert_allclose(places(left.collections[0], axis=1), carried[b] / 100)


@pytest.mark.parametrize(
    "samples, words",
    [
        (spoken(3), "accepted"),
        (spoken(3, timbre=(1100, 2700, 3400)), "may be another voice"),
        (spoken(3, OTHER_PHRASE), "may be another phrase"),
        (spoken(3, seconds=0.1), "of the usual length, too little"),
        (spoken(3)[4000:4900], "too short to hold the phrase"),
        (np.tile(spoken(3), 3), "lies outside the phrase"),
        (spoken(3)[:1900], "holds no speech"),
        (np.zeros(0, np.int16), "silent or empty"),
        (np.full(RATE, np.nan), "NaN"),
        (np.tile(spoken(3), 30), "longer than 30 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("error")
def test_a_trial_has_the_verdict_of_verify_and_a_reason(takes, drawn, capsys, samples, words):
    soundfile.write("x.wav", samples, RATE, "FLOAT" if samples.dtype == float else None)
    attempt("verify", *TRIAL[1:], "--json", "x.wav")
    result = json.loads(capsys.readouterr().out)
    axes, line = drawn(*TRIAL, "x.wav"), capsys.readouterr().out
    assert words in line and line.startswith("accepted" if result["accepted"] else "rejected")
    if result["score"] is not None:
        assert f"(score {result['score']:.2f}, threshold {result['threshold']:.2f})" in line
        *ratios, score = (bar.get_x() + bar.get_width() for bar in axes[4].patches)
        assert score == pytest.approx(result["score"]) and 0 <= min(ratios) - score < 1.5


def test_a_model_directory_gives_the_same_trial_as_a_store(takes, drawn, capsys):
    succeeds("enroll-data", "--nj", 1, takes, "models")
    drawn(*TRIAL, "two.wav")
    drawn("trial", "--model-dir", "models", "--id", "ada", "--data", takes, "two")
    first, second = capsys.readouterr().out.splitlines()
    assert first == second
    assert "no model" in fails("plot", "trial", "--model-dir=models", "--id=b", "two.wav", "o.png")


def test_the_commands_of_the_docs(takes):
    with av.open("attempt.m4a", "w") as file:
        stream = file.add_stream("aac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(spoken(3)[None], "s16", "mono")
        frame.sample_rate = RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    for line in shell_blocks("docs/plots.md", "# Looking at one case").splitlines():
        succeeds(*(words := shlex.split(line))[1:])
        assert Path(words[-1]).read_bytes().startswith(b"<?xml" if "svg" in line else b"\x89PNG")


def test_names_stay_text(takes):
    os.rename("one.wav", name := "<b>$\\x$ & مرحبا\x01.wav")
    succeeds("plot", "segments", name, "out.SVG")
    assert name.replace("\x01", "?") in ElementTree.parse("out.SVG").getroot().itertext()


def test_bad_input_writes_nothing(takes):
    os.symlink("one.wav", "audio.png")
    os.link("voices/voiceprints.sqlite", "store.png")
    soundfile.write("long.wav", np.tile(spoken(0), 30), RATE)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for words, *arguments in [
        ("also an input", "segments", "one.wav", "audio.png"),
        ("also an input", "segments", "--data", takes, "one", "audio.png"),
        ("also an input", *TRIAL, "one.wav", "store.png"),
        ("extension", "dtw", "one.wav", "two.wav", "three.wav"),
        ("no such directory", "segments", "one.wav", "nowhere/out.png"),
        ("cannot read", "segments", "none.wav", "out.png"),
        ("too long", "dtw", "one.wav", "long.wav", "out.png"),
        ("did you mean three", "segments", "--data", takes, "thre", "out.png"),
        ("not enrolled", *TRIAL[:-1], "bob", "one.wav", "out.png"),
    ]:
        assert words in fails("plot", *arguments)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_help_needs_no_matplotlib():
    code = "import sys, pyspk.cli.plot; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_textgrids_hold_the_segments_whatever_the_ids():
    keys = ["plain", "Ada", "ada", "../../up", "a/b", "a_b", 'say"hi""', "é", "e\u0301", "ع" * 200]
    random = np.random.default_rng(0)
    matrices = {key: random.normal(size=(40, 11)) for key in sorted(keys)}
    for matrix in matrices.values():
        matrix[10:30, 0] += 100
    data = feature_dir(Path("data"), matrices)
    spans = {key: (n + 0.25, n + 0.75) for n, key in enumerate(matrices)}
    write_files(data, {"segments": "".join(f"{k} tape {a} {b}\n" for k, (a, b) in spans.items())})
    succeeds("segment", "--nj", 1, data, "deep/out")

    paths, labelled = list(Path().rglob("*.TextGrid")), {}
    assert {path.parent for path in paths} == {Path("deep/out/textgrids")}
    assert len({path.name.casefold() for path in paths}) == len(keys)
    assert "plain.TextGrid" in {path.name for path in paths}
    for path in paths:
        tier = textgrid.openTextgrid(path, includeEmptyIntervals=True).getTier("segments")
        starts, ends, labels = zip(*tier.entries, strict=True)
        assert starts == (0, *ends[:-1]) and labels[0] == labels[-1] == ""
        start, end = spans[labels[1].rpartition("-")[0]]
        assert (starts[1], ends[-1]) == pytest.approx((start + 0.1, end))
        labelled |= {label: f"tape {a:.3f} {b:.3f}" for a, b, label in tier.entries if label}
    assert labelled == read_keyed(Path("deep/out/segments"))
