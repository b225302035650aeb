"""Batch enrolment and scoring by the published methods, on any features."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Ints, Utterances
from pyspk.errors import InputError, listing
from pyspk.features.store import (
    Description,
    read_description,
    read_features,
    read_matching_features,
)
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.output import Output
from pyspk.parallel import progress
from pyspk.records import format_record, read_record
from pyspk.verification.enrolled import RECORD, Enrolled, Scorer, takes_by_model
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
    def enrol(cls, data: DataDir, method: str, endpoint_threshold: float) -> Self:
        groups, features = takes_by_model(data), read_features(data)
        if flat := [key for key, f in features.items() if np.ptp(f[:, 0]) < LEAST_ENERGY_RANGE]:
            log.warning("no speech stands out in %s", listing(flat))
        prepared = {key: prepare_take(f, endpoint_threshold) for key, f in features.items()}
        models, cuts = {}, {}
        for model, keys in progress(groups.items(), "enrolling", len(groups)):
            takes = [prepared[key][0] for key in keys]
            boundaries = METHODS[method].segment(takes)
            models[model] = Passphrase.estimate(takes, boundaries)
            cuts.update({k: prepared[k][1] + b for k, b in zip(keys, boundaries, strict=True)})
        return cls(method, read_description(data), features.dim, endpoint_threshold, models, cuts)

    def ids(self) -> Collection[str]:
        return self.models.keys()

    def scorer(self, data: DataDir, threads: int) -> Scorer:
        features = read_matching_features(data, self.source, self.dim).items()
        takes = Utterances.stack(
            {key: prepare_take(f, self.endpoint_threshold)[0] for key, f in features}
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
        write_archive(output, "boundaries.ark", sorted(self.boundaries.items()))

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
