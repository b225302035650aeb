"""Kaldi's binaries on our features, transforms, models, trees, alignments and graphs."""

import shutil

import numpy as np
import pytest
from helpers import assert_tables_close, fails, feature_dir, features_of, succeeds, write_files
from host import new_host

from pyspk import kernels
from pyspk.acoustic.affine import flat_prior, transformed
from pyspk.acoustic.alignments import read_alignments
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.statistics import accumulate, accumulate_for_transforms
from pyspk.adaptation.adapt_dir import read_speakers
from pyspk.adaptation.fmllr import estimate_fmllr
from pyspk.adaptation.speaker import Speaker
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import read_lang
from pyspk.kaldi.model import encode_model, read_model
from pyspk.kaldi.table import read_archive
from pyspk.kaldi.text import read_transcripts
from pyspk.kaldi.tree import read_tree

# Kaldi's own way from a data directory to what a model sees.
STATICS = (
    "apply-cmvn $(cat model/cmvn_opts) --utt2spk=ark:data/utt2spk scp:data/cmvn.scp "
    "scp:data/feats.scp ark:-"
)
WITH_DELTAS = f"{STATICS} | add-deltas $(cat model/delta_opts) ark:- ark:-"
PROJECTED = (
    f"{STATICS} | splice-feats $(cat model/splice_opts) ark:- ark:- | "
    "transform-feats model/final.mat ark:- ark:-"
)
CHAINS = {
    "mono": WITH_DELTAS,
    "tri_mfcc": WITH_DELTAS,
    "tri_ica": PROJECTED,
    "tri_ica_sat": PROJECTED,
    "sat": PROJECTED,
}


@pytest.fixture
def lay_out(data, exp, tmp_path):
    """Puts a model, a data directory and the lang directory under plain names."""

    def copy(model, subset="test_noisy"):
        ignore = shutil.ignore_patterns("adapt_*", "decode_*")
        shutil.copytree(exp / model, tmp_path / "model", ignore=ignore)
        (tmp_path / "data").symlink_to(data / "fold0" / ("vts" if model == "sat" else "") / subset)
        (tmp_path / "lang").symlink_to(data / "lang_test")
        return ModelDir.read(tmp_path / "model"), DataDir(tmp_path / "data")

    return copy


def kaldi_words(kaldi, tmp_path, graph, features):
    line = (
        f"{features} | gmm-decode-faster --acoustic-scale=0.1 --beam=30 "
        f"model/final.mdl {graph}/HCLG.fst ark:- ark:-"
    )
    names = {number: word for word, number in read_lang(tmp_path / "lang").words.items()}
    return {
        key: [names[n] for n in ids] for key, ids in kaldi.table(line, tmp_path, tmp_path).items()
    }


def test_kaldi_reads_our_features(kaldi, data, tmp_path):
    for name in ("mfcc/noisy", "fold0/train", "lpcc/enroll"):
        theirs = kaldi.table("copy-feats scp:feats.scp ark:-", data / name, tmp_path)
        assert_tables_close(features_of(data / name), theirs, 0)


def test_kaldi_reads_our_noisy_audio(kaldi, data):
    durations = kaldi.run(
        "wav-to-duration scp:wav.scp ark,t:-", data / "audio/recognition_noisy"
    ).split()[1::2]
    assert durations == ["1.128"] * 480


@pytest.mark.parametrize("model", CHAINS)
def test_kaldi_rebuilds_the_feature_chain(kaldi, lay_out, tmp_path, model):
    model_dir, data = lay_out(model)
    ours = dict(model_dir.chain.finish(model_dir.chain.open(data).read()).items())
    assert_tables_close(ours, kaldi.table(CHAINS[model], tmp_path, tmp_path), 1e-4)


def test_mixtures_on_speaker_normalised_features_score_as_in_kaldi(kaldi, data, exp, tmp_path):
    succeeds("subset-data-dir", data / "fold0/train", 320, "data")
    succeeds("compute-cmvn-stats", "data")
    options = ("--cmvn-scope", "speaker", "--cmvn-opts", "--norm-vars=true", 60, 200)
    succeeds("train-deltas", *options, "data", data / "lang", exp / "mono_ali", "model")
    model_dir = ModelDir.read(tmp_path / "model")
    features = model_dir.chain.finish(model_dir.chain.open(DataDir(tmp_path / "data")).read())
    scores = kernels.score_mixtures(features.frames, model_dir.model.mixtures.kernel_form)
    line = (
        "apply-cmvn $(cat model/cmvn_opts) --utt2spk=ark:data/utt2spk scp:data/cmvn.scp "
        "scp:data/feats.scp ark:- | add-deltas ark:- ark:- | "
        "gmm-compute-likes model/final.mdl ark:- ark:-"
    )
    theirs = np.concatenate(list(kaldi.table(line, tmp_path, tmp_path).values()))
    np.testing.assert_allclose(scores, theirs, rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("model", ["mono", "tri_ica_sat"])
@pytest.mark.parametrize("binary", ["true", "false"])
def test_models_and_trees_survive_kaldis_copies(kaldi, lay_out, tmp_path, model, binary):
    ours, _ = lay_out(model)
    kaldi.run(
        f"gmm-copy --binary={binary} model/final.mdl m; copy-tree --binary={binary} model/tree t",
        tmp_path,
    )
    assert read_tree(tmp_path / "t") == ours.tree
    copy = read_model(tmp_path / "m")
    assert copy.transitions.first_id == ours.model.transitions.first_id
    np.testing.assert_allclose(copy.mixtures.means, ours.model.mixtures.means, rtol=1e-5)
    np.testing.assert_allclose(
        copy.transitions.log_probs, ours.model.transitions.log_probs, rtol=1e-5
    )
    assert len(encode_model(copy)) == (tmp_path / "model/final.mdl").stat().st_size


def test_kaldi_reads_our_alignments_and_makes_the_same(kaldi, lay_out, tmp_path):
    model_dir, data = lay_out("tri_ica", "test_clean")
    succeeds("align-si", "data", "lang", "model", "ali")
    ours, lang = dict(read_archive(tmp_path / "ali/ali.1.gz")), read_lang(tmp_path / "lang")
    transcripts = lang.encode_transcripts(data.transcripts())

    phones = kaldi.table(
        "ali-to-phones ali/final.mdl 'ark:gunzip -c ali/ali.1.gz|' ark:-", tmp_path, tmp_path
    )
    for key, (word,) in transcripts.items():
        spoken = tuple(phone for phone in phones[key] if phone != lang.optional_silence)
        assert spoken in lang.pronunciations[word]
    pdfs = kaldi.table(
        "ali-to-pdf ali/final.mdl 'ark:gunzip -c ali/ali.1.gz|' ark:-", tmp_path, tmp_path
    )
    assert_tables_close({k: model_dir.model.transitions.pdf[v] for k, v in ours.items()}, pdfs, 0)

    write_files(
        tmp_path, {"text.int": "".join(f"{k} {word}\n" for k, (word,) in transcripts.items())}
    )
    kaldi.run(
        "compile-train-graphs model/tree model/final.mdl lang/L.fst ark:text.int ark:graphs",
        tmp_path,
    )
    line = (
        f"{PROJECTED} | gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 "
        "--beam=100 model/final.mdl ark:graphs ark:- ark:-"
    )
    theirs = kaldi.table(line, tmp_path, tmp_path)
    assert np.mean(np.concatenate([ours[key] == theirs[key] for key in ours])) > 0.995


def test_either_decoder_on_either_graph_hears_the_same_words(kaldi, lay_out, tmp_path):
    lay_out("tri_ica")
    new_host(tmp_path, kaldi.binaries)("""
        cp -rL lang from_text
        fstcompile lang/L_disambig.fst.txt | fstarcsort --sort_type=olabel >from_text/L_disambig.fst
        fstcompile lang/G.fst.txt >from_text/G.fst
        utils/mkgraph.sh from_text model kaldi_graph""")
    results, times = [], set()
    for graph in ("model/graph", "kaldi_graph"):
        succeeds("decode", "--beam", 30, graph, "data", "model/decode")
        results.append(read_transcripts(tmp_path / "model/decode/hyp.txt"))
        times |= set((tmp_path / "model/decode/ctm").read_text().splitlines())
        results.append(kaldi_words(kaldi, tmp_path, graph, PROJECTED))
    assert len(results[0]) == 128 and all(result == results[0] for result in results)
    assert 128 <= len(times) <= 130
    theirs = kaldi.run("compute-wer --text ark:data/text ark:model/decode/hyp.txt", tmp_path)
    assert theirs.startswith((tmp_path / "model/decode/wer").read_text())


@pytest.mark.parametrize(
    ("model", "options"),
    [("tri_ica", ["--alpha", 0.75, "--fmllr", "none"]), ("tri_ica", ["--alpha", 0.5]), ("sat", [])],
)
def test_kaldi_applies_exported_speaker_transforms(kaldi, lay_out, tmp_path, model, options):
    model_dir, test = lay_out(model)
    speech = (tmp_path / "data").resolve().with_name("adapt8_noisy")
    succeeds("subset-data-dir", "--first", speech, 24, "three_speakers")
    succeeds("adapt", "--feature-only", *options, "three_speakers", "lang", "model", "adapt")
    assert "s12" in succeeds("export-transforms", "adapt", "data", "exported")
    adapted = (
        f"{PROJECTED} | transform-feats --utt2spk=ark:data/utt2spk ark:exported/trans.1 ark:- ark:-"
    )

    speakers, statics = read_speakers(tmp_path / "adapt"), model_dir.chain.open(test).read()
    speakers["s12"] = Speaker(feature_transform=model_dir.spread.mean if model == "sat" else None)
    ours = {
        key: speakers[key[:3]].features(model_dir.chain, statics.select([index])).frames
        for index, key in enumerate(statics.keys)
    }
    assert_tables_close(ours, kaldi.table(adapted, tmp_path, tmp_path), 2e-4)
    succeeds("decode", "--adapt-dir", "adapt", "model/graph", "data", "model/decode")
    heard = read_transcripts(tmp_path / "model/decode/hyp.txt")
    new_host(tmp_path, kaldi.binaries)("""
        cp -rL data copy
        steps/decode.sh --nj 3 --transform-dir exported model/graph copy model/theirs""")
    theirs = read_transcripts(tmp_path / "model/theirs/hyp.txt")
    assert len(theirs) == 128 and all(heard[key] == theirs[key] for key in heard if key < "s12")


@pytest.mark.parametrize("form", ["full", "diag"])
def test_fmllr_is_as_likely_as_kaldis(kaldi, lay_out, tmp_path, form):
    model_dir, data = lay_out("sat", "train")
    features = model_dir.chain.finish(model_dir.chain.open(data).read())
    line = (
        f"{PROJECTED} | gmm-est-fmllr --fmllr-update-type={form} --spk2utt=ark:data/spk2utt "
        "model/final.mdl ark:- 'ark:gunzip -c model/ali.1.gz | ali-to-post ark:- ark:- |' ark:-"
    )
    theirs = kaldi.table(line, tmp_path, tmp_path)
    model = model_dir.model
    alignments = read_alignments(tmp_path / "model", model.transitions)
    pdfs = model.transitions.pdf[np.concatenate([alignments[key] for key in features.keys])]
    rows = features.rows(range(len(data.spk2utt["s01"])))
    statistics = accumulate_for_transforms(model.mixtures, features.frames[rows], pdfs[rows])
    ours = estimate_fmllr(model.mixtures, statistics, form, flat_prior(40))

    def fit(transform):
        frames = transformed(features.frames[rows], transform)
        mean = accumulate(model.mixtures, frames, pdfs[rows]).log_likelihood / len(rows)
        return mean + np.linalg.slogdet(transform[:, :-1])[1]

    assert fit(ours) == pytest.approx(fit(theirs["s01"]), abs=0.03)
    assert fit(ours) > fit(np.eye(40, 41)) + 0.3


def test_lda_after_ica_is_one_matrix_to_kaldi(kaldi, data, exp, tmp_path):
    (tmp_path / "data").symlink_to(data / "fold0/train")
    options = ("--ica-dir", exp / "ica", "--decorrelation", "ica", "--dim", 20, "--num-iters", 2)
    splice, arguments = "--left-context=3 --right-context=1", (60, 100, "data", data / "lang")
    succeeds("train-lda-mllt", *options, "--splice-opts", splice, *arguments, exp / "mono", "lda")
    succeeds(
        "train-sat", "--num-iters", 2, "--fmllr-update-type", "diag", *arguments, "lda", "model"
    )
    chain = ModelDir.read(tmp_path / "model").chain
    ours = dict(chain.finish(chain.open(DataDir(tmp_path / "data")).read()).items())
    assert chain.w_si is not None and chain.output_dim == 20
    assert_tables_close(ours, kaldi.table(PROJECTED, tmp_path, tmp_path), 2e-4)
    assert "SAT keeps the features" in fails(
        "train-sat", "--ica-dir", exp / "ica", *arguments, exp / "mono", "x"
    )


def test_mean_transforms_mean_the_same_to_kaldi(kaldi, lay_out, exp, tmp_path):
    lay_out("tri_mfcc")
    (tmp_path / "adapt").symlink_to(exp / "tri_mfcc/adapt_mfcc_full_noisy_8")
    kaldi.run(
        "copy-matrix ark:adapt/mean_transforms.ark ark,scp:m.ark,m.scp;"
        "gmm-transform-means $(awk '$1 == \"s06\" {print $2}' m.scp) model/final.mdl s06.mdl",
        tmp_path,
    )
    speaker = read_speakers(tmp_path / "adapt")["s06"]
    means = read_model(tmp_path / "model/final.mdl").mixtures.means
    expected = read_model(tmp_path / "s06.mdl").mixtures.means
    ours = speaker.model(ModelDir.read(tmp_path / "model")).mixtures.means
    np.testing.assert_allclose(ours, expected, atol=1e-3)
    assert abs(expected - means).max() > 0.1


def test_kaldi_determinises_a_lexicon_of_homophones_and_prefixes(kaldi, tmp_path):
    write_files(tmp_path, {"dict/lexicon.txt": "<UNK> SIL\na a\nab a b\nb b\nbee b\n"})
    succeeds("prepare-lang", "dict", "<UNK>", "tmp", "lang")
    report = kaldi.run("fstdeterminizestar lang/L_disambig.fst | fstinfo", tmp_path)
    assert ["input", "deterministic", "y"] in [line.split() for line in report.splitlines()]


def test_kaldis_pipeline_serves_a_model_that_normalises_by_utterance(kaldi, data, exp, tmp_path):
    run = new_host(tmp_path, kaldi.binaries)
    for name, subset in {"train": "train", "adapt": "adapt8_noisy", "test": "test_noisy"}.items():
        source = data / ("mfcc/clean" if name == "train" else "mfcc/noisy")
        succeeds("subset-data-dir", "--utt-list", data / "fold0" / subset / "utt2spk", source, name)
    succeeds("compute-cmvn-stats", "test")
    options = ("--cmvn-scope", "utterance", "--cmvn-opts", "--norm-vars=true", "--totgauss", 0)
    deltas = ("--delta-opts", "--delta-order=1 --delta-window=3")
    succeeds("train-mono", *options, *deltas, "train", data / "lang", "model")
    succeeds("mkgraph", data / "lang_test", "model", "graph")
    succeeds("adapt", "--feature-only", "adapt", data / "lang", "model", "adapted")
    assert "give Kaldi out/data" in succeeds("export-transforms", "adapted", "test", "out")
    succeeds("export-models", "model", "adapted", "test", "own")
    succeeds("decode", "--adapt-dir", "adapted", "graph", "test", "model/ours")
    run("""
        steps/decode.sh --nj 3 --transform-dir out graph out/data model/theirs
        for dir in own/s??; do steps/decode.sh --nj 1 graph $dir/data $dir/theirs; done
        cmp model/ours/hyp.txt model/theirs/hyp.txt
        cat own/*/theirs/hyp.txt | cmp model/ours/hyp.txt""")


@pytest.mark.parametrize(
    ("model", "adapted", "features"),
    [
        ("sat", "default_noisy_4", "vts/test_noisy"),
        ("tri_ica_sat", "ica_smooth_full_sat_noisy_8", "test_noisy"),
        ("tri_mfcc", "mfcc_diag_noisy_4", "test_noisy"),
    ],
)
def test_kaldi_decodes_the_recipes_speakers_to_our_words(
    kaldi, data, exp, tmp_path, model, adapted, features
):
    run = new_host(tmp_path, kaldi.binaries)
    (tmp_path / "model").symlink_to(exp / model)
    (tmp_path / "lang").symlink_to(data / "lang_test")
    succeeds("export-models", "model", f"model/adapt_{adapted}", data / "fold0" / features, "own")
    run(f"""
        utils/mkgraph.sh lang model graph
        for dir in own/s??; do steps/decode.sh --nj 1 graph $dir/data $dir/theirs; done
        cat own/*/theirs/hyp.txt | cmp model/decode_{adapted}/hyp.txt""")


def test_a_speakers_id_cannot_lead_out_of_the_export(data, exp, tmp_path):
    frames, names = (
        features_of(data / "fold0/train")["s01-fish-01"],
        ("..", "../up", "a%2Fb", "a/b"),
    )
    source = feature_dir(
        tmp_path / "source", {f"{name}-1": frames for name in names}, like=data / "fold0/train"
    )
    model = exp / "tri_ica_sat"
    assert "no adaptation for .." in succeeds(
        "export-models", model, model / "adapt_ica_sd_full_sat_clean_8", source, "out/own"
    )
    exported = list(tmp_path.rglob("final.mdl"))
    assert [path.parent.parent for path in exported] == [tmp_path / "out/own"] * 4
    means = (read_model(path).mixtures.means for path in (exported[0], model / "final.alimdl"))
    np.testing.assert_allclose(*means, rtol=1e-5)
