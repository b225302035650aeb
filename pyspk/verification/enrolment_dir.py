"""Directories of enrolled passphrase models."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.errors import InputError
from pyspk.features.store import Description
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.output import Output
from pyspk.records import format_record, read_record
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import Passphrase

RECORD = "enrolment.json"


@dataclass(frozen=True)
class EnrolmentDir:
    method: str
    source: Description
    dim: int
    endpoint_threshold: float
    models: Mapping[str, Passphrase]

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
