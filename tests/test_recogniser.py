import shutil
import unicodedata

import numpy as np
import pytest
from helpers import fails, feature_dir, features_of, succeeds, write_files

from pyspk.acoustic.model_dir import ModelDir
from pyspk.errors import InputError
from pyspk.evaluation.wer import word_errors
from pyspk.kaldi.lang import read_lang
from pyspk.kaldi.table import read_archive
from pyspk.kaldi.text import read_transcripts

BY_UTTERANCE = ("--cmvn-scope", "utterance")


def test_a_word_with_unseen_contexts_is_recognised(data, tmp_path):
    text = read_transcripts(data / "fold0/train/text")
    lists = {
        "seen": "".join(f"{key}\n" for key in text if text[key] != ["melon"]),
        "unseen": "".join(f"{key}\n" for key in text if text[key] == ["melon"]),
    }
    for name in write_files(tmp_path / "lists", lists).iterdir():
        succeeds("subset-data-dir", "--utt-list", name, data / "fold0/train", name.name)
    options = (*BY_UTTERANCE, "--cmvn-opts", "--norm-means=false")
    succeeds("train-mono", *options, "--totgauss", 0, "seen", data / "lang", "mono")
    succeeds("train-deltas", 45, 0, "seen", data / "lang", "mono", "tri")
    succeeds("mkgraph", data / "lang_test", "tri", "tri/graph")
    succeeds("decode", "tri/graph", "unseen", "tri/decode")
    heard = list(read_transcripts(tmp_path / "tri/decode/hyp.txt").values())
    assert heard.count(["melon"]) > 0.7 * len(heard)
    assert ModelDir.read(tmp_path / "tri").model.mixtures.num_pdfs == 45


def test_mixtures_grow_and_do_not_depend_on_threads(data, tmp_path):
    for threads in (1, 3):
        arguments = ("--totgauss", 120, "--nj", threads, data / "trimmed/clean", data / "lang")
        succeeds("train-mono", *BY_UTTERANCE, *arguments, f"nj{threads}")
    assert (tmp_path / "nj1/final.mdl").read_bytes() == (tmp_path / "nj3/final.mdl").read_bytes()
    assert len(ModelDir.read(tmp_path / "nj1").model.mixtures.weights) == 120
    log = (tmp_path / "nj1/log/train_mono.log").read_text().splitlines()
    likelihoods = [float(line.split()[-1]) for line in log if "iteration" in line]
    assert len(likelihoods) == 16 and (np.diff(likelihoods) > -0.05).all()
    assert likelihoods[-1] > likelihoods[0] + 3


@pytest.fixture
def toy(tmp_path):
    """Sentences whose frames say which phone they are, so that the true alignment is known."""
    lexicon = {"ab": ["a b", "c b"], "ca": ["c a"]}
    write_files(
        tmp_path, {"dict/lexicon.txt": "".join(f"{w} {p}\n" for w in lexicon for p in lexicon[w])}
    )
    succeeds("prepare-lang", "dict", "", "tmp", "lang")
    phone_ids, random = read_lang(tmp_path / "lang").phones, np.random.default_rng(0)
    matrices, text, truth = {}, "", {}
    for number in range(120):
        key, words = f"s-{number:03d}", random.choice(list(lexicon), random.integers(1, 4))
        phones = ["SIL"] * (number % 4 > 0)
        for word in words:
            phones += str(random.choice(lexicon[word])).split() + ["SIL"] * (random.uniform() < 0.5)
        truth[key] = [phone_ids[phone] for phone in phones]
        frames = np.repeat(np.eye(5)[truth[key]], random.integers(8, 14, len(phones)), axis=0)
        matrices[key] = frames + random.normal(0, 0.1, frames.shape)
        text += f"{key} {' '.join(words)}\n"
    write_files(feature_dir(tmp_path / "toy", matrices), {"text": text})
    return truth


def test_a_flat_start_finds_optional_silences_and_pronunciations(toy, tmp_path):
    succeeds(
        "train-mono", "--cmvn-opts", "--norm-means=false", "--totgauss", 0, "toy", "lang", "mono"
    )
    transitions = ModelDir.read(tmp_path / "mono").model.transitions
    found = {
        key: transitions.phone[alignment[transitions.phone_starts(alignment)]].tolist()
        for key, alignment in read_archive(tmp_path / "mono/ali.1.gz")
    }
    assert sum(found[key] == toy[key] for key in toy) >= 0.95 * len(toy)


def test_constant_features_give_a_finite_model(data, tmp_path):
    source = feature_dir(
        tmp_path / "flat", {"a-1": np.ones((40, 3)), "a-2": np.ones((30, 3))}, "moon"
    )
    succeeds("train-mono", *BY_UTTERANCE, source, data / "lang", "mono")
    succeeds("train-deltas", 100, 200, source, data / "lang", "mono", "tri")
    assert "has a word to adapt on" in fails("adapt", source, data / "lang", "tri", "adapt")
    assert ModelDir.read(tmp_path / "tri").model.mixtures.variances.min() > 0


def test_faults_in_training_data_are_named(data, tmp_path):
    matrices = {"a-1": np.ones((40, 3)), "a-2": np.ones((4, 3))}
    command = ("train-mono", *BY_UTTERANCE, "bad", data / "lang", "mono")
    feature_dir(tmp_path / "bad", matrices, "mooon")
    assert "not in the lexicon: mooon (in a-" in fails(*command)
    feature_dir(tmp_path / "bad", matrices, "moon")
    assert "too few frames for the states of their transcripts: a-2" in fails(*command)
    assert "compute_cmvn_stats.sh" in fails("train-mono", "bad", data / "lang", "mono")
    assert not (tmp_path / "mono/final.mdl").exists()


def test_an_undecodable_utterance_counts_as_an_error(data, exp, tmp_path):
    frames = features_of(data / "fold0/train")["s01-fish-01"]
    source = feature_dir(
        tmp_path / "source", {"a-1": frames, "a-2": frames[:3]}, "fish", data / "fold0/train"
    )
    model = shutil.copytree(
        exp / "tri_mfcc", tmp_path / "tri", ignore=shutil.ignore_patterns("*_*_*", "refused")
    )
    assert "left empty: a-2" in succeeds("decode", model / "graph", source, model / "decode")
    assert (model / "decode/hyp.txt").read_text() == "a-1 fish\na-2\n"
    assert (model / "decode/wer").read_text() == "%WER 50.00 [ 1 / 2, 0 ins, 1 del, 0 sub ]\n"


def test_parts_that_do_not_belong_together_are_refused(data, exp, tmp_path):
    test, out = data / "fold0/test_clean", exp / "tri_mfcc/refused"
    graph = exp / "tri_mfcc/graph"
    assert "another model" in fails("decode", exp / "tri_ica/graph", test, out)
    assert "endpoints is not applied" in fails("decode", graph, data / "mfcc/clean", out)
    assert "kind is lpcc, not mfcc" in fails("decode", graph, data / "lpcc/enroll", out)
    assert "no alignment of s03" in fails(
        "train-deltas", 50, 0, test, data / "lang", exp / "mono_ali", "x"
    )
    assert "holds a model" in fails("train-ica", *BY_UTTERANCE, test, exp / "mono")
    assert "also an input" in fails("train-deltas", 50, 0, test, data / "lang", *[exp / "mono"] * 2)
    assert "--mono is not a supported" in fails("mkgraph", "--mono", "true", "a", "b", "c")
    write_files(tmp_path, {"dict/lexicon.txt": "fish f i z\n"})
    succeeds("prepare-lang", "dict", "", "tmp", "lang")
    succeeds("make-word-grammar", "lang", "lang_test")
    assert "differ in phones" in fails("mkgraph", "lang_test", exp / "mono", "graph")


@pytest.mark.parametrize(
    ("files", "oov", "message"),
    [
        ({"lexicon.txt": "yes j e s\nno\n"}, "", "lexicon.txt:2: no has no phones"),
        (
            {"lexicon.txt": "no n o\n", "nonsilence_phones.txt": "n\n"},
            "",
            "lexicon.txt:1: the phone lists lack o",
        ),
        ({"lexicon.txt": "no n o\n"}, "<UNK>", "<UNK> is not in the lexicon"),
    ],
)
def test_faults_in_the_dictionary_are_named(tmp_path, files, oov, message):
    assert message in fails(
        "prepare-lang", write_files(tmp_path / "dict", files), oov, "tmp", "lang"
    )


def test_unknown_words_become_the_oov_word(tmp_path):
    write_files(tmp_path, {"dict/lexicon.txt": "<UNK> SIL\nنعم n a m\n"})
    succeeds("prepare-lang", "dict", "<UNK>", "tmp", "lang")
    lang = read_lang(tmp_path / "lang")
    assert lang.encode_transcripts({"a": ["نعم", "what"]}) == {
        "a": (lang.words["نعم"], lang.words["<UNK>"])
    }
    with pytest.raises(InputError, match="2 of 3 words are not in the lexicon"):
        lang.encode_transcripts({"a": ["نعم", "what", "what"]})


def test_a_word_is_the_same_in_any_code_points(tmp_path):
    typed, from_macos = (unicodedata.normalize(form, "한글") for form in ("NFC", "NFD"))
    write_files(tmp_path, {"dict/lexicon.txt": f"{from_macos} h g\n"})
    succeeds("prepare-lang", "dict", "", "tmp", "lang")
    assert read_lang(tmp_path / "lang").encode_transcripts({"a": [typed, from_macos]}) == {
        "a": (1, 1)
    }
    assert word_errors({"a": [typed]}, {"a": [from_macos]}).errors == 0
