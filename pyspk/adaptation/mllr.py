"""Maximum-likelihood linear regression of a model: mean' = A mean + b, and scaled variances."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pyspk.acoustic.affine import Prior, fit_transform, flat_prior, free_entries, transformed
from pyspk.acoustic.statistics import TransformStatistics, weighted_scatter
from pyspk.arrays import Floats, Ints
from pyspk.kaldi.model import AcousticModel, Mixtures

MIN_FRAMES_WITHOUT_PRIOR = 500  # for a class's own transform, or for fMLLR; as in Kaldi
VARIANCE_PRIOR_FRAMES = 1000.0
SMALLEST_VARIANCE_SCALE = 0.1


def regression_classes(model: AcousticModel, silences: Collection[int], count: int) -> Ints:
    """A class for each pdf. Silence comes off first; then the widest class is halved each time."""
    mixtures, transitions = model.mixtures, model.transitions
    centres = mixtures.centres / np.sqrt(mixtures.variances.mean(axis=0))
    classes = np.zeros(mixtures.num_pdfs, np.int32)
    if count > 1:
        classes[transitions.pdf[np.isin(transitions.phone, list(silences))]] = 1
        classes -= classes.min()
    for new in range(classes.max() + 1, count):
        members = [np.flatnonzero(classes == number) for number in range(new)]
        widest = max(members, key=lambda pdfs: len(pdfs) * centres[pdfs].var(axis=0).sum())
        offsets = centres[widest] - centres[widest].mean(axis=0)
        beyond = offsets @ np.linalg.svd(offsets, full_matrices=False)[2][0] > 0
        if beyond.all() or not beyond.any():
            break
        classes[widest[beyond]] = new
    return classes


def prior_of_frames(mixtures: Mixtures, frames: float) -> Prior:
    """As if the speaker had `frames` more frames, spread over the unadapted means."""
    weights = frames / len(mixtures.weights) / mixtures.variances
    return replace(
        flat_prior(mixtures.dim), row_precisions=weighted_scatter(mixtures.means, weights)
    )


def estimate_mllr(
    mixtures: Mixtures, sums: Floats, classes: Ints, form: str, prior: Prior
) -> Floats:
    """(classes, D, D + 1), from each Gaussian's sum of frames with its count last.

    The whole model gets a transform first. Each class's is then shrunk towards that one.
    """
    free, class_of = free_entries(form, mixtures.dim), classes[mixtures.pdfs]
    equations = []
    for number in range(classes.max() + 1):
        seen = np.flatnonzero((class_of == number) & (sums[:, -1] > 0))
        means, precisions = mixtures.means[seen], 1 / mixtures.variances[seen]
        linear = (sums[seen, :-1] * precisions).T @ np.column_stack([means, np.ones(len(seen))])
        equations.append((weighted_scatter(means, sums[seen, -1:] * precisions), linear))
    normals, linears = zip(*equations, strict=True)
    shared = fit_transform(np.sum(normals, axis=0), np.sum(linears, axis=0), 0, free, prior)
    if len(equations) == 1:
        return shared[None]
    prior = Prior(shared, prior.row_precisions, prior.directions[:0])
    needed = 0 if prior.row_precisions.any() else MIN_FRAMES_WITHOUT_PRIOR
    frames = np.bincount(class_of, sums[:, -1])
    return np.array([
        fit_transform(normal, linear, 0, free, prior) if count > needed else shared
        for normal, linear, count in zip(normals, linears, frames, strict=True)
    ])  # fmt: skip


def regressed_means(mixtures: Mixtures, classes: Ints, transforms: Floats) -> Floats:
    means, class_of = np.empty_like(mixtures.means), classes[mixtures.pdfs]
    for number, transform in enumerate(transforms):
        means[class_of == number] = transformed(mixtures.means[class_of == number], transform)
    return means


def estimate_variance_scales(
    mixtures: Mixtures, statistics: TransformStatistics, classes: Ints, feature_transform: Floats
) -> Floats:
    """(classes, D): by how much the variances must grow to fit frames about the means."""
    sums, counts = statistics.sums @ feature_transform.T, statistics.sums[:, -1:]
    errors = np.einsum("ij,cijk,ik->ci", feature_transform, statistics.scatter, feature_transform)
    about_means = mixtures.means * (counts * mixtures.means - 2 * sums) / mixtures.variances
    np.add.at(errors, classes[mixtures.pdfs], about_means)
    frames = np.bincount(classes[mixtures.pdfs], counts[:, 0])[:, None]
    scales = (errors + VARIANCE_PRIOR_FRAMES) / (frames + VARIANCE_PRIOR_FRAMES)
    return np.maximum(scales, SMALLEST_VARIANCE_SCALE)
