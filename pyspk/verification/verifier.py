"""Enrolment, verification and identification over a voiceprint store."""

import dataclasses
import importlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyspk.errors import InputError, concerning
from pyspk.features.audio import Audio
from pyspk.features.recordings import Recording, load, name_of
from pyspk.kaldi.text import composed
from pyspk.verification.background import Background
from pyspk.verification.calibration import DEFAULT_FALSE_ACCEPT_RATE, MAX_FALSE_ACCEPT_RATE
from pyspk.verification.enrolment import (
    MAX_TAKES,
    BadTakes,
    analyse_take,
    is_copy,
    sort_takes,
)
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.recalibration import CalibrationReport, calibrate_on_folder
from pyspk.verification.speech import MAX_SECONDS, Speech, UnusableAudio, analyse
from pyspk.verification.store import MAX_ID_LENGTH, Store, is_valid_id
from pyspk.verification.voiceprint import Voiceprint

log = logging.getLogger(__name__)

NEAR_RATE = 0.2  # of impostors with the right phrase come this near
IDS_PER_READ = 64  # so that a long identification does not lock writers out


@dataclass(frozen=True)
class Result:
    """True in a condition only if accepted."""

    accepted: bool
    id: str | None  # None where an identification found none of them
    score: float | None  # a log-likelihood ratio; None if there was nothing to compare
    threshold: float
    reason: str | None  # of a rejection: mismatch, no_speech, too_long or unknown_id

    def __bool__(self) -> bool:
        return self.accepted


class Verifier:
    """Passphrase verification. One object serves many threads, and one store many processes.

    The first enrolment creates `store`, with a copy of `background` (a directory from
    steps/train_background.sh; by default the shipped model). From then on that copy is used.
    Faults in the input raise `InputError`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE,
        background: str | os.PathLike[str] | None = None,
    ) -> None:
        if not 0 < false_accept_rate <= MAX_FALSE_ACCEPT_RATE:
            raise InputError(
                f"the false-accept rate is a fraction above 0 and up to {MAX_FALSE_ACCEPT_RATE}, "
                f"such as 0.01 for 1%; not {false_accept_rate}"
            )
        self.false_accept_rate = false_accept_rate
        self._store = Store(Path(store))
        self._chosen = Background.read(Path(background)) if background else None

    def enroll(self, id: str, takes: Iterable[Recording], replace: bool = False) -> None:
        """Makes a voiceprint, best from three takes. Raises `BadTakes` if any is unfit."""
        id = _canonical(id)
        if not is_valid_id(id):
            raise InputError(
                f"the id {id!r} must be 1 to {MAX_ID_LENGTH} printable characters, "
                "with no space at either end"
            )
        background = self._background()
        usable, problems = sort_takes(_analysed(takes, background), background)
        if problems:
            raise BadTakes(problems)
        voiceprint = Voiceprint.build(usable, background.design)
        self._store.create(background)
        with self._store.transaction(writes=True) as store:
            self._require_same(store.background, background)
            if not replace and store.get(id):
                raise InputError(f"{id} is already enrolled; ask to replace it, or add takes to it")
            store.put(id, voiceprint)

    def add_takes(self, id: str, takes: Iterable[Recording]) -> None:
        """Strengthens a voiceprint. Raises `BadTakes` unless it would accept each new take."""
        id = _canonical(id)
        analysed = _analysed(takes, self._background())
        with self._store.transaction(writes=True) as store:
            background, original = store.background, store.get(id)
            if original is None:
                raise InputError(f"{id} is not enrolled")
            if original.num_takes + len(analysed) > MAX_TAKES:
                raise InputError(f"{id} has {original.num_takes} takes, and may have {MAX_TAKES}")
            voiceprint, problems = original, {}
            for name, take in analysed.items():
                if isinstance(take, str):
                    problems[name] = take
                elif is_copy(take, voiceprint, background.design):
                    problems[name] = "is a copy of a take that the voiceprint has"
                elif background.score(original, take) <= self._threshold(background):
                    problems[name] = f"does not match the voiceprint of {id}"
                else:
                    voiceprint = voiceprint.extended(take, background.design)
            if problems:
                raise BadTakes(problems)
            store.put(id, voiceprint)

    def verify(self, id: str, recording: Recording) -> Result:
        """Whether `recording` is `id` saying their passphrase."""
        id = _canonical(id)
        with self._store.transaction() as store:
            background, voiceprint = store.background, store.get(id)
        threshold = self._threshold(background)
        if voiceprint is None:
            return Result(False, id, None, threshold, "unknown_id")
        try:
            score = background.score(
                voiceprint, analyse(load(recording, MAX_SECONDS), background.design)
            )
        except UnusableAudio as error:
            return Result(False, id, None, threshold, error.reason)
        return _decide(id, score, threshold)

    def identify(self, recording: Recording) -> Result:
        """The enrolled id that `recording` matches best, or none of them.

        Every id is another chance of a false accept, so the rate is shared out. Ids with quite
        another phrase are no real chance: their number is judged by how many come near.
        """
        with self._store.transaction() as store:
            background, ids = store.background, list(store.takes_by_id())
        try:
            speech = analyse(load(recording, MAX_SECONDS), background.design)
        except UnusableAudio as error:
            return Result(False, None, None, self._threshold(background), error.reason)
        scores: dict[str, float] = {}
        for batch in self._read(ids):
            found = background.scores((voiceprint, speech) for voiceprint in batch.values())
            scores.update(zip(batch, found.tolist(), strict=True))
        near = background.calibration.threshold(NEAR_RATE)
        chances = min(sum(score > near for score in scores.values()) / NEAR_RATE, len(ids))
        threshold, best = (
            self._threshold(background, max(chances, 1)),
            max(scores.values(), default=REJECTED),
        )
        return _decide(
            max(scores, key=scores.__getitem__) if best > threshold else None, best, threshold
        )

    def ids(self) -> dict[str, int]:
        """Each enrolled id, with its number of takes."""
        with self._store.transaction() as store:
            return store.takes_by_id()

    def remove(self, id: str) -> None:
        with self._store.transaction(writes=True) as store:
            if not store.delete(_canonical(id)):
                raise InputError(f"{id} is not enrolled")

    def calibrate(self, folder: str | os.PathLike[str]) -> CalibrationReport:
        """Fits the store's scores and thresholds to recordings at `<speaker>/<phrase>/<take>`."""
        background = self._background()
        calibration, report = calibrate_on_folder(background, Path(folder), self.false_accept_rate)
        self._store.create(background)
        with self._store.transaction(writes=True) as store:
            self._require_same(store.background, background)
            store.set_background(dataclasses.replace(background, calibration=calibration))
        return report

    def warm_up(self) -> None:
        """Loads the kernels and the decoders, so that the first real call is as fast as any."""
        for decoder in ("av", "soundfile"):
            importlib.import_module(decoder)
        background, time = self._background(), np.arange(16000) / 16000
        chirp = np.sin(4000 * time**2) ** 9 * np.sin(np.pi * time) ** 8
        speech = analyse(Audio(chirp.astype(np.float32), 16000), background.design)
        background.score(Voiceprint.build([speech], background.design), speech)

    def _read(self, ids: Sequence[str]) -> Iterator[dict[str, Voiceprint]]:
        for first in range(0, len(ids), IDS_PER_READ):
            batch = []
            with self._store.transaction() as store:
                for id in ids[first : first + IDS_PER_READ]:
                    try:
                        batch.append((id, store.get(id)))
                    except InputError as error:  # one damaged voiceprint must not stop everyone
                        log.warning("skipping %s", error)
            yield {id: voiceprint for id, voiceprint in batch if voiceprint}

    def _background(self) -> Background:
        if not self._store.exists():
            return self._chosen or Background.read()
        with self._store.transaction() as store:
            self._require_same(store.background, self._chosen or store.background)
            return store.background

    def _require_same(self, stored: Background, expected: Background) -> None:
        if not np.array_equal(stored.spaces[0].metric, expected.spaces[0].metric):
            raise InputError(
                f"{self._store.path.parent} was made with another background, and keeps that one; "
                "a new background needs a new store"
            )

    def _threshold(self, background: Background, chances: float = 1) -> float:
        return background.calibration.threshold(self.false_accept_rate / chances)


def _canonical(id: str) -> str:
    if not isinstance(id, str):
        raise InputError(f"an id is a string, not {type(id).__name__}")
    return composed(id)


def _analysed(takes: Iterable[Recording], background: Background) -> dict[str, Speech | str]:
    takes = [] if isinstance(takes, str | bytes | os.PathLike) else list(takes)
    if not 0 < len(takes) <= MAX_TAKES:
        raise InputError(f"takes must be a list of 1 to {MAX_TAKES} recordings")
    analysed = {}
    for position, take in enumerate(takes, start=1):
        with concerning(name := name_of(take, position)):
            analysed[name] = analyse_take(load(take, MAX_SECONDS), background.design)
    return analysed


def _decide(id: str | None, score: float, threshold: float) -> Result:
    accepted = score > threshold
    return Result(
        accepted,
        id,
        score if score > REJECTED else None,
        threshold,
        None if accepted else "mismatch",
    )
