"""Prepares AN4: its data directory, dictionary, language model and splits.

The fold `final` is the corpus's own split. The fold `dev` holds out training speakers, so that
decoding weights can be chosen without the test set.
"""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from corpora import find_audio
from preparation import Preparation, id_list

from pyspk.errors import InputError
from pyspk.kaldi.data_dir import DataContents
from pyspk.kaldi.text import format_keyed, read_lines, read_text

log = logging.getLogger("pyspk.recipe")

HELD_OUT_EVERY = 4  # training speakers, in alphabetical order
MARKS = ("<s>", "</s>", "<sil>")


def read_split(corpus: Path, name: str) -> dict[str, tuple[Path, str]]:
    """Each utterance's audio and words. Ids are `speaker-name`, so that they sort by speaker."""
    path, sentences = corpus / "etc" / f"an4_{name}.transcription", {}
    for number, line in read_lines(path):
        if not (match := re.fullmatch(r"(.*)\((\S+)\)", line)):
            raise InputError(f"{path}:{number}: expected words, then (utterance): {line}")
        sentences[match[2]] = " ".join(word for word in match[1].split() if word not in MARKS)
    utterances = {}
    for _, line in read_lines(corpus / "etc" / f"an4_{name}.fileids"):
        file = Path(line)
        if file.name not in sentences:
            raise InputError(f"{path} has no sentence for {file.name}")
        audio = find_audio(corpus / "wav", line)
        utterances[f"{file.parent.name}-{file.name}"] = audio, sentences[file.name]
    return utterances


def speaker_of(utterance: str) -> str:
    return utterance.partition("-")[0]


def prepare(preparation: Preparation) -> None:
    corpus = preparation.corpus
    if not (corpus / "etc" / "an4.dic").is_file():
        raise InputError(f"{corpus} has no etc/an4.dic; give --corpus-dir, or start from --stage 0")
    train, test = read_split(corpus, "train"), read_split(corpus, "test")
    everything, held_out = train | test, sorted(set(map(speaker_of, train)))[::HELD_OUT_EVERY]
    dev = {key for key in train if speaker_of(key) in held_out}
    lists: dict[str, Iterable[str]] = {"recognition": everything}
    for fold, trained, tested in (("dev", train.keys() - dev, dev), ("final", train, test)):
        lists |= {f"{fold}/train": trained, f"{fold}/held_out": tested, f"{fold}/test": tested}

    files = {f"{name}.list": id_list(keys) for name, keys in lists.items()}
    dictionary = read_text(corpus / "etc" / "an4.dic")
    files["dict/lexicon.txt"] = re.sub(r"(?m)^(\S+)\(\d+\)", r"\1", dictionary)  # A(2) is A
    files["lm.arpa"] = read_text(corpus / "etc" / "an4.lm")
    files["test_text"] = format_keyed({key: words for key, (_, words) in test.items()})
    tables = {
        "wav.scp": {key: str(audio) for key, (audio, _) in everything.items()},
        "text": {key: words for key, (_, words) in everything.items()},
        "utt2spk": {key: speaker_of(key) for key in everything},
    }
    preparation.write(files, DataContents(tables, {}))
    log.info("%d training and %d test sentences", len(train), len(test))


if __name__ == "__main__":
    Preparation(__doc__).run(prepare)
