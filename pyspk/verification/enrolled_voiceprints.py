"""Batch enrolment and scoring by the default method, straight from audio."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError, concerning, listing
from pyspk.features.audio import Audio, map_audio
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.kaldi.text import format_keyed
from pyspk.output import Output
from pyspk.parallel import progress
from pyspk.records import format_record, read_record
from pyspk.verification.background import FILE_NAME, Background
from pyspk.verification.design import Design
from pyspk.verification.enrolled import RECORD, Enrolled, Scorer, takes_by_model
from pyspk.verification.enrolment import analyse_take, screen, sort_takes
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

    @classmethod
    def enrol(cls, data: DataDir, background: Background, threads: int) -> Self:
        groups, design = takes_by_model(data), background.design
        takes = dict(
            map_audio(lambda _, audio: analyse_take(audio, design), data, "reading", threads)
        )
        voiceprints, unusable = {}, {}
        for model, keys in progress(groups.items(), "enrolling", len(groups)):
            with concerning(model):
                usable, problems = sort_takes({key: takes[key] for key in keys}, background)
            unusable.update(problems)
            if usable:
                voiceprints[model] = Voiceprint.build(usable, design)
        problems_text = listing(f"{key} {problem}" for key, problem in unusable.items())
        if not voiceprints:
            raise InputError(f"{data.path} has no usable take: {problems_text}")
        if unusable:
            log.warning(
                "left out %d takes, listed in %s: %s", len(unusable), UNUSABLE_TAKES, problems_text
            )
        if unmade := [model for model in groups if model not in voiceprints]:
            log.warning("no usable take, so every trial will be rejected, for %s", listing(unmade))
        return cls(background, voiceprints, unmade, unusable)

    def ids(self) -> Collection[str]:
        return {*self.voiceprints, *self.unmade}

    def threshold(self, false_accept_rate: float) -> float:
        return self.background.calibration.threshold(false_accept_rate)

    def scorer(self, data: DataDir, threads: int) -> Scorer:
        def listen(_: str, audio: Audio) -> Speech | UnusableAudio:
            try:
                return analyse(audio, self.background.design)
            except UnusableAudio as error:
                return error.with_traceback(None)  # which would keep the samples alive

        heard = dict(map_audio(listen, data, "reading", threads))
        if unusable := [
            f"{key} {error}" for key, error in heard.items() if not isinstance(error, Speech)
        ]:
            log.warning("rejected in every trial: %s", listing(unusable))

        def score(model: str, keys: Sequence[str]) -> Floats:
            voiceprint, scores = self.voiceprints.get(model), np.full(len(keys), REJECTED)
            for index, key in enumerate(keys):
                if voiceprint and isinstance(speech := heard[key], Speech):
                    scores[index] = self.background.score(voiceprint, speech)
            return scores

        return score

    def write(self, output: Output) -> None:
        fields = {"method": METHOD, "num_models": len(self.voiceprints), "unmade": self.unmade}
        output.write(RECORD, format_record(fields))
        output.write(FILE_NAME, self.background.encode())
        output.write(UNUSABLE_TAKES, format_keyed(self.unusable_takes))
        output.stage(ARCHIVE).touch(0o600)  # biometric data
        write_archive(output, ARCHIVE, ((k, v.as_matrix()) for k, v in self.voiceprints.items()))

    @classmethod
    def read(cls, directory: Path) -> Self:
        fields = read_record(directory / RECORD, "steps/enroll.sh", "num_models", "unmade")
        background, voiceprints = Background.read(directory), {}
        for key, matrix in read_archive(directory / ARCHIVE):
            with concerning(f"{directory / ARCHIVE}: {key}"):
                voiceprints[key] = Voiceprint.from_matrix(matrix, background.design)
        if len(voiceprints) != fields["num_models"]:
            raise InputError(f"{directory / ARCHIVE} lacks some of the models")
        return cls(background, voiceprints, fields["unmade"])


def read_labelled_speech(
    data: DataDir, design: Design, threads: int
) -> tuple[list[Audio], list[Label]]:
    """The usable recordings for training a background, each with its speaker and phrase."""

    def read(_: str, audio: Audio) -> tuple[Audio, Speech | str]:
        return audio.downsampled(design.sample_rate), analyse_take(audio, design)

    labels = {k: Label(data.utt2spk[k], " ".join(words)) for k, words in data.transcripts().items()}
    heard = dict(map_audio(read, data, "reading", threads))
    usable = screen({key: take for key, (_, take) in heard.items()}, labels, design)
    return [heard[key][0] for key in usable], [labels[key] for key in usable]
