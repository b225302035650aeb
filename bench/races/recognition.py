"""Training, alignment, decoding and adaptation, against Kaldi's binaries."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pyspk.evaluation.wer import word_errors
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_archive
from pyspk.kaldi.text import read_symbols, read_transcripts
from races.timing import Event, Race, require
from races.workshop import Workshop, size_of

SIZES = "600 2500"
# Kaldi's own schedules, cut to under half. Ours are the defaults.
KALDI_STAGES = {
    "mono": "--iterations 16 --realign '2 3 4 5 6 8 10 12 14 16' mono 0 1000",
    "deltas": f"--iterations 10 --realign '3 6 9' deltas {SIZES}",
    "lda": f"--iterations 16 --realign '5 10 15' --refine '2 4 6 12' --dim 40 lda {SIZES}",
    "sat": f"--iterations 18 --realign '5 10 15' --refine '2 4 6 12' sat {SIZES}",
}
OUR_STAGES = {
    "mono": "train_mono.sh",
    "deltas": f"train_deltas.sh {SIZES}",
    "lda": f"train_lda_mllt.sh {SIZES}",
    "sat": f"train_sat.sh {SIZES}",
}
KALDI_BEAM = 16
FEATURES = ". utils/features.sh; feats=$(features {model} {data})"
ALIGN = "gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=10 --retry-beam=40"
WER_NOISE = 0.5  # points, by which rounding alone moves a trained system


def events(shop: Workshop) -> Iterator[Event]:
    for title, last in (("through triphones", "deltas"), ("through SAT", "sat")):
        race = partial(training, shop, last)
        yield Event(f"Training {title}", "Kaldi", 5, race, has_one_file=False)
    yield Event("Alignment", "gmm-align-compiled", 4, partial(alignment, shop))
    for corpus in ("asc", "an4"):
        race = partial(decoding, shop, corpus)
        yield Event(f"Decoding {corpus.upper()}", "gmm-decode-faster", 3, race)
    for title, peer in (("MLLR", "gmm-est-regtree-mllr"), ("fMLLR", "gmm-est-fmllr")):
        yield Event(title, peer, 3, partial(adaptation, shop, title))


def _stages(last: str) -> list[tuple[str, str]]:
    names = [*OUR_STAGES][: [*OUR_STAGES].index(last) + 1]
    return list(zip(["", *names], names, strict=False))


def kaldi_training(data: str, lang: str, out: str, last: str) -> str:
    return "\n".join(
        f"steps/train.sh --nj 1 {KALDI_STAGES[name]} {data} {lang} {out}/{before} {out}/{name}"
        for before, name in _stages(last)
    )


def our_training(data: str, lang: str, last: str) -> str:
    return "\n".join(
        f"spk/{OUR_STAGES[name]} {data} {lang} {before and f'ours/{before}'} ours/{name}"
        for before, name in _stages(last)
    )


def kaldi_model(shop: Workshop, corpus: str) -> str:
    """Triphones with their graph. Both sides align, decode and adapt with this one model."""
    home, recipe = f"exp/{corpus}", shop.recipe(corpus)
    train = kaldi_training(shop.data(corpus, "train"), f"{recipe}/lang", home, "deltas")
    graph = f"utils/mkgraph.sh {recipe}/lang_test {home}/deltas {home}/deltas/graph"
    return shop.make(home, f"{train}\n{graph}") + "/deltas"


def training(shop: Workshop, last: str, copies: int) -> Race:
    data, recipe = shop.repeated(shop.data("asc", "train"), copies), shop.recipe("asc")
    adapt, test, lang = shop.data("asc", "adapt"), shop.data("asc", "test"), f"{recipe}/lang"

    def wer(model: str) -> float:
        option = f"--adapt-dir {model}/adapt" * (last == "sat")
        if option:
            shop.run(f"spk/adapt.sh --feature-only true {adapt} {lang} {model} {model}/adapt")
        shop.run(f"""spk/mkgraph.sh {lang}_test {model} {model}/graph
            spk/decode.sh {option} {model}/graph {test} {model}/decode""")
        return float(Path(model, "decode/wer").read_text().split()[1])

    def check() -> str:
        return _compare_wers(wer(f"peer/{last}"), wer(f"ours/{last}"), WER_NOISE)

    ours, peer = our_training(data, lang, last), kaldi_training(data, lang, "peer", last)
    return Race(size_of(data), ours, peer, check)


def _compiled(shop: Workshop, data: str, model: str, lang: str) -> str:
    """Kaldi's training graphs. Making them is left out of its time, and counts in ours."""
    home = shop.make(
        f"exp/graphs/{Path(data).name}",
        f"""awk 'NR == FNR {{ id[$1] = $2; next }}
          {{ for (i = 2; i <= NF; i++) $i = id[$i]; print }}' {lang}/words.txt {data}/text |
          compile-train-graphs {model}/tree {model}/final.mdl {lang}/L.fst ark:- \\
            ark:exp/graphs/{Path(data).name}/fsts""",
    )
    return f"ark:{home}/fsts"


def alignment(shop: Workshop, copies: int) -> Race:
    data, model = shop.repeated(shop.data("asc", "train"), copies), kaldi_model(shop, "asc")
    lang = f"{shop.recipe('asc')}/lang"
    peer = f"""{FEATURES.format(model=model, data=data)}
        {ALIGN} {model}/final.mdl {_compiled(shop, data, model, lang)} "$feats" ark:peer/ali"""

    def check() -> str:
        ours, theirs = (dict(read_archive(Path(name))) for name in ("ours/ali.1.gz", "peer/ali"))
        same = np.concatenate([ours[key] == theirs[key] for key in theirs]).mean()
        return require(same > 0.98, f"{same:.1%} of frames")

    return Race(size_of(data), f"spk/align_si.sh {data} {lang} {model} ours", peer, check)


def _kaldi_decoder(model: str, beam: int) -> str:
    options = f"--acoustic-scale=0.1 --beam={beam} --max-active=7000"
    return f"gmm-decode-faster {options} {model}/final.mdl {model}/graph/HCLG.fst"


def our_decoder(model: str) -> str:
    return f"spk/decode.sh --model {model}/final.mdl"


def _compare_hypotheses(data: str, model: str) -> str:
    words = {str(n): word for word, n in read_symbols(Path(model, "graph/words.txt")).items()}
    theirs = {k: [words[n] for n in ids] for k, ids in read_transcripts(Path("peer/hyp")).items()}
    peer, ours = (
        word_errors(DataDir(Path(data)).transcripts(), found).percent
        for found in (theirs, read_transcripts(Path("ours/hyp.txt")))
    )
    return _compare_wers(peer, ours)


def _compare_wers(peer: float, ours: float, allowance: float = 0.0) -> str:
    return require(ours <= peer + allowance, f"WER {peer:.2f} / {ours:.2f}")


def decoding(shop: Workshop, corpus: str, copies: int) -> Race:
    data, model = shop.repeated(shop.data(corpus, "test"), copies), kaldi_model(shop, corpus)
    peer = f"""{FEATURES.format(model=model, data=data)}
        {_kaldi_decoder(model, KALDI_BEAM)} "$feats" ark,t:peer/hyp"""
    ours = f"{our_decoder(model)} {model}/graph {data} ours"
    return Race(size_of(data), ours, peer, partial(_compare_hypotheses, data, model))


def adaptation(shop: Workshop, method: str, copies: int) -> Race:
    """One pass of aligning 40 words a speaker, and a full transform by maximum likelihood."""
    data, model = shop.repeated(shop.data("asc", "adapt"), copies), kaldi_model(shop, "asc")
    lang, test = f"{shop.recipe('asc')}/lang", shop.repeated(shop.data("asc", "test"), 1)
    tree = shop.make("exp/tree", f"gmm-make-regtree {model}/final.mdl exp/tree/tree") + "/tree"
    given = f"--spk2utt=ark:{data}/spk2utt {model}/final.mdl ark:peer/feats ark,s,cs:-"
    decode = f"--acoustic-scale=0.1 --beam=30 --utt2spk=ark:{test}/utt2spk {model}/final.mdl"
    if method == "MLLR":
        forms, estimate = "--fmllr none --classes 1", f"gmm-est-regtree-mllr {given} {tree}"
        use = f"""fstconvert --fst_type=vector {model}/graph/HCLG.fst peer/graph
            gmm-decode-faster-regtree-mllr {decode} peer/graph {tree} "$feats" \\
            ark:peer/trans ark,t:peer/hyp"""
    else:
        forms, estimate = "--mllr none", f"gmm-est-fmllr {given}"
        use = f"""transform-feats --utt2spk=ark:{test}/utt2spk ark:peer/trans "$feats" ark:- |
            {_kaldi_decoder(model, 30)} ark:- ark,t:peer/hyp"""
    peer = f"""{FEATURES.format(model=model, data=data)}
        copy-feats "$feats" ark:peer/feats
        {ALIGN} {model}/final.mdl {_compiled(shop, data, model, lang)} ark:peer/feats ark:- |
          ali-to-post ark:- ark:- | {estimate} ark:peer/trans"""
    options = f"{forms} --map-frames none --prior-frames 0 --passes 1"

    def check() -> str:
        shop.run(f"""{FEATURES.format(model=model, data=test)}; {use}
            {our_decoder(model)} --adapt-dir ours/adapt {model}/graph {test} ours""")
        return _compare_hypotheses(test, model)

    speakers = f"{len(DataDir(Path(data)).spk2utt):,} speakers"
    return Race(speakers, f"spk/adapt.sh {options} {data} {lang} {model} ours/adapt", peer, check)
