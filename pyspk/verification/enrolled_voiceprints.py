"""Batch enrolment and scoring by the default method, straight from audio."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError, concerning, listing
from pyspk.features.audio import Audio
from pyspk.features.audio_source import RecordingSource, apply_to_audio, map_audio, recordings_of
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.kaldi.text import format_keyed
from pyspk.output import Output
from pyspk.parallel import Workers
from pyspk.records import format_record, read_record
from pyspk.skipping import Skipped
from pyspk.verification.background import FILE_NAME, Background
from pyspk.verification.design import Design
from pyspk.verification.enrolled import RECORD, Enrolled, Scorer, takes_by_model, write_boundaries
from pyspk.verification.enrolment import analyse_take, require_few_takes, screen, sort_takes
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.speech import Speech, UnusableAudio, analyse
from pyspk.verification.trial_plan import Label
from pyspk.verification.voiceprint import Voiceprint

log = logging.getLogger(__name__)

METHOD = "default"
ARCHIVE = "voiceprints.ark"
UNUSABLE_TAKES = "unusable_takes"


@dataclass(frozen=True)
class EnrolledVoiceprints(Enrolled):
    background: Background
    voiceprints: Mapping[str, Voiceprint]
    unmade: Sequence[str]  # models without a usable take, which reject every trial
    unusable_takes: Mapping[str, str] = field(default_factory=dict)
    boundaries: Mapping[str, Ints] = field(default_factory=dict)  # by take, in its own frames

    @classmethod
    def enrol(
        cls, data: DataDir, background: Background, workers: Workers, skipped: Skipped
    ) -> Self:
        groups, work = takes_by_model(data), partial(_analyse_take, background.design)
        for model, keys in groups.items():
            with concerning(model):
                require_few_takes(len(keys))
        takes = dict(skipped.sift(map_audio(work, recordings_of(data), "reading", workers)))
        tasks = [{key: takes[key] for key in keys if key in takes} for keys in groups.values()]
        voiceprints, unusable, boundaries = {}, {}, {}
        results = workers.map(partial(_enrol, background), tasks, "enrolling")
        for model, found in zip(groups, results, strict=True):
            voiceprint, problems, cuts = found
            unusable.update(problems)
            boundaries.update(cuts)
            if voiceprint:
                voiceprints[model] = voiceprint
        problems_text = listing(f"{key} {problem}" for key, problem in unusable.items())
        if not voiceprints:
            raise InputError(f"{data.path} has no usable take: {problems_text}")
        if unusable:
            log.warning(
                "left out %d takes, listed in %s: %s", len(unusable), UNUSABLE_TAKES, problems_text
            )
        if unmade := [model for model in groups if model not in voiceprints]:
            log.warning("no usable take, so every trial will be rejected, for %s", listing(unmade))
        return cls(background, voiceprints, unmade, unusable, boundaries)

    def ids(self) -> Collection[str]:
        return {*self.voiceprints, *self.unmade}

    def threshold(self, false_accept_rate: float) -> float:
        return self.background.calibration.threshold(false_accept_rate)

    def tests(self, data: DataDir, groups: Sequence[Sequence[str]]) -> list[list[RecordingSource]]:
        return [recordings_of(data, keys) for keys in groups]

    def scorer(self, tests: Sequence[RecordingSource]) -> Scorer:
        def listen(_: str, audio: Audio) -> Speech | str:
            try:
                return analyse(audio, self.background.design)
            except UnusableAudio as error:
                return str(error)

        heard = dict(apply_to_audio(listen, -1, tests))

        def score(model: str, keys: Sequence[str]) -> Floats:
            voiceprint, scores = self.voiceprints.get(model), np.full(len(keys), REJECTED)
            if voiceprint:
                usable = {n: a for n, key in enumerate(keys) if isinstance(a := heard[key], Speech)}
                scores[[*usable]] = self.background.scores((voiceprint, a) for a in usable.values())
            return scores

        return Scorer(score, {k: a for k, a in heard.items() if not isinstance(a, Speech)})

    def write(self, output: Output) -> None:
        fields = {"method": METHOD, "num_models": len(self.voiceprints), "unmade": self.unmade}
        output.write(RECORD, format_record(fields))
        output.write(FILE_NAME, self.background.encode())
        output.write(UNUSABLE_TAKES, format_keyed(self.unusable_takes))
        write_boundaries(output, self.boundaries)
        output.stage(ARCHIVE).touch(0o600)  # biometric data
        write_archive(output, ARCHIVE, ((k, v.as_matrix()) for k, v in self.voiceprints.items()))

    @classmethod
    def read(cls, directory: Path) -> Self:
        fields = read_record(
            directory / RECORD, "steps/enroll.sh", num_models=int, unmade=list[str]
        )
        background, voiceprints = Background.read(directory), {}
        for key, matrix in read_archive(directory / ARCHIVE):
            with concerning(f"{directory / ARCHIVE}: {key}"):
                voiceprints[key] = Voiceprint.from_matrix(matrix, background.design)
        if len(voiceprints) != fields["num_models"]:
            raise InputError(f"{directory / ARCHIVE} lacks some of the models")
        return cls(background, voiceprints, fields["unmade"])


def _analyse_take(design: Design, _: str, audio: Audio) -> Speech | str:
    return analyse_take(audio, design)


def _enrol(
    background: Background, takes: Mapping[str, Speech | str]
) -> tuple[Voiceprint | None, dict[str, str], dict[str, Ints]]:
    """The voiceprint, the problem of each take that it leaves out, and the others' boundaries."""
    (usable, problems), design = sort_takes(takes, background), background.design
    if not usable:
        return None, problems, {}
    voiceprint, keys = Voiceprint.build(usable, design), [k for k in takes if k not in problems]
    cuts = {k: voiceprint.boundaries(take, design) for k, take in zip(keys, usable, strict=True)}
    return voiceprint, problems, cuts


def read_labelled_speech(
    data: DataDir, design: Design, skipped: Skipped
) -> tuple[list[Audio], list[Label], dict[str, str]]:
    """The recordings that are fit to train a background, their labels, and the others' problems."""

    def read(_: str, audio: Audio) -> tuple[Audio, Speech | str]:
        return audio.downsampled(design.sample_rate), analyse_take(audio, design)

    labels = {k: Label(data.utt2spk[k], " ".join(words)) for k, words in data.transcripts().items()}
    heard = dict(skipped.sift(apply_to_audio(read, -1, recordings_of(data))))
    usable, problems = screen({key: take for key, (_, take) in heard.items()}, labels, design)
    return [heard[key][0] for key in usable], [labels[key] for key in usable], problems
