"""Prepares AN4: its data directory, dictionary, language model and splits.

The fold `final` is the corpus's own split. The fold `dev` holds out training speakers, so that
decoding weights can be chosen without the test set.
"""

import argparse
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from corpora import find_audio, noise_files
from settings import Settings

from pyspk.errors import InputError
from pyspk.kaldi.data_dir import DataContents
from pyspk.kaldi.text import format_keyed, read_lines, read_text
from pyspk.output import Output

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


def utterance_list(keys: Iterable[str]) -> str:
    return "".join(f"{key}\n" for key in sorted(keys))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    if not (args.corpus / "etc" / "an4.dic").is_file():
        raise InputError(
            f"{args.corpus} has no etc/an4.dic; give --corpus-dir, or start from --stage 0"
        )
    train, test = read_split(args.corpus, "train"), read_split(args.corpus, "test")
    everything, held_out = train | test, sorted(set(map(speaker_of, train)))[::HELD_OUT_EVERY]
    dev = {key for key in train if speaker_of(key) in held_out}
    lists: dict[str, Iterable[str]] = {"recognition": everything}
    for fold, trained, tested in (("dev", train.keys() - dev, dev), ("final", train, test)):
        lists |= {f"{fold}/train": trained, f"{fold}/held_out": tested, f"{fold}/test": tested}

    files = {f"{name}.list": utterance_list(keys) for name, keys in lists.items()}
    dictionary = read_text(args.corpus / "etc" / "an4.dic")
    files["dict/lexicon.txt"] = re.sub(r"(?m)^(\S+)\(\d+\)", r"\1", dictionary)  # A(2) is A
    files["lm.arpa"] = read_text(args.corpus / "etc" / "an4.lm")
    files["test_text"] = format_keyed({key: words for key, (_, words) in test.items()})
    files |= noise_files(args.corpus, Settings.load(args.settings).all_conditions)
    with Output(args.data / "local", "prepare-data", {}) as output:
        for name, content in files.items():
            output.write(name, content)
    tables = {
        "wav.scp": {key: str(audio) for key, (audio, _) in everything.items()},
        "text": {key: words for key, (_, words) in everything.items()},
        "utt2spk": {key: speaker_of(key) for key in everything},
    }
    with Output(args.data / "clean", "prepare-data", {}) as output:
        DataContents(tables, {}).write(output)
    log.info("%d training and %d test sentences", len(train), len(test))


if __name__ == "__main__":
    main()
