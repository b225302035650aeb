"""Prepares a corpus of repeated words: its data directory, dictionary, splits and trials."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from corpora import LAYOUTS, Recording, find_recordings
from preparation import Preparation, fold_files, id_list, trial_files
from settings import NUM_FOLDS, Settings

from pyspk.errors import InputError, listing
from pyspk.kaldi.data_dir import DataContents
from pyspk.kaldi.text import format_keyed, read_text
from pyspk.kaldi.trials import Trial

log = logging.getLogger("pyspk.recipe")

BACKGROUND_FOLD = 0


def fold_of(speaker: str) -> int:
    return int(speaker.removeprefix("s")) % NUM_FOLDS


def grid(speakers: Iterable[str], words: Iterable[str], takes: Iterable[int]) -> list[Recording]:
    return [Recording(*fields) for fields in itertools.product(speakers, words, takes)]


def data_directory(paths: dict[Recording, Path]) -> DataContents:
    tables = {
        "wav.scp": {r.id: str(path) for r, path in paths.items()},
        "utt2spk": {r.id: r.speaker for r in paths},
        "utt2model": {r.id: r.model_id for r in paths},
        "text": {r.id: r.word for r in paths},
    }
    return DataContents(tables, {})


def utterance_list(recordings: Iterable[Recording]) -> str:
    return id_list(recording.id for recording in recordings)


def recognition_files(
    settings: Settings, speakers: Sequence[str], words: Sequence[str]
) -> dict[str, str]:
    if max(settings.all_adaptation_words) > len(words):
        raise InputError(f"adaptation_words goes past the corpus's {len(words)} words")
    files = {"recognition.list": utterance_list(grid(speakers, words, settings.recogniser_takes))}
    references: dict[str, str] = {}
    for fold in settings.folds:
        in_turn = speakers[fold : fold + 1]
        tested = (
            [s for s in speakers if fold_of(s) == fold] if settings.layout == "asc" else in_turn
        )
        if not tested:
            raise InputError(f"folds: no speaker belongs to fold {fold}")
        trained = [speaker for speaker in speakers if speaker not in tested]
        train = [r.id for r in grid(trained, words, settings.training_takes)]
        adapting = [[r.id for r in grid([s], words, [settings.adaptation_take])] for s in tested]
        tests = {r.id: r.word for r in grid(tested, words, settings.recognition_takes)}
        files |= fold_files(fold, train, adapting, tests, settings.all_adaptation_words)
        references |= tests
    if settings.lexicon:
        files["dict/lexicon.txt"] = read_text(Path(settings.lexicon))
    return files | {"test_text": format_keyed(references)}


def verification_files(
    settings: Settings, speakers: Sequence[str], words: Sequence[str]
) -> dict[str, str]:
    is_held_out = settings.background == "held_out"
    background = [s for s in speakers if is_held_out and fold_of(s) == BACKGROUND_FOLD]
    speakers, takes = [s for s in speakers if s not in background], settings.verification_takes
    impostor, wrong_phrase = [], []
    for model in grid(speakers, words, [0]):
        for test in grid(speakers, [model.word], takes):
            impostor.append(Trial(model.model_id, test.id, test.speaker == model.speaker))
        for test in grid([model.speaker], words, takes):
            wrong_phrase.append(Trial(model.model_id, test.id, test.word == model.word))
    return {
        "background.list": utterance_list(grid(background, words, settings.training_takes)),
        "enroll.list": utterance_list(grid(speakers, words, settings.enrolment_takes)),
        "verify.list": utterance_list(grid(speakers, words, takes)),
    } | trial_files({"impostor": impostor, "wrong_phrase": wrong_phrase})


def prepare(preparation: Preparation) -> None:
    corpus, settings = preparation.corpus, preparation.settings
    found = find_recordings(corpus, LAYOUTS[settings.layout])
    speakers, words = sorted({r.speaker for r in found}), sorted({r.word for r in found})
    needed = grid(speakers, words, settings.all_takes)
    if missing := [recording.id for recording in needed if recording not in found]:
        raise InputError(f"{corpus} lacks takes that the protocol needs: {listing(missing)}")

    files = verification_files(settings, speakers, words)
    if settings.folds:
        files |= recognition_files(settings, speakers, words)
    preparation.write(files, data_directory({recording: found[recording] for recording in needed}))
    log.info(
        "%d speakers, %d words, takes %s", len(speakers), len(words), listing(settings.all_takes)
    )


if __name__ == "__main__":
    Preparation(__doc__).run(prepare)
