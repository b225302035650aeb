"""GMM-HMM models, as in Kaldi's `final.mdl`."""

import functools
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Ints, offsets_of
from pyspk.errors import InputError
from pyspk.kaldi.stream import BINARY_MARK, Reader, encode, open_object
from pyspk.kaldi.transitions import Transitions

LARGEST = 1e25  # parameter, so that what the kernels are given fits in 32 bits


@dataclass(frozen=True)
class Mixtures:
    """Diagonal Gaussian mixtures. Gaussians `starts[p]` to `starts[p + 1]` make up pdf `p`."""

    weights: Floats  # (gaussians,)
    means: Floats  # (gaussians, dim)
    variances: Floats  # (gaussians, dim)
    starts: Ints  # (pdfs + 1,)

    @classmethod
    def single(cls, means: Floats, variances: Floats) -> Self:
        """One Gaussian for each pdf."""
        return cls(np.ones(len(means)), means, variances, np.arange(len(means) + 1))

    @property
    def num_pdfs(self) -> int:
        return len(self.starts) - 1

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @property
    def pdfs(self) -> Ints:
        """The pdf of each Gaussian."""
        return np.repeat(np.arange(self.num_pdfs), np.diff(self.starts))

    @property
    def centres(self) -> Floats:
        """The mean of each pdf."""
        return np.add.reduceat(self.weights[:, None] * self.means, self.starts[:-1])

    @property
    def log_peaks(self) -> Floats:
        """Each weighted Gaussian's log density at its own mean."""
        return np.log(self.weights) - 0.5 * np.log(2 * np.pi * self.variances).sum(axis=1)

    @functools.cached_property
    def kernel_form(self) -> tuple[Floats, Floats, Floats, Ints]:
        precisions = np.ascontiguousarray(0.5 / self.variances, np.float32)
        scales = np.sqrt(precisions)
        shifts = np.multiply(self.means, scales, dtype=np.float32, order="C")
        peaks = np.log(self.weights) + (np.log(precisions).sum(1) - self.dim * np.log(np.pi)) / 2
        return shifts, scales, peaks.astype(np.float32), self.starts.astype(np.uint32)


@dataclass(frozen=True)
class AcousticModel:
    transitions: Transitions
    mixtures: Mixtures


def read_model(path: Path) -> AcousticModel:
    with open_object(path) as reader:
        transitions = Transitions.read(reader)
        reader.expect("<DIMENSION>")
        dim = reader.integer()
        reader.expect("<NUMPDFS>")
        pdfs = [_read_pdf(reader, dim) for _ in range(reader.integer())]
        used = transitions.pdf[1:]
        if not len(used) or used.min() < 0 or used.max() >= len(pdfs):
            raise InputError(f"the transitions do not fit the model's {len(pdfs)} pdfs")
        return AcousticModel(transitions, _joined(pdfs))


def read_mixture(path: Path) -> Mixtures:
    """A single mixture, as in Kaldi's `final.dubm`."""
    with open_object(path) as reader:
        return _joined([_read_pdf(reader)])


def encode_model(model: AcousticModel) -> bytes:
    sizes = encode("<DIMENSION>", model.mixtures.dim, "<NUMPDFS>", model.mixtures.num_pdfs)
    return BINARY_MARK + model.transitions.encode() + sizes + _encode_pdfs(model.mixtures)


def encode_mixture(mixture: Mixtures) -> bytes:
    return BINARY_MARK + _encode_pdfs(mixture)


def _encode_pdfs(mixtures: Mixtures) -> bytes:
    scaled_means = mixtures.means / mixtures.variances
    fields = {
        "<GCONSTS>": mixtures.log_peaks - 0.5 * (mixtures.means * scaled_means).sum(axis=1),
        "<WEIGHTS>": mixtures.weights,
        "<MEANS_INVVARS>": scaled_means,
        "<INV_VARS>": 1 / mixtures.variances,
    }
    parts = []
    for first, end in itertools.pairwise(mixtures.starts):
        body = [encode(tag, values[first:end].astype(np.float32)) for tag, values in fields.items()]
        parts.append(encode("<DiagGMM>", *body, "</DiagGMM>"))
    return b"".join(parts)


def _joined(pdfs: list[tuple[Floats, Floats, Floats]]) -> Mixtures:
    weights, scaled_means, precisions = (
        np.concatenate(parts, dtype=np.float64) for parts in zip(*pdfs, strict=True)
    )
    if weights.min() <= 0 or precisions.min() <= 0:
        raise InputError("holds a weight or a variance that is not positive")
    means, variances = scaled_means / precisions, 1 / precisions
    extremes = weights.max(), precisions.max(), variances.max(), means.max(), -means.min()
    if not np.max(extremes) < LARGEST:
        raise InputError("holds a number that is NaN or infinite, or far too large")
    starts = offsets_of([len(pdf[0]) for pdf in pdfs])
    return Mixtures(weights, means, variances, starts)


def _read_pdf(reader: Reader, dim: int | None = None) -> tuple[Floats, Floats, Floats]:
    reader.expect("<DiagGMM>")
    if reader.expect("<GCONSTS>", "<WEIGHTS>") == "<GCONSTS>":
        reader.array()
        reader.expect("<WEIGHTS>")
    weights = reader.array()
    reader.expect("<MEANS_INVVARS>")
    scaled_means = reader.array()
    reader.expect("<INV_VARS>")
    precisions = reader.array()
    reader.expect("</DiagGMM>")
    dim = precisions.shape[-1] if dim is None else dim
    shape = (*weights.shape, dim)
    if not (len(shape) == 2 and min(shape) > 0 and scaled_means.shape == precisions.shape == shape):
        raise InputError(f"a mixture's weights, means and variances do not fit {dim} dimensions")
    return weights, scaled_means, precisions
