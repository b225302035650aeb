"""VTS directories: the model of clean speech, and the features that it is for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pyspk.errors import InputError
from pyspk.features.store import Description
from pyspk.features.vts import Compensator
from pyspk.kaldi.model import encode_mixture, read_mixture
from pyspk.kaldi.table import encode_matrix, read_matrix
from pyspk.output import Output, digest
from pyspk.records import format_record, read_record

RECORD = "vts.json"


@dataclass(frozen=True)
class VtsDir:
    compensator: Compensator
    source: Description

    @classmethod
    def read(cls, directory: Path) -> Self:
        record = read_record(directory / RECORD, "steps/train_vts.sh", "features")
        clean = read_mixture(directory / "final.dubm")
        transitions, dct = (read_matrix(directory / name) for name in ("follows.mat", "dct.mat"))
        size = len(clean.weights)
        fits = transitions.shape == (size, size) and clean.dim == 2 * dct.shape[1]
        if not fits or transitions.min() <= 0:
            raise InputError(
                f"{directory}: final.dubm, follows.mat and dct.mat do not fit together"
            )
        return cls(Compensator(clean, transitions, dct), record["features"])

    def write(self, output: Output) -> None:
        output.write("final.dubm", encode_mixture(self.compensator.clean))
        output.write("follows.mat", encode_matrix(self.compensator.transitions))
        output.write("dct.mat", encode_matrix(self.compensator.dct))
        output.write(RECORD, format_record({"features": self.source}))

    @property
    def dim(self) -> int:
        return self.compensator.dct.shape[1]

    @property
    def applied(self) -> str:
        """How the record of compensated features names this model."""
        return f"the model {digest(self.compensator.clean.means.tobytes())}"
