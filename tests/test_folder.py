"""`./run.sh --corpus folder`: finding, checking and splitting a user's own recordings."""

import dataclasses
import json
import os
import shutil
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from helpers import ROOT, fails, script, succeeds, voiced, write_files

from pyspk.features.audio_source import apply_to_audio, recordings_of
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import read_transcripts
from pyspk.kaldi.trials import iterate_trials
from pyspk.records import format_record

GRID = [(s, p, t) for s in ("ann", "bob", "cy") for p in ("go on", "stop") for t in (1, 2, 3, 10)]


def record(path, seed=None, rate=8000, **options):
    seed = len(list(Path("corpus").rglob("*"))) if seed is None else seed
    (path := Path("corpus", path)).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, voiced(seed, 0.3, rate), rate, **options)
    return path


def corpus_named(name, grid=GRID):
    return [record(name.format(*fields), seed) for seed, fields in enumerate(grid)]


@pytest.fixture
def prepare(monkeypatch, tmp_path):
    """Stage 1's first script, in this process. Returns its messages."""
    monkeypatch.syspath_prepend(ROOT / "local")
    from settings import merged_settings

    def run(expect=succeeds, **changes):
        with monkeypatch.context() as patch:
            patch.chdir(ROOT)
            settings = merged_settings("folder", "", Counter())
        values = format_record(dataclasses.asdict(settings) | changes)
        write_files(tmp_path, {"exp/settings.json": values})
        return expect(
            "run", ROOT / "local/prepare_folder.py", "exp/settings.json", "corpus", "data"
        )

    return run


def left(name):
    return Path("data/local", name).read_text()


def outcome():
    """The samples, speaker and text of each utterance, and how they are split."""
    data = DataDir(Path("data/clean"))
    samples = apply_to_audio(lambda _, audio: audio.samples.tolist(), -1, recordings_of(data))
    lists = {name: left(name) for name in ("trials", "enroll.list", "fold1/test.list", "test_text")}
    return dict(samples), data.utt2spk, data.transcripts(), lists


def table_of(paths, line):
    rows = zip(paths, GRID, strict=True)
    return [
        line.format(path.relative_to("corpus"), speaker, text) for path, (speaker, text, _) in rows
    ]


def as_table(header, line, name="list.csv", end="\n"):
    def make():
        rows = table_of(corpus_named("audio/{2}-{1}-{0}.wav"), line)
        Path("corpus", name).write_text(end.join([header, *reversed(rows)]), newline="")

    return make


def padded_stereo():
    for path in corpus_named("{}/{}/{}.wav"):
        samples = np.pad(soundfile.read(path, dtype="int16")[0], (3000, 777))
        soundfile.write(path.with_suffix(".FLAC"), np.c_[samples, samples], 8000)
        path.unlink()


LAYOUTS = {
    "wrapped": (lambda: corpus_named("my export/{}/{}/take {}.WAV"), {}),
    "padded": (padded_stereo, {}),
    "flat": (lambda: corpus_named("{1}_{0}_{2}.flac"), {"pattern": "{phrase}_{speaker}_{take}"}),
    "nested": (
        lambda: corpus_named("x/{1}/{0}-{2}.wav"),
        {"pattern": "{phrase}/{speaker}-{take}.wav"},
    ),
    "csv": (as_table("path,speaker,text", "{},{},{}"), {}),
    "excel": (
        as_table("\ufeffTakes\r\n\r\nText; Speaker ID; File", '"{2}"; {1}; {0}', end="\r\n"),
        {},
    ),
    "underscores": (
        lambda: corpus_named("{}/{}/{}.wav") and os.rename("corpus/cy/go on", "corpus/cy/go_on"),
        {},
    ),
    "tsv": (as_table("path\tspeaker\ttext\tage", "./{}\t{}\t{}\t30", "a.txt"), {"table": "a.txt"}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_what_the_plain_tree_gives(prepare, name):
    corpus_named("{}/{}/{}.wav")
    prepare()
    expected = outcome()
    assert expected[0]["ann-go_on-04"] == voiced(3, 0.3).tolist()  # take 10 comes last
    shutil.rmtree("corpus")
    make, settings = LAYOUTS[name]
    make()
    prepare(**settings)
    assert outcome() == expected and not left("left_out")


def test_uneven_takes_are_split_so_that_nothing_is_tested_on_itself(prepare):
    random = np.random.default_rng(0)
    counts = {(f"s{s}", f"p{p}"): random.integers(7) for s in range(5) for p in range(4)}
    corpus_named("{}/{}/{}.wav", [(*key, n) for key, count in counts.items() for n in range(count)])
    prepare()
    speaker_of = DataDir(Path("data/clean")).utt2spk
    assert len(speaker_of) == sum(counts.values())
    held_out = []
    for fold in range(3):
        train, test, adapt = (
            set(left(f"fold{fold}/{name}.list").split()) for name in ("train", "test", "adapt2")
        )
        assert not {speaker_of[key] for key in train} & {speaker_of[key] for key in test | adapt}
        assert adapt and not adapt & test and {key[-2:] for key in adapt} == {"01"}
        held_out += left(f"fold{fold}/held_out.list").split()
    assert sorted(held_out) == list(speaker_of)
    enrolled = left("enroll.list").split()
    assert Counter(key[:-3] for key in enrolled) == {
        "-".join(key): min(count - 1, 3) for key, count in counts.items() if count > 1
    }
    for kind, shared in (("impostor", 1), ("wrong_phrase", 0)):
        for _, (model, key, is_target) in iterate_trials(Path(f"data/local/trials_{kind}")):
            assert key not in enrolled and is_target == (key[:-3] == model)
            assert model.split("-")[shared] == key.split("-")[shared]


@pytest.mark.parametrize(
    ("grid", "said"),
    [
        (GRID[:8], "Recognition is skipped: it needs two speakers"),
        (
            [row for row in GRID if row[1] == "stop"],
            "Recognition is skipped: everyone says the same",
        ),
        ([row for row in GRID if row[2] == 1], "Verification is skipped: no speaker says"),
        ([(s, f"{s}pass", t) for s, p, t in GRID if p == "stop"], "strangers say their own"),
        ([(s, f"{p} {t} {s}", 1) for s, p, t in GRID], "any sequence of the transcripts' 10 words"),
    ],
)
def test_it_runs_what_the_data_allows_and_says_why(prepare, grid, said):
    corpus_named("{}/{}/{}.wav", grid)
    prepare()
    plan = json.loads(left("plan.json"))
    assert said in left("summary.txt")
    assert (plan["folds"] == []) == ("Recognition is skipped" in left("summary.txt"))
    assert (plan.get("verification_methods") == []) != Path("data/local/trials").exists()


def test_strays_misnamed_files_and_copies_are_listed(prepare):
    first, *_ = corpus_named("{}/{}/{}.wav")
    write_files(
        Path("corpus"), {".DS_Store": "", "ann/._1.wav": "", "ages.csv": "file,age\n1.wav,3"}
    )
    record("bob/loose.wav")
    os.rename(record("x.wav"), b"corpus/cy/stop/caf\xe9.wav")
    record("cy/stop/touch sprung |\n.wav")
    shutil.copy(first, first.with_name("z copy.wav"))
    Path("corpus/ann/again").symlink_to("..")
    prepare()
    assert len(DataDir(Path("data/clean")).utt2spk) == len(GRID)
    reasons = [line.split("\t")[1] for line in left("left_out").splitlines()]
    for reason, cause in zip(
        reasons,
        ("extension", "a copy of ann/go on/1.wav", "not named", "UTF-8", "line break"),
        strict=True,
    ):
        assert cause in reason
    assert "Left out (5;" in left("summary.txt")


def test_one_recording_under_every_name_leaves_nothing(prepare):
    for speaker in ("ann", "bob"):
        record(f"{speaker}/stop/1.wav", seed=0)
    assert "no recording is left: " in prepare(fails)


def test_odd_recordings_spoil_nothing_for_the_others(prepare):
    first, *_ = corpus_named("{}/{}/{}.wav", [*GRID[:16], ("solo", "stop", 1)])
    shutil.copy(first, "corpus/bob/stop/99.wav")
    for take in (1, 2):
        long = np.concatenate([voiced(take + n, 0.5) for n in range(24)])
        soundfile.write(record(f"ann/a speech/{take}.wav"), long, 8000)
    prepare()
    assert "these only train: solo" in left("summary.txt") and left("fold1/adapt2.list")
    assert "ann/go on/1.wav\tis also bob/stop/99.wav" in left("left_out")
    assert "speech" in left("recognition.list") and "speech" not in left("trials")
    assert "needs 4 of those, not 1" in prepare(fails, background="held_out")


def test_bad_recordings_are_all_named_and_skipped_only_on_request(prepare):
    paths = corpus_named("{}/{}/{}.wav")
    paths[0].write_bytes(paths[0].read_bytes()[:999])
    soundfile.write(paths[1], np.zeros(8000), 8000)
    soundfile.write(paths[2], voiced(0, 0.05), 8000)
    record("bob/stop/20.wav", rate=6000)
    write_files(Path("corpus"), {"cy/stop/20.wma": "x" * 99})
    message = prepare(fails)
    for cause in ("5 of 26", "cut short", "silent", "50 ms", "20.wav: sampled at 6000", "ffmpeg"):
        assert cause in message
    assert not Path("data/clean").exists()
    prepare(skip_bad=True)
    assert (
        len(left("left_out").splitlines()) == 5 and len(DataDir(Path("data/clean")).utt2spk) == 21
    )


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("{}_{}_{}.wav", {}, "--pattern '{speaker}_{phrase}_{take}'"),
        ("{0}/day {2}/{1}/{2}.wav", {}, "are not at"),
        ("{}_{}_{}.wav", {"pattern": "{speaker}-{take}"}, "no file in"),
        ("{}_{}_{}.wav", {"pattern": "{speaker}_stop_{take}"}, "12 of 24 recordings would be left"),
        ("{}_{}_{}.wav", {"pattern": "{speakr}_*"}, "did you mean speaker?"),
        ("ann/{1}{2}{0}/1.wav", {}, "allow neither task"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(prepare, name, settings, message):
    corpus_named(name)
    assert message in prepare(fails, **settings)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a.wav,ann,hello\n", "with a header line"),
        ("path,speaker,text\na.wav,ann,hello, you\n", "list.csv:2: has 4 columns"),
        ('path,speaker,text\na.wav,ann,"hello\nb.wav,ann,hi\n', "list.csv:2: unexpected end"),
        ("path,speaker,text\n\na.wav,,hello\n", "list.csv:3: the speaker is empty"),
        ("path,speaker,text\na.wav,ann,hi\na.wav,bob,hi\n", "list.csv:3: a.wav appears twice"),
        ("path,speaker,text\nb.wav,ann,hi\n", "b.wav: No such file"),
        ("path,speaker,text\nx; touch sprung |,ann,hi\n", "| at the end"),
    ],
)
def test_faults_in_a_table_are_named(prepare, table, message):
    record("a.wav")
    write_files(Path("corpus"), {"list.csv": table})
    assert message in prepare(fails) and not Path("sprung").exists()


def test_a_kaldi_directory_with_relative_paths_pipes_segments_and_awkward_ids(prepare):
    for number in (1, 13):
        long = np.concatenate([voiced(number + n, 0.3) for n in range(4)])
        soundfile.write(record(f"audio/{number}.wav"), long, 8000)
    keys = [(speaker, n) for speaker in (13, 1) for n in range(4)]
    files = {
        "wav.scp": "r1\taudio/1.wav\r\nr13 cat audio/13.wav |",
        "segments": "".join(
            f"{s}_{n} r{s} {0.3 * n:.1f} {[0.3, 0.6, 0.9, -1][n]}\n" for s, n in keys
        ),
        "utt2spk": "".join(f"{s}_{n} {s}\n" for s, n in keys),
    }
    write_files(Path("corpus"), files)
    prepare()
    succeeds("validate-data-dir", "--no-feats", "data/clean")
    data = DataDir(Path("data/clean"))
    heard = dict(apply_to_audio(lambda _, audio: audio.samples, -1, recordings_of(data)))
    np.testing.assert_array_equal(heard["13-13_3"], np.trim_zeros(voiced(16, 0.3)))
    assert "there are no transcripts" in left("summary.txt")
    assert left("verify.list") == "1-1_3\n13-13_3\n"


def test_a_lexicon_spells_the_phrases_and_names_the_words_that_it_lacks(prepare):
    corpus_named(
        "{}/{}/{}.wav", [(s, "Stop!" if (s, p) == ("cy", "stop") else p, t) for s, p, t in GRID]
    )
    write_files(Path("corpus"), {"lexicon.txt": "GO g o\nON o n\nON a n\nUNSAID z\n"})
    assert "ann/stop/1.wav: the lexicon lacks stop" in prepare(fails)
    write_files(Path("corpus"), {"lexicon.txt": "GO g o\nON o n\nON a n\nSTOP s t o p\nUNSAID z\n"})
    prepare()
    assert left("dict/lexicon.txt") == "GO_ON g o a n\nGO_ON g o o n\nSTOP s t o p\n"
    assert "Stop! as STOP" in left("summary.txt")


def test_many_words_without_a_lexicon_are_spelt_by_their_letters(prepare):
    words = [
        first + second
        for first in "가나다라마바사아자차카"
        for second in "고노도로모보소오조초코토"
    ]
    sentences = [" ".join(words[n::12]) for n in range(12)]
    corpus_named("{0}{2}.wav", [(speaker, "", n) for speaker in "ab" for n in range(12)])
    rows = [f"{s}{n}.wav,{s},{text} {s}" for s in "ab" for n, text in enumerate(sentences)]
    write_files(Path("corpus"), {"a.csv": "\n".join(["path,speaker,text", *rows])})
    prepare()
    assert len(read_transcripts(Path("data/local/dict/lexicon.txt"))["나도"]) == 4


def test_from_odd_names_and_mixed_formats_to_the_report(demo, tmp_path):
    speakers = ("Ann Lee", "ann-lee", "O'Brien <b>", "김철수")
    korean = "열려라 참깨"
    phrases = {"fish": "افتح الباب", "lemon": korean, "sushi": '$(touch sprung) "x"'}
    forms = [
        ("WAV", "PCM_24", 48000),
        ("flac", None, 16000),
        ("Ogg", None, 22050),
        ("MP3", None, 44100),
    ]
    for s, speaker in enumerate(speakers):
        for p, (word, phrase) in enumerate(phrases.items()):
            folder = (
                tmp_path
                / "my voices"
                / speaker
                / unicodedata.normalize(("NFC", "NFD")[s % 2], phrase)
            )
            folder.mkdir(parents=True)
            for take in range(1, 6 - (s == p) * (s + 1)):
                samples, rate = soundfile.read(
                    demo / f"data/demo/corpus/dataset/{word}/{s + 1:08d}_NO_{take:02d}.wav"
                )
                suffix, subtype, new_rate = forms[(s + take) % 4]
                padded = np.pad(soxr.resample(samples, rate, new_rate), new_rate * (take % 2)) * 0.8
                soundfile.write(folder / f"{take}.{suffix}", padded, new_rate, subtype)
    write_files(tmp_path, {"my.yaml": "folds: [1]\nrecognition_systems: [default]"})
    options = ("--corpus", "folder", "--config", "my.yaml")
    result = script("run.sh", *options, "--corpus-dir", "my voices", cwd=tmp_path)
    assert "Found 54 recordings" in result.stdout.partition("Stage 2")[0]
    exp = tmp_path / "exp/folder"
    results = json.loads((exp / "results.json").read_text())
    assert results["recognition"]["default"]["clean"]["3"]["wer_percent"] < 20
    assert results["verification"]["default"]["clean"]["wrong_phrase"]["eer_percent"] < 10
    assert "열려라_참깨" in (exp / "recognition/default/clean_0.hyp").read_text()
    assert (
        korean in (exp / "report.html").read_text()
        and "Brien_<b>" not in (exp / "report.html").read_text()
    )
    assert not list(tmp_path.rglob("sprung")) and not (ROOT / "sprung").exists()

    (tmp_path / "my voices/.DS_Store").touch()
    script("run.sh", *options, "--stage", 9, cwd=tmp_path)
    next((tmp_path / "my voices").rglob("1.flac")).unlink()
    result = script("run.sh", *options, "--stage", 9, check=False, cwd=tmp_path)
    assert "stage 1 is out of date" in result.stderr and "--stage 0" in result.stderr
