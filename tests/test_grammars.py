"""Sentences: word loops, language models, word times and whole-word models."""

import gzip
import itertools
import math

import numpy as np
import pytest
from helpers import fails, feature_dir, succeeds, write_files

from pyspk.acoustic import graph
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.fst import read_fst
from pyspk.kaldi.lang import read_lang
from pyspk.kaldi.text import read_transcripts

LEXICON = {"ab": ["a b", "d b"], "ca": ["c a"], "sea": ["c a"], "e": ["e"]}
# ca and sea sound alike, so only the word before tells them apart.
BIGRAMS = r"""A comment that mentions \data\ in passing.
\data\
ngram 1=7
ngram 2=4

\1-grams:
-99 <s> -0.2
-0.7 </s>
-0.6 ab -0.5
-0.9 ca -0.1
-0.8 sea
-0.7 e -0.3
-1.5 zebra -0.1

\2-grams:
-0.1 ab ca
-0.3 <s> ab
-0.2 e </s>
-0.2 zebra e
\end\
"""
PLAIN = ("--cmvn-opts", "--norm-means=false")


@pytest.fixture(params=["false", "true"], ids=["plain", "position-dependent"])
def spoken(request, tmp_path):
    """A model of frames that say which phone they are, and each word's true first and last."""
    lexicon = "".join(f"{word} {phones}\n" for word in LEXICON for phones in LEXICON[word])
    write_files(tmp_path, {"dict/lexicon.txt": lexicon, "lm.arpa": BIGRAMS})
    succeeds("prepare-lang", "--position-dependent-phones", request.param, "dict", "", "x", "lang")
    random, matrices, text, times = np.random.default_rng(0), {}, "", {}
    for number in range(150):
        key, words, phones = f"s-{number:03d}", [], "_" * 10
        for word in random.choice(["ab", "sea", "e"], random.integers(1, 5)):
            words.append("ca" if word == "sea" and words[-1:] == ["ab"] else word)
            first = len(phones)
            for phone in str(random.choice(LEXICON[word])).split():
                phones += phone * random.integers(8, 14)
            times.setdefault(key, []).append((first, len(phones)))
            phones += "_" * 10 * (word == "e" or random.uniform() < 0.5)
        frames = np.eye(6)[["_abcde".index(phone) for phone in phones]]
        matrices[key] = frames + random.normal(0, 0.1, frames.shape)
        text += f"{key} {' '.join(words)}\n"
    write_files(feature_dir(tmp_path / "data", matrices), {"text": text})
    succeeds("train-mono", *PLAIN, "--totgauss", 0, "data", "lang", "mono")
    succeeds("train-deltas", 30, 60, "data", "lang", "mono", "tri")
    return times


def decode(tmp_path, lang, *options):
    succeeds("mkgraph", lang, "tri", "tri/graph")
    succeeds("decode", *options, "tri/graph", "data", "tri/decode")
    return read_transcripts(tmp_path / "tri/decode/hyp.txt")


def test_a_bigram_model_recognises_sentences_and_times_their_words(spoken, tmp_path):
    assert "zebra; they are left out" in succeeds("format-lm", "lang", "lm.arpa", "-", "lm")
    assert decode(tmp_path, "lm") == DataDir(tmp_path / "data").transcripts()
    rows = [line.split() for line in (tmp_path / "tri/decode/ctm").read_text().splitlines()]
    found = [(float(start), float(start) + float(length)) for _, _, start, length, _ in rows]
    truth = np.concatenate(list(spoken.values())) / 100
    np.testing.assert_allclose(found, truth, atol=0.07)  # deltas blur the edges; a phone is longer
    assert [row[0] for row in rows] == [key for key in spoken for _ in spoken[key]]

    segments = "".join(f"{key} tape {n * 10} {n * 10 + 5}\n" for n, key in enumerate(spoken))
    write_files(tmp_path / "data", {"segments": segments, "reco2file_and_channel": "tape f B\n"})
    decode(tmp_path, "lm")
    last = (tmp_path / "tri/decode/ctm").read_text().splitlines()[-1].split()
    assert last[:2] == ["f", "B"] and float(last[2]) == pytest.approx(1490 + found[-1][0])


def test_junctions_change_no_result(spoken, tmp_path, monkeypatch):
    succeeds("format-lm", "lang", "lm.arpa", "-", "lm")
    outputs = []
    for most in (100, 0):
        monkeypatch.setattr(graph, "MAX_DIRECT_WORDS", most)
        (tmp_path / "tri/graph/HCLG.fst").unlink(missing_ok=True)
        outputs.append(
            (decode(tmp_path, "lm", "--acwt", 0.005), (tmp_path / "tri/decode/ctm").read_text())
        )
        has_epsilons = (read_fst(tmp_path / "tri/graph/HCLG.fst").arcs["ilabel"] == 0).any()
        assert has_epsilons == (most == 0)
    assert outputs[0] == outputs[1]


def test_a_word_loop_hears_any_number_of_words_and_a_penalty_fewer(spoken, tmp_path):
    succeeds("make-word-grammar", "--loop", "lang", "loop")
    assert [len(words) for words in decode(tmp_path, "loop").values()] == list(
        map(len, spoken.values())
    )
    decode(tmp_path, "loop", "--word-ins-penalty", 1e4)
    count = sum(map(len, spoken.values()))
    assert (
        f"{count} / {count}, 0 ins, {count} del, 0 sub" in (tmp_path / "tri/decode/wer").read_text()
    )


def test_the_grammar_costs_what_kaldis_does(kaldi, tmp_path):
    lexicon = "".join(f"{word} {phones[0]}\n" for word, phones in LEXICON.items())
    trigrams = BIGRAMS.replace("2=4", "2=4\nngram 3=1").replace("<s> ab", "<s> ab -0.4")
    trigrams = trigrams.replace("\\end\\", "\n\\3-grams:\n-0.05 <s> ab ca\n\\end\\")
    write_files(tmp_path, {"dict/lexicon.txt": lexicon, "lm.arpa": trigrams})
    (tmp_path / "lm.gz").write_bytes(
        gzip.compress(trigrams.replace("\n", "\r\n").encode("utf-8-sig"))
    )
    succeeds("prepare-lang", "dict", "", "x", "lang")
    succeeds("format-lm", "lang", "lm.gz", "-", "lm")
    kaldi.run(
        "arpa2fst --disambig-symbol=#0 --read-symbol-table=lang/words.txt lm.arpa G.fst", tmp_path
    )

    def cost(fst, words, state):
        arcs = [arc for arc in fst.arcs_from(state).tolist() if arc[1] in (0, *words[:1])]
        onward = [c + cost(fst, words[word > 0 :], to) for _, word, c, to in arcs]
        return min([*onward, math.inf if words else fst.final_cost[state]])

    ids = [read_lang(tmp_path / "lang").words[word] for word in LEXICON]
    ours, theirs = read_fst(tmp_path / "lm/G.fst"), read_fst(tmp_path / "G.fst")
    for words in (s for length in range(4) for s in itertools.product(ids, repeat=length)):
        assert cost(ours, words, ours.start) == pytest.approx(
            cost(theirs, words, theirs.start), abs=1e-4
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n\\data\\", "", "not an ARPA file"),
        ("\\end\\", "", "cut short"),
        ("ngram 2=4", "ngram 2=5", "declares 12 n-grams, but has 11"),
        ("ngram 2=4", "ngram 2=4000000", "more than 100,000 n-grams"),
        ("-0.8 sea", "0.8 sea", "lm.arpa:11: expected a log probability"),
        ("-0.8 sea", "nan sea", "lm.arpa:11: expected"),
        ("-0.1 ab ca", "-0.1 ab", "lm.arpa:16: expected"),
        ("-0.8 sea", "-0.8 ca", "lm.arpa:11: ca appears twice"),
        ("ab ca", "ab cat", "no shorter n-grams lead to ab cat"),
        ("</s>", "end", "no sentence can end"),
        ("sea", "SEA", "5 of its 5 words are not in the lexicon"),
    ],
)
def test_faults_in_a_language_model_are_named(tmp_path, old, new, message):
    write_files(tmp_path, {"dict/lexicon.txt": "sea c a\n", "lm.arpa": BIGRAMS.replace(old, new)})
    succeeds("prepare-lang", "dict", "", "x", "lang")
    assert message in fails("format-lm", "lang", "lm.arpa", "-", "lm")


def test_too_large_a_vocabulary_is_sent_to_kaldi(exp, tmp_path):
    write_files(tmp_path, {"dict/lexicon.txt": "".join(f"w{n} a\n" for n in range(2001))})
    succeeds("prepare-lang", "dict", "", "x", "lang")
    succeeds("make-word-grammar", "lang", "big")
    assert "export_transforms.sh" in fails("mkgraph", "big", exp / "mono", "graph")


def test_whole_word_models_need_no_lexicon(data, tmp_path):
    train, test = data / "fold0/vts/train", data / "fold0/vts/test_clean"
    succeeds("make-whole-word-dict", train, "dict")
    succeeds("prepare-lang", "--num-nonsil-states", 10, "dict", "", "x", "lang")
    succeeds("make-word-grammar", "lang", "lang_test")
    succeeds("train-mono", "--cmvn-scope", "utterance", "--totgauss", 0, train, "lang", "mono")
    succeeds("mkgraph", "lang_test", "mono", "mono/graph")
    succeeds("decode", "mono/graph", test, "mono/decode")
    assert float((tmp_path / "mono/decode/wer").read_text().split()[1]) < 10
