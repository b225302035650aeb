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
from pyspk.features.provenance import Description, read_description
from pyspk.features.source import FeatureSource
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.output import Output
from pyspk.parallel import Workers
from pyspk.records import format_record, read_record
from pyspk.verification.enrolled import RECORD, Enrolled, Scorer, takes_by_model, write_boundaries
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import Passphrase
from pyspk.verification.takes import LEAST_ENERGY_RANGE, prepare_take

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnrolledPassphrases(Enrolled):
    method: str
    source: Description
    dim: int
    endpoint_threshold: float
    models: Mapping[str, Passphrase]
    boundaries: Mapping[str, Ints] = field(default_factory=dict)  # by take, in its own frames

    @classmethod
    def enrol(cls, data: DataDir, method: str, endpoint_threshold: float, workers: Workers) -> Self:
        groups, source = takes_by_model(data), FeatureSource.open(data)
        work, sources = (
            partial(_enrol, method, endpoint_threshold),
            map(source.subset, groups.values()),
        )
        models, cuts, flat = {}, {}, []
        results = workers.map(work, [*sources], "enrolling")
        for name, found in zip(groups, results, strict=True):
            models[name], boundaries, without_speech = found
            cuts.update(boundaries)
            flat += without_speech
        if flat:
            log.warning("no speech stands out in %s", listing(flat))
        return cls(method, read_description(data), source.dim, endpoint_threshold, models, cuts)

    def ids(self) -> Collection[str]:
        return self.models.keys()

    def tests(self, data: DataDir, groups: Sequence[Sequence[str]]) -> list[FeatureSource]:
        return list(map(FeatureSource.for_model(data, self.source, self.dim).subset, groups))

    def scorer(self, tests: FeatureSource) -> Scorer:
        takes = Utterances.stack(
            {key: prepare_take(f, self.endpoint_threshold)[0] for key, f in tests.iterate()}
        )
        index_of = {key: index for index, key in enumerate(takes.keys)}

        def score(model: str, keys: Sequence[str]) -> Floats:
            tests = takes.select([index_of[key] for key in keys])
            return self.models[model].score(tests, METHODS[self.method].energy_weighted)

        return score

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
        required = ("method", "features", "dim", "endpoint_threshold", "num_models")
        fields = read_record(directory / RECORD, "steps/enroll.sh", *required)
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
    method: str, endpoint_threshold: float, source: FeatureSource
) -> tuple[Passphrase, dict[str, Ints], list[str]]:
    """The model, each take's boundaries, and the takes in which no speech stands out."""
    features = dict(sorted(source.iterate(), key=lambda entry: entry[0]))
    takes, firsts = zip(
        *(prepare_take(f, endpoint_threshold) for f in features.values()), strict=True
    )
    boundaries = METHODS[method].segment(takes)
    cuts = {key: first + b for key, first, b in zip(features, firsts, boundaries, strict=True)}
    flat = [key for key, frames in features.items() if np.ptp(frames[:, 0]) < LEAST_ENERGY_RANGE]
    return Passphrase.estimate(takes, boundaries), cuts, flat
