"""The feature chain: all that happens between a data directory's features and a model.

It is normalisation, then ICA if there is one, then deltas or a projection of spliced frames. A
model directory records its chain, and every step that uses the model rebuilds it from that record.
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
from pyspk.features.splicing import Projection, Splice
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
    projection: Projection | None = None  # in place of deltas
    trained_on_w_smooth: bool = False  # each training speaker had their own

    @property
    def output_dim(self) -> int:
        return len(self.projection.matrix) if self.projection else (DELTA_ORDER + 1) * self.dim

    @property
    def speaker_ica_start(self) -> Floats | None:
        """W_SI, if a speaker's own matrix can replace it. A projection mixes its rows away."""
        return None if self.projection else self.w_si

    def read_statics(self, data: DataDir) -> Utterances:
        """The normalised features of `data`, which are refused if they were made differently."""
        features = read_matching_features(data, self.source, self.dim)
        return normalise(data, features, self.normalisation)

    def finish(self, statics: Utterances, w_speaker: Floats | None = None) -> Utterances:
        """What the model sees. A speaker's own ICA matrix takes the place of W_SI."""
        unmixed = self.unmix(statics, w_speaker)
        if self.projection:
            return self.projection.apply(unmixed)
        return add_deltas(unmixed, DELTA_ORDER)

    def unmix(self, statics: Utterances, w_speaker: Floats | None = None) -> Utterances:
        unmixing = self.w_si if w_speaker is None else w_speaker
        if unmixing is None:
            return statics
        return statics.with_frames(statics.frames @ unmixing.T.astype(np.float32))

    def speaker_mean_effects(self, w_speaker: Floats | None = None) -> Floats:
        """A row for each static feature that is centred by speaker: how it moves `finish`."""
        options = self.normalisation
        if options.scope != "speaker" or not options.norm_means:
            return np.zeros((0, self.output_dim))
        units = Utterances.stack({str(i): row[None] for i, row in enumerate(np.eye(self.dim))})
        return np.delete(self.finish(units, w_speaker).frames, options.skip_dims, axis=0)

    def log_jacobian(self, w_speaker: Floats) -> float:
        """What each frame's log-likelihood needs added to be comparable across matrices."""
        return (DELTA_ORDER + 1) * float(np.linalg.slogdet(w_speaker)[1])

    def kaldi_transform(self, w_speaker: Floats | None) -> Floats:
        """D x (D + 1): turns `finish(statics)` into `finish(statics, w_speaker)`."""
        if w_speaker is None or self.w_si is None:
            return np.eye(self.output_dim, self.output_dim + 1)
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
            "trained_on_w_smooth": self.trained_on_w_smooth,
            "splice": dataclasses.asdict(self.projection.splice) if self.projection else None,
        }
        output.write(RECORD, format_record(fields))
        output.write("cmvn_opts", self.normalisation.kaldi_options() + "\n")
        if self.w_si is not None:
            output.write("ica.mat", encode_matrix(self.w_si))
        if self.projection:
            output.write("projection.mat", encode_matrix(self.projection.matrix))

    def write_for_model(self, output: Output) -> None:
        """Adds the files from which Kaldi's scripts build the same chain."""
        self._write_record(output)
        output.supersede(["ica.mat", "projection.mat", "final.mat", "splice_opts", "delta_opts"])
        if self.projection is None and self.w_si is None:
            output.write("delta_opts", f"--delta-order={DELTA_ORDER}\n")
            return
        deltas = np.kron(delta_filters(DELTA_ORDER), np.eye(self.dim))
        last = self.projection or Projection(Splice(*[DELTA_ORDER * WINDOW] * 2), deltas)
        matrix = last.matrix
        if self.w_si is not None:
            matrix = matrix @ np.kron(np.eye(last.splice.width), self.w_si)
        output.write("splice_opts", last.splice.kaldi_options() + "\n")
        output.write("final.mat", encode_matrix(matrix))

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
        projection = None
        if splice := fields.get("splice"):
            projection = Projection(Splice(**splice), read_matrix(directory / "projection.mat"))
            if projection.matrix.shape[1] != projection.splice.width * dim:
                raise InputError(f"{directory}/projection.mat does not fit the spliced frames")
        own_ica = fields.get("trained_on_w_smooth", False)
        return cls(fields["features"], dim, normalisation, w_si, projection, own_ica)
