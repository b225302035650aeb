"""Our steps inside a Kaldi recipe, on features and models that Kaldi's binaries made."""

import re
import shutil

import numpy as np
import pytest
from helpers import (
    PYSPK,
    ROOT,
    assert_tables_close,
    fails,
    features_of,
    shell_blocks,
    succeeds,
    write_files,
)
from host import SCRIPTS, make_features, make_lang, new_host, train

from pyspk.acoustic.model_dir import ModelDir
from pyspk.evaluation.wer import word_errors
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.fst import read_fst
from pyspk.kaldi.lang import read_lang
from pyspk.kaldi.table import read_archive, read_by_job, read_matrix
from pyspk.kaldi.text import read_transcripts

MODELS = ("mono", "tri1", "tri2", "tri3")


@pytest.fixture(scope="module")
def host(kaldi, demo, tmp_path_factory):
    """The directory, and what runs shell lines in it. The docs' walk-through has been run."""
    directory, fold = tmp_path_factory.mktemp("host"), demo / "data/demo/fold0"
    run = new_host(directory, kaldi.binaries)
    for name, source in {"train": "train", "adapt": "adapt8_noisy", "test": "test_noisy"}.items():
        make_features(run, directory, fold / "vts" / source, name)
    make_lang(run, directory, (ROOT / "local/demo_lexicon.txt").read_text())
    train(run, leaves=100, gaussians=200)
    before = sorted(SCRIPTS.rglob("*"))
    run(f"{PYSPK} link .")
    assert sorted(SCRIPTS.rglob("*")) == before
    run(shell_blocks("docs/kaldi.md", "## Our steps in a Kaldi recipe"))
    return directory, run


@pytest.fixture(autouse=True)
def run(host, monkeypatch, away_from_the_recipe):
    monkeypatch.chdir(host[0])
    return host[1]


@pytest.fixture
def home(host):
    return host[0]


def ours(home, model, *options, data="data/test"):
    succeeds("decode", *options, f"exp/{model}/graph", data, f"exp/{model}/ours")
    return read_transcripts(home / f"exp/{model}/ours/hyp.txt")


def errors(home, hypotheses):
    return word_errors(read_transcripts(home / "data/test/text"), hypotheses).errors


@pytest.mark.parametrize("model", MODELS[:3])
def test_we_hear_what_kaldi_hears_with_its_model_and_graph(home, run, model):
    run(f"steps/decode.sh exp/{model}/graph data/test exp/{model}/decode")
    theirs = read_transcripts(home / f"exp/{model}/decode/hyp.txt")
    assert len(theirs) == 128 and ours(home, model) == theirs
    assert len((home / f"exp/{model}/ours/ctm").read_text().splitlines()) == sum(
        map(len, theirs.values())
    )
    succeeds("mkgraph", "data/lang", f"exp/{model}", "our_graph")
    succeeds("decode", "our_graph", "data/test", f"exp/{model}/ours")
    assert read_transcripts(home / f"exp/{model}/ours/hyp.txt") == theirs


@pytest.mark.parametrize(
    ("model", "decode"), [("tri3", "decode_fmllr"), ("tri_ica", "decode"), ("tri1", "decode_ica")]
)
def test_kaldi_decodes_with_our_transforms_to_our_words(home, model, decode):
    theirs = read_transcripts(home / f"exp/{model}/{decode}/hyp.txt")
    assert len(theirs) == 128 and ours(home, model, "--adapt-dir", f"exp/{model}/adapt") == theirs
    assert ours(home, model, "--transform-dir", f"exp/{model}/transforms") == theirs
    assert errors(home, theirs) < errors(home, ours(home, model))


def test_kaldi_decodes_with_each_speakers_model_to_our_words(home):
    parts = sorted(home.glob("exp/tri3_speakers/*/decode/hyp.txt"))
    theirs = {key: words for part in parts for key, words in read_transcripts(part).items()}
    assert len(parts) == 4 and ours(home, "tri3", "--adapt-dir", "exp/tri3/adapt_all") == theirs
    assert "export_models.sh" in fails("export-transforms", "exp/tri3/adapt_all", "data/test", "x")


def test_the_prior_comes_from_kaldis_training_speakers(home):
    transforms = [*read_by_job(home / "exp/tri3", "trans.{}").values(), np.eye(30, 31)]
    assert len(transforms) == 9
    usual = read_matrix(home / "exp/tri3/adapt/unadapted.mat")
    np.testing.assert_allclose(usual, np.mean(transforms, axis=0), atol=1e-5)


def test_ica_for_a_model_without_it_goes_back_to_cepstra(home):
    succeeds("apply-ica", "data/test", "exp/ica", "forth")
    options = ("--ica-dir", "exp/ica", "--alpha", 0.25, "--fmllr", "none", "--feature-only")
    succeeds("adapt", *options, "data/test", "data/lang", "exp/tri1", "only_ica")
    w_si, forth = read_matrix(home / "exp/ica/ica.mat"), dict(read_archive(home / "forth/ica.ark"))
    expected = {name: np.linalg.inv(w_si) @ w_smooth for name, w_smooth in forth.items()}
    for directory in ("only_ica", "data/test_ica"):
        assert_tables_close(dict(read_archive(home / directory / "ica.ark")), expected, 1e-4)
    assert min(abs(matrix - np.eye(13)).max() for matrix in expected.values()) > 0.02
    theirs = read_transcripts(home / "exp/tri2/decode_ica/hyp.txt")
    assert ours(home, "tri2", data="data/test_ica") == theirs
    assert "apply_ica.sh" in fails("adapt", *options, "data/test", "data/lang", "exp/tri2", "x")
    for model in MODELS:
        assert "ICA included" in fails("decode", f"exp/{model}/graph", "forth", f"exp/{model}/x")


def test_kaldi_trains_on_our_ica_features_and_from_our_alignments(home, run):
    run("""
        spk/apply_ica.sh --alpha 0 data/train exp/ica data/train_w_si
        spk/apply_ica.sh data/test exp/ica data/test_w_smooth
        steps/train.sh deltas 100 200 data/train_w_si data/lang exp/tri_ica exp/theirs
        utils/mkgraph.sh data/lang exp/theirs exp/theirs/graph
        steps/decode.sh exp/theirs/graph data/test_w_smooth exp/theirs/decode""")
    theirs = read_transcripts(home / "exp/theirs/decode/hyp.txt")
    assert ours(home, "theirs", data="data/test_w_smooth") == theirs
    assert "ICA included" in fails("decode", "exp/theirs/graph", "data/test", "exp/theirs/x")


@pytest.mark.parametrize("boost", [1, 50])
def test_we_align_as_kaldi_does_with_five_state_silence(home, run, boost):
    run(f"""
        spk/align_si.sh --boost_silence {boost} --use-graphs true data/train data/lang exp/tri2 ali
        . utils/features.sh
        gmm-boost-silence --boost={boost} 1 exp/tri2/final.mdl boosted.mdl
        gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=100 boosted.mdl \\
          ark:exp/tri2/fsts "$(features ali data/train)" ark:their_ali""")
    found, theirs = (dict(read_archive(home / name)) for name in ("ali/ali.1.gz", "their_ali"))
    lang = read_lang(home / "data/lang")
    assert len(lang.topology[lang.optional_silence]) == 6
    assert np.mean(np.concatenate([found[key] == theirs[key] for key in found])) > 0.995


def test_we_train_on_from_kaldis_directories_even_if_it_dropped_utterances(home, run):
    run("""
        cp -rL exp/tri2 gaps
        copy-int-vector 'ark:gunzip -c exp/tri2/ali.2.gz |' ark,t:- | tail -n +3 |
          gzip >gaps/ali.2.gz""")
    sized = ("--num-iters", 3, 100, 200, "data/train", "data/lang")
    assert "aligning what gaps lacks" in succeeds("train-sat", *sized, "gaps", "exp/our_sat")
    assert len(read_by_job(home / "exp/our_sat", "ali.{}.gz")) == 320
    np.testing.assert_array_equal(
        *(read_matrix(home / d / "final.mat") for d in ("gaps", "exp/our_sat"))
    )
    run("""
        utils/mkgraph.sh data/lang exp/our_sat exp/our_sat/graph
        steps/decode.sh --transform-dir exp/our_sat exp/our_sat/graph data/train exp/our_sat/decode
    """)
    assert (
        read_transcripts(home / "exp/our_sat/decode/hyp.txt")
        == DataDir(home / "data/train").transcripts()
    )


@pytest.mark.parametrize(
    ("files", "pipeline"),
    [
        ({"delta_opts": "--delta-order=2 --delta-window=3", "cmvn_opts": "--skip-dims=0:2"}, None),
        ({"splice_opts": "--left-context=1 --right-context=0"}, (39, 27)),
        ({"splice_opts": ""}, (39, 117)),
    ],
)
def test_other_feature_chains_of_kaldis(home, run, files, pipeline, tmp_path):
    model = write_files(shutil.copytree(home / "exp/mono", tmp_path / "model"), files)
    if pipeline:
        rows = np.random.default_rng(0).normal(size=pipeline)
        write_files(
            model, {"final.mat": "[\n" + "\n".join(" ".join(map(str, r)) for r in rows) + " ]"}
        )
    run(f'. utils/features.sh; copy-feats "$(features {model} data/test)" ark:{tmp_path}/theirs')
    chain = ModelDir.read(model).chain
    found = chain.finish(chain.open(DataDir(home / "data/test")).read())
    assert_tables_close(dict(found.items()), dict(read_archive(tmp_path / "theirs")), 2e-3)


def test_we_and_kaldi_take_turns_in_one_directory(home, run):
    run("""
        cp -a exp/tri3 exp/used
        spk/align_si.sh data/adapt data/lang exp/tri_ica exp/used
        spk/mkgraph.sh data/lang exp/used exp/used/graph""")
    left = {path.name for path in home.glob("exp/used/*")}
    assert {"ali.1.gz", "final.occs"} <= left and not {"ali.2.gz", "trans.1", "trans.2"} & left
    assert (home / "exp/used/.backup/trans.2").exists()
    run("""
        cp exp/tri1/{final.mdl,tree} exp/used
        utils/mkgraph.sh data/lang exp/used exp/used/graph""")
    assert "delete chain.json" in fails("decode", "exp/used/graph", "data/test", "exp/used/x")
    run("rm exp/used/{chain.json,final.mat,cmvn_opts}")
    assert ours(home, "used") == ours(home, "tri1")


def test_our_model_on_kaldis_features_refuses_others_that_lost_their_record(home, run):
    run("""
        spk/apply_ica.sh data/test exp/ica lost
        copy-feats scp:lost/feats.scp ark,scp:lost/copy.ark,copy.scp; mv copy.scp lost/feats.scp""")
    assert "ICA included" in fails("decode", "exp/tri_ica/graph", "lost", "exp/tri_ica/x")


def test_what_we_cannot_follow_is_refused(home, tmp_path):
    model = shutil.copytree(home / "exp/tri_ica", tmp_path / "model")
    command = ("decode", model / "graph", "data/test", model / "x")
    shutil.copy(home / "exp/tri2/final.mat", model)
    shutil.copy(home / "exp/tri2/splice_opts", model)
    assert "If Kaldi trained this model, delete chain.json" in fails(*command)
    write_files(model, {"cmvn_opts": "--reverse=true"})
    assert "cmvn_opts: --reverse: not a supported" in fails(*command)
    write_files(model, {"online_cmvn": ""})
    assert "online CMVN" in fails(*command)
    assert "another number of pdfs" in fails("decode", "exp/mono/graph", "data/test", "exp/tri1/x")


@pytest.mark.parametrize(
    "conversion",
    [
        "fstconvert --fst_type=vector",
        "fstconvert --fst_type=const --fst_align",
        "fstsymbols --osymbols=data/lang/words.txt | fstconvert --fst_type=const --fst_align",
    ],
)
def test_other_forms_of_a_graph(home, run, conversion):
    run(f"cat exp/tri1/graph/HCLG.fst | {conversion} > other.fst")
    other, usual = read_fst(home / "other.fst"), read_fst(home / "exp/tri1/graph/HCLG.fst")
    assert (other.arcs == usual.arcs).all() and (other.final_cost == usual.final_cost).all()


def test_kaldis_options_and_config_files(home, run):
    write_files(home, {"decode.config": "beam=11.0 # was 13\nlattice_beam=6.0\nacwt='0.001'\n"})
    assert ours(home, "tri1", "--config", "decode.config") == ours(
        home, "tri1", "--beam=11", "--acwt", 0.001
    )
    assert ours(home, "tri1", "--acwt", 0.1, "--config", "decode.config") != ours(
        home, "tri1", "--acwt", 0.001
    )
    assert "no use for beam, lattice_beam, acwt" in succeeds(
        "train-ica", "--config", "decode.config", "data/train", "x"
    )
    write_files(home, {"decode.config": "beam=$(touch ran)\n"})
    assert "decode.config:1: expected a plain name=value" in fails(
        "train-ica", "--config", "decode.config", "data/train", "x"
    )
    assert ours(home, "tri3", "--model", "exp/tri3/final.alimdl") == ours(home, "tri3")
    assert ours(home, "tri3", "--iter", 9, "--skip_scoring", "true") != ours(home, "tri3")


def test_single_scripts_work_when_copied_or_linked(home, run):
    outside_a_checkout = "" if (ROOT / ".venv").exists() else f"PYSPK={PYSPK}"
    run(f"""
        mkdir -p local; cp spk/train_ica.sh local/copied.sh
        ln -s {ROOT}/steps/train_ica.sh local/linked.sh
        cp {ROOT}/steps/train_ica.sh local/bare.sh
        local/copied.sh data/train ica1
        {outside_a_checkout} local/linked.sh data/train ica2
        PYSPK={PYSPK} local/bare.sh --nj 2 --cmd utils/run.pl data/train ica3
        if local/bare.sh data/train ica4 2>said; then false; fi""")
    assert (
        len({(home / f"{d}/ica.mat").read_bytes() for d in ("exp/ica", "ica1", "ica2", "ica3")})
        == 1
    )
    assert "set PYSPK in path.sh" in (home / "said").read_text()


def test_linking_again_keeps_a_users_files(home):
    write_files(home / "spk", {"adapt.sh": "edited", "mine.sh": "mine"})
    assert re.search(r"has \d\d scripts", succeeds("link", home))
    assert (home / "spk/.backup/adapt.sh").read_text() == "edited" and (
        home / "spk/mine.sh"
    ).exists()
    shipped = {path.name for path in [*ROOT.glob("steps/*.sh"), *ROOT.glob("utils/*.sh")]}
    assert {path.name for path in home.glob("spk/*.sh")} == shipped - {"install.sh"} | {"mine.sh"}


def test_the_record_of_our_features_follows_them_through_kaldis_tools(home, run, data, exp):
    shutil.copytree(data / "fold0/vts/test_clean", home / "compensated")
    run(". utils/features.sh; split_data compensated 2")
    assert len(features_of("compensated/split2/1")) == 64
    options = ("--model", exp / "sat/final.mdl", exp / "sat/graph")
    succeeds("decode", *options, "compensated/split2/1", "x")
    shutil.copy(home / "data/test/feats.scp", home / "compensated")
    assert "vts is not applied" in fails("decode", *options, "compensated", "x")
