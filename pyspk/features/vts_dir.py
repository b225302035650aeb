"""VTS directories: the model of clean speech, and the features that it is for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.pauses import centred_on_speech, live_frames, long_pauses
from pyspk.features.provenance import Description
from pyspk.features.vts import Compensator, quietest
from pyspk.kaldi.model import encode_mixture, read_mixture
from pyspk.kaldi.table import encode_matrix, read_matrix
from pyspk.output import Output, digest
from pyspk.records import format_record, read_record

RECORD = "vts.json"
FIELDS = {"features": dict, "silent_c0": float, "centres": bool}


@dataclass(frozen=True)
class VtsDir:
    compensator: Compensator
    source: Description
    silent_c0: float
    centres: bool

    def apply(self, cepstra: Floats) -> Floats:
        """Compensates one utterance, with its digital silence and long pauses made harmless."""
        live, cleaned = live_frames(cepstra[:, 0], self.silent_c0), np.empty_like(cepstra)
        cleaned[live] = heard = self.compensator.compensate(cepstra[live])
        quiet = heard[np.sort(quietest(cepstra[live]))]
        cleaned[~live] = quiet.take(np.arange(len(live) - len(heard)), axis=0, mode="wrap")
        # What is left of the noise would otherwise favour, frame after frame, some weak phone.
        if (pauses := long_pauses(cepstra[:, 0], live, len(self.compensator.dct))).any():
            cleaned[pauses] = cleaned[pauses].mean(axis=0)
        return centred_on_speech(cleaned) if self.centres else cleaned

    @classmethod
    def read(cls, directory: Path) -> Self:
        record = read_record(directory / RECORD, "steps/train_vts.sh", **FIELDS)
        clean = read_mixture(directory / "final.dubm")
        transitions, dct = (read_matrix(directory / name) for name in ("follows.mat", "dct.mat"))
        size = len(clean.weights)
        fits = transitions.shape == (size, size) and clean.dim == 2 * dct.shape[1]
        if not fits or transitions.min() <= 0:
            raise InputError(
                f"{directory}: final.dubm, follows.mat and dct.mat do not fit together"
            )
        return cls(Compensator(clean, transitions, dct), *(record[name] for name in FIELDS))

    def write(self, output: Output) -> None:
        output.write("final.dubm", encode_mixture(self.compensator.clean))
        output.write("follows.mat", encode_matrix(self.compensator.transitions))
        output.write("dct.mat", encode_matrix(self.compensator.dct))
        output.write(
            RECORD,
            format_record(
                dict(zip(FIELDS, (self.source, self.silent_c0, self.centres), strict=True))
            ),
        )

    @property
    def dim(self) -> int:
        return self.compensator.dct.shape[1]

    @property
    def applied(self) -> Description:
        """What the record of compensated features gains."""
        name = f"the model {digest(self.compensator.clean.means.tobytes())}"
        return {"vts": name, "centred": self.centres}
