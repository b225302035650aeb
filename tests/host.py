"""A recipe whose features, lang directory and models all come from Kaldi's binaries."""

import os
import shutil
import sys
from pathlib import Path

from helpers import Kaldi, succeeds, write_files

from pyspk.kaldi.lang import read_lang

SCRIPTS = Path(__file__).with_name("kaldi_recipe")
# Kaldi's silence: any of the three middle states may follow the first, or each other.
SILENCE_TARGETS = [(0, 1, 2, 3), (1, 2, 3, 4), (1, 2, 3, 4), (1, 2, 3, 4), (4, 5)]
SPEECH_TARGETS = [(0, 1), (1, 2), (2, 3)]


def new_host(directory, binaries):
    """pyspk is not on its PATH."""
    directory.mkdir(exist_ok=True)
    for name in ("steps", "utils"):
        (directory / name).symlink_to(SCRIPTS / name)
    write_files(directory, {"path.sh": f"export PATH=$PWD/utils:{binaries}:$PATH LC_ALL=C\n"})
    shell = Kaldi(binaries)
    shell.environment = {"PATH": os.defpath, "HOME": str(Path.home())}
    return lambda line: shell.run(f". ./path.sh\n{line}", directory)


def make_features(run, directory, source, name):
    data = directory / "data" / name
    data.mkdir(parents=True)
    for table in ("wav.scp", "utt2spk", "spk2utt", "text"):
        shutil.copy(source / table, data)
    run(f"""
        compute-mfcc-feats --sample-frequency=8000 --allow-downsample \\
          scp:data/{name}/wav.scp ark:- |
          copy-feats --compress ark:- ark,scp:$PWD/data/{name}/feats.ark,data/{name}/feats.scp
        compute-cmvn-stats --spk2utt=ark:data/{name}/spk2utt scp:data/{name}/feats.scp \\
          ark,scp:$PWD/data/{name}/cmvn.ark,data/{name}/cmvn.scp""")


def make_lang(run, directory, lexicon):
    """With phones marked by position, two silences of five states, and a grammar from arpa2fst."""
    files = {"lexicon.txt": f"<UNK> SPN\n{lexicon}", "silence_phones.txt": "SIL\nSPN\n"}
    dictionary, lang = write_files(directory / "dict", files), directory / "data/lang"
    succeeds("prepare-lang", "--position-dependent-phones", dictionary, "<UNK>", "tmp", lang)
    phones = read_lang(lang)
    speech = phones.topology.keys() - phones.context_independent
    entries = _topology(speech, SPEECH_TARGETS) + _topology(
        phones.context_independent, SILENCE_TARGETS
    )
    words = sorted({line.split()[0] for line in lexicon.splitlines()})
    unigrams = "".join(f"-1 {word}\n" for word in [*words, "<s>", "</s>"])
    arpa = f"\\data\\\nngram 1={len(words) + 2}\n\n\\1-grams:\n{unigrams}\n\\end\\\n"
    write_files(lang, {"topo": f"<Topology>\n{entries}</Topology>\n", "lm.arpa": arpa})
    run("""cd data/lang; rm *.fst.txt
        arpa2fst --disambig-symbol=#0 --read-symbol-table=words.txt lm.arpa G.fst""")


def _topology(phones, targets):
    lines = ["<TopologyEntry>", "<ForPhones>", " ".join(map(str, sorted(phones))), "</ForPhones>"]
    for state, following in enumerate(targets):
        chances = (0.75, 0.25) if len(following) == 2 else (0.25,) * 4
        arcs = " ".join(f"<Transition> {t} {c}" for t, c in zip(following, chances, strict=True))
        lines.append(f"<State> {state} <PdfClass> {state} {arcs} </State>")
    return "\n".join([*lines, f"<State> {len(targets)} </State>", "</TopologyEntry>", ""])


def train(run, leaves, gaussians):
    sized = f"{leaves} {gaussians} data/train data/lang"
    run(f"""
        steps/train.sh mono {sized} - exp/mono
        steps/train.sh deltas {sized} exp/mono exp/tri1
        steps/train.sh lda {sized} exp/tri1 exp/tri2
        steps/train.sh sat {sized} exp/tri2 exp/tri3
        for model in exp/{{mono,tri1,tri2,tri3}}; do
          utils/mkgraph.sh data/lang $model $model/graph
        done""")


if __name__ == "__main__":  # for bench/kaldi_models.py: a lexicon, then folders of audio
    here, (lexicon, *names) = Path.cwd(), sys.argv[1:]
    run = new_host(here, Path(shutil.which("gmm-est")).parent)
    for name in names:
        make_features(run, here, here / name, name)
    make_lang(run, here, Path(lexicon).read_text())
    succeeds("make-word-grammar", "data/lang", "one_word")
    shutil.copy("one_word/G.fst", "data/lang")
    train(run, leaves=600, gaussians=2500)
