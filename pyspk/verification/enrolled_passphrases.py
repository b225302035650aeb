"""Batch enrolment and scoring by the published methods, on any features."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Ints, Utterances
from pyspk.errors import InputError, listing
from pyspk.features.digital_silence import DigitalSilence
from pyspk.features.provenance import Description, read_description
from pyspk.features.source import FeatureSource
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.output import Output
from pyspk.parallel import Workers
from pyspk.records import format_record, read_record
from pyspk.verification.enrolled import RECORD, Enrolled, Scorer, takes_by_model, write_boundaries
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import REJECTED, Passphrase
from pyspk.verification.takes import LEAST_ENERGY_RANGE, prepare_take

log = logging.getLogger(__name__)

FIELDS = {
    "method": str,
    "features": dict,
    "dim": int,
    "endpoint_threshold": float,
    "num_models": int,
}
# Warping and segmenting grow with the square of these.
MAX_TAKE_FRAMES, MAX_MODEL_FRAMES = 6_000, 60_000
TOO_LONG = f"has over {MAX_TAKE_FRAMES:,} frames of speech, which is the limit for a passphrase"


@dataclass(frozen=True)
class EnrolledPassphrases(Enrolled):
    method: str
    source: Description
    dim: int
    endpoint_threshold: float
    models: Mapping[str, Passphrase]
    boundaries: Mapping[str, Ints] = field(default_factory=dict)  # by take, in its own frames

    @classmethod
    def enrol(cls, data: DataDir, method: str, threshold: float, workers: Workers) -> Self:
        groups, source = takes_by_model(data), FeatureSource.open(data)
        description = read_description(data)
        work = partial(_enrol, method, threshold, DigitalSilence.described(description))
        tasks = [(name, source.subset(keys)) for name, keys in groups.items()]
        models, cuts, flat = {}, {}, []
        for name, found in zip(groups, workers.map(work, tasks, "enrolling"), strict=True):
            models[name], boundaries, without_speech = found
            cuts.update(boundaries)
            flat += without_speech
        if flat:
            log.warning("no speech stands out in %s", listing(flat))
        return cls(method, description, source.dim, threshold, models, cuts)

    def ids(self) -> Collection[str]:
        return self.models.keys()

    def tests(self, data: DataDir, groups: Sequence[Sequence[str]]) -> list[FeatureSource]:
        return list(map(FeatureSource.for_model(data, self.source, self.dim).subset, groups))

    def scorer(self, tests: FeatureSource) -> Scorer:
        silence, prepared, problems = DigitalSilence.described(self.source), {}, {}
        for key, features in tests.iterate():
            prepared[key], _ = prepare_take(features, self.endpoint_threshold, silence)
            if len(prepared[key]) > MAX_TAKE_FRAMES:
                prepared[key], problems[key] = prepared[key][:1], TOO_LONG
            elif _is_flat(features):  # it lies near every mean, and would outscore true speech
                problems[key] = "holds no speech that stands out of its noise"
        takes = Utterances.stack(prepared)
        index_of = {key: index for index, key in enumerate(takes.keys)}
        is_rejected = np.array([key in problems for key in takes.keys])

        def score(model: str, keys: Sequence[str]) -> Floats:
            chosen, is_weighted = (
                [index_of[key] for key in keys],
                METHODS[self.method].energy_weighted,
            )
            scores = self.models[model].score(takes.select(chosen), is_weighted)
            return np.where(is_rejected[chosen], REJECTED, scores)

        return Scorer(score, problems)

    def write(self, output: Output) -> None:
        fields = {
            "method": self.method,
            "features": self.source,
            "dim": self.dim,
            "endpoint_threshold": self.endpoint_threshold,
            "num_models": len(self.models),
        }
        output.write(RECORD, format_record(fields))
        models = self.models.items()
        write_archive(output, "means.ark", ((k, m.means.astype(np.float32)) for k, m in models))
        write_archive(
            output, "variances.ark", ((k, m.variance.astype(np.float32)) for k, m in models)
        )
        write_boundaries(output, self.boundaries)

    @classmethod
    def read(cls, directory: Path) -> Self:
        fields = read_record(directory / RECORD, "steps/enroll.sh", **FIELDS)
        if fields["method"] not in METHODS:
            raise InputError(f"{directory / RECORD}: unknown method {fields['method']}")
        means = dict(read_archive(directory / "means.ark"))
        variances = dict(read_archive(directory / "variances.ark"))
        if means.keys() != variances.keys() or len(means) != fields["num_models"]:
            raise InputError(f"{directory}: means.ark or variances.ark lacks some of the models")
        for key, mean in means.items():
            variance = variances[key]
            fits = len(mean) and mean.shape[1:] == variance.shape == (fields["dim"],)
            if not (fits and np.isfinite(mean + variance).all() and variance.min() > 0):
                raise InputError(f"{directory}: the model {key} is corrupt")
        models = {key: Passphrase(means[key], variances[key]) for key in means}
        return cls(
            fields["method"],
            fields["features"],
            fields["dim"],
            fields["endpoint_threshold"],
            models,
        )


def _enrol(
    method: str, threshold: float, silence: DigitalSilence, task: tuple[str, FeatureSource]
) -> tuple[Passphrase, dict[str, Ints], list[str]]:
    """The model, each take's boundaries, and the takes in which no speech stands out."""
    (model, source), prepared, flat, frames = task, {}, [], 0
    for key, features in source.iterate():
        take, _ = prepared[key] = prepare_take(features, threshold, silence)
        if len(take) > MAX_TAKE_FRAMES:
            raise InputError(f"{key} {TOO_LONG}")
        if (frames := frames + len(take)) > MAX_MODEL_FRAMES:
            raise InputError(
                f"{model} has over {MAX_MODEL_FRAMES:,} frames of speech, which is the limit for "
                "one model; utt2model can group the takes"
            )
        flat += [key] * _is_flat(features)
    keys = sorted(prepared)
    takes, firsts = zip(*(prepared[key] for key in keys), strict=True)
    boundaries = METHODS[method].segment(takes)
    cuts = {key: first + b for key, first, b in zip(keys, firsts, boundaries, strict=True)}
    return Passphrase.estimate(takes, boundaries), cuts, flat


def _is_flat(features: Floats) -> bool:
    return bool(np.ptp(features[:, 0]) < LEAST_ENERGY_RANGE)
