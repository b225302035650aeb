"""Prepares a corpus in the layout of ASC: its data directory, dictionary, splits and trials."""

import argparse
import itertools
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from settings import NUM_FOLDS, Settings

from pyspk.errors import InputError, listing
from pyspk.kaldi.data_dir import DataContents
from pyspk.kaldi.text import format_keyed, read_text
from pyspk.kaldi.trials import format_trials
from pyspk.output import Output

log = logging.getLogger("pyspk.recipe")

FILE_NAME = re.compile(r"(\d+)_NO_(\d+)\.(?:wav|flac)", re.IGNORECASE)
BACKGROUND_FOLD = 0  # these speakers are kept out of verification, for choosing its settings


class Recording(NamedTuple):
    speaker: int
    word: str
    take: int

    @property
    def speaker_id(self) -> str:
        return f"s{self.speaker:02d}"

    @property
    def model_id(self) -> str:
        return f"{self.speaker_id}-{self.word}"

    @property
    def id(self) -> str:
        return f"{self.model_id}-{self.take:02d}"


def grid(speakers: Iterable[int], words: Iterable[str], takes: Iterable[int]) -> list[Recording]:
    return [Recording(*fields) for fields in itertools.product(speakers, words, takes)]


def find_recordings(corpus: Path) -> dict[Recording, Path]:
    found: dict[Recording, Path] = {}
    strays = []
    for path in sorted(corpus.resolve().glob("dataset/*/[!.]*")):
        if not (match := FILE_NAME.fullmatch(path.name)):
            strays.append(path)
            continue
        recording = Recording(int(match[1]), "_".join(path.parent.name.split()), int(match[2]))
        if recording in found:
            raise InputError(f"{found[recording]} and {path} are the same take; keep one")
        found[recording] = path
    if not found:
        raise InputError(
            f"{corpus} has no dataset/<word>/<speaker>_NO_<take>.wav or .flac; "
            "give --corpus-dir, or start from --stage 0"
        )
    if strays:
        log.warning("not named like recordings, and left out: %s", listing(strays))
    return found


def data_directory(paths: dict[Recording, Path]) -> DataContents:
    tables = {
        "wav.scp": {r.id: str(path) for r, path in paths.items()},
        "utt2spk": {r.id: r.speaker_id for r in paths},
        "utt2model": {r.id: r.model_id for r in paths},
        "text": {r.id: r.word for r in paths},
    }
    return DataContents(tables, {})


def utterance_list(recordings: Iterable[Recording]) -> str:
    return "".join(sorted(f"{recording.id}\n" for recording in recordings))


def recognition_files(
    settings: Settings, speakers: Sequence[int], words: Sequence[str]
) -> dict[str, str]:
    if max(settings.adaptation_words) > len(words):
        raise InputError(f"adaptation_words goes past the corpus's {len(words)} words")
    lists = {"recognition": grid(speakers, words, settings.recogniser_takes)}
    references: dict[str, str] = {}
    for fold in settings.folds:
        tested = [speaker for speaker in speakers if speaker % NUM_FOLDS == fold]
        trained = [speaker for speaker in speakers if speaker not in tested]
        lists[f"fold{fold}/train"] = grid(trained, words, settings.training_takes)
        lists[f"fold{fold}/test"] = tests = grid(tested, words, settings.recognition_takes)
        references |= {recording.id: recording.word for recording in tests}
        for count in filter(None, settings.adaptation_words):
            lists[f"fold{fold}/adapt{count}"] = grid(
                tested, words[:count], [settings.adaptation_take]
            )
    files = {f"{name}.list": utterance_list(members) for name, members in lists.items()}
    return files | {"test_text": format_keyed(references)}


def verification_files(
    settings: Settings, speakers: Sequence[int], words: Sequence[str]
) -> dict[str, str]:
    speakers = [speaker for speaker in speakers if speaker % NUM_FOLDS != BACKGROUND_FOLD]
    takes = settings.verification_takes
    impostor, wrong_phrase = {}, {}
    for model in grid(speakers, words, [0]):
        for test in grid(speakers, [model.word], takes):
            impostor[model.model_id, test.id] = test.speaker == model.speaker
        for test in grid([model.speaker], words, takes):
            wrong_phrase[model.model_id, test.id] = test.word == model.word
    return {
        "enroll.list": utterance_list(grid(speakers, words, settings.enrolment_takes)),
        "verify.list": utterance_list(grid(speakers, words, takes)),
        "trials": format_trials(dict(sorted((impostor | wrong_phrase).items()))),
        "trials_impostor": format_trials(impostor),
        "trials_wrong_phrase": format_trials(wrong_phrase),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    settings, found = Settings.load(args.settings), find_recordings(args.corpus)
    speakers, words = sorted({r.speaker for r in found}), sorted({r.word for r in found})
    needed = grid(speakers, words, settings.all_takes)
    if missing := [recording.id for recording in needed if recording not in found]:
        raise InputError(f"{args.corpus} lacks takes that the protocol needs: {listing(missing)}")

    files = recognition_files(settings, speakers, words) | verification_files(
        settings, speakers, words
    )
    files["dict/lexicon.txt"] = read_text(Path(settings.lexicon))
    with Output(args.data / "local", "prepare-data", {}) as output:
        for name, content in files.items():
            output.write(name, content)
    with Output(args.data / "clean", "prepare-data", {}) as output:
        data_directory({recording: found[recording] for recording in needed}).write(output)
    log.info(
        "%d speakers, %d words, takes %s", len(speakers), len(words), listing(settings.all_takes)
    )


if __name__ == "__main__":
    main()
