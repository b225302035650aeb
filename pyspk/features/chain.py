"""The feature chain: all that happens between a data directory's features and a model.

It is normalisation, then ICA if there is one, then deltas. A model directory records its chain,
and every step that uses the model rebuilds the chain from that record.
"""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Utterances
from pyspk.errors import InputError
from pyspk.features.cmvn import Normalisation
from pyspk.features.deltas import WINDOW, add_deltas, delta_filters
from pyspk.features.store import Description, normalise, read_matching_features
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import encode_matrix, read_matrix
from pyspk.output import Output
from pyspk.records import format_record, read_record

RECORD = "chain.json"
DELTA_ORDER = 2


@dataclass(frozen=True)
class FeatureChain:
    source: Description
    dim: int  # of the static features
    normalisation: Normalisation
    w_si: Floats | None = None

    def read_statics(self, data: DataDir) -> Utterances:
        """The normalised features of `data`, which are refused if they were made differently."""
        features = read_matching_features(data, self.source, self.dim)
        return normalise(data, features, self.normalisation)

    def finish(self, statics: Utterances, w_speaker: Floats | None = None) -> Utterances:
        """What the model sees. A speaker's own ICA matrix takes the place of W_SI."""
        unmixing = self.w_si if w_speaker is None else w_speaker
        if unmixing is not None:
            statics = statics.with_frames(statics.frames @ unmixing.T.astype(np.float32))
        return add_deltas(statics, DELTA_ORDER)

    def log_jacobian(self, w_speaker: Floats) -> float:
        """What each frame's log-likelihood needs added to be comparable across matrices."""
        return (DELTA_ORDER + 1) * float(np.linalg.slogdet(w_speaker)[1])

    def kaldi_transform(self, w_speaker: Floats | None) -> Floats:
        """D x (D + 1): turns `finish(statics)` into `finish(statics, w_speaker)`."""
        change: Floats = np.eye(self.dim)
        if w_speaker is not None and self.w_si is not None:
            change = w_speaker @ np.linalg.inv(self.w_si)
        return np.pad(np.kron(np.eye(DELTA_ORDER + 1), change), ((0, 0), (0, 1)))

    def write(self, output: Output) -> None:
        """For a directory without a model: one with a model has its own chain, which must stay."""
        if (output.directory / "final.mdl").exists():
            raise InputError(f"{output.directory} holds a model; write to another directory")
        self._write_record(output)

    def _write_record(self, output: Output) -> None:
        fields = {
            "features": self.source,
            "dim": self.dim,
            "normalisation": dataclasses.asdict(self.normalisation),
            "ica": self.w_si is not None,
            "delta_order": DELTA_ORDER,
        }
        output.write(RECORD, format_record(fields))
        output.write("cmvn_opts", self.normalisation.kaldi_options() + "\n")
        if self.w_si is not None:
            output.write("ica.mat", encode_matrix(self.w_si))

    def write_for_model(self, output: Output) -> None:
        """Adds the files from which Kaldi's scripts build the same chain."""
        self._write_record(output)
        output.supersede(["ica.mat", "final.mat", "splice_opts", "delta_opts"])
        if self.w_si is None:
            output.write("delta_opts", f"--delta-order={DELTA_ORDER}\n")
        else:
            context = DELTA_ORDER * WINDOW
            output.write("splice_opts", f"--left-context={context} --right-context={context}\n")
            output.write("final.mat", encode_matrix(np.kron(delta_filters(DELTA_ORDER), self.w_si)))

    @classmethod
    def read(cls, directory: Path) -> Self:
        required = ("features", "dim", "normalisation", "ica")
        fields = read_record(directory / RECORD, "each of pyspk's training steps", *required)
        options = fields["normalisation"]
        normalisation = Normalisation(**options | {"skip_dims": tuple(options["skip_dims"])})
        dim = fields["dim"]
        w_si = read_matrix(directory / "ica.mat") if fields["ica"] else None
        if w_si is not None and w_si.shape != (dim, dim):
            raise InputError(f"{directory}/ica.mat has the size {w_si.shape}, not {(dim, dim)}")
        return cls(fields["features"], dim, normalisation, w_si)
