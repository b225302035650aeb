"""MLLR, fMLLR, MLLT and LDA, against general solvers that are given the frames themselves."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize

from pyspk.acoustic.affine import FORMS, Prior, flat_prior, free_entries, identity, transformed
from pyspk.acoustic.lda import LdaStatistics, learn_lda, learn_mllt
from pyspk.acoustic.speaker_spread import SpeakerSpread
from pyspk.acoustic.statistics import accumulate, accumulate_for_transforms
from pyspk.adaptation import mllr
from pyspk.adaptation.feature_training import Decorrelation
from pyspk.adaptation.fmllr import estimate_fmllr, training_transform
from pyspk.arrays import Utterances
from pyspk.features.chain import FeatureChain
from pyspk.features.splicing import Projection, Splice
from pyspk.kaldi.model import Mixtures

seeds, forms = st.integers(0, 2**32 - 1), st.sampled_from(FORMS)
DIM, PDFS = 6, 20


def model_and_speech(random, length=300):
    shape = (PDFS, DIM)
    model = Mixtures.single(random.normal(0, 2, shape), random.uniform(0.2, 3, shape))
    pdfs = random.integers(PDFS, size=length)
    return model, random.normal(model.means[pdfs], model.variances[pdfs] ** 0.5).astype("f"), pdfs


def distortion(random, size=0.1):
    return identity(DIM) + random.normal(0, size, (DIM, DIM + 1))


@given(seeds, forms, st.sampled_from([0, 40]))
def test_mllr_is_weighted_least_squares_on_the_frames(seed, form, extra_frames):
    random = np.random.default_rng(seed)
    model, frames, pdfs = model_and_speech(random)
    frames = transformed(frames, distortion(random))
    sums, prior = (
        accumulate(model, frames, pdfs).sums_and_counts,
        mllr.prior_of_frames(model, extra_frames),
    )
    (found,) = mllr.estimate_mllr(model, sums, np.zeros(PDFS, int), form, prior)

    extra = np.repeat(np.arange(PDFS), extra_frames // PDFS)
    frames, pdfs = np.vstack([frames, model.means[extra]]), np.r_[pdfs, extra]
    inputs, expected = np.column_stack([model.means[pdfs], np.ones(len(pdfs))]), np.zeros((6, 7))
    for row in range(DIM):
        block = [row // 2 * 2, row // 2 * 2 + 1, DIM]
        free = {"full": list(range(DIM + 1)), "block": block, "diag": [row, DIM]}[form]
        weights = model.variances[pdfs, row] ** -0.5
        fit = np.linalg.lstsq(inputs[:, free] * weights[:, None], frames[:, row] * weights)
        expected[row, free] = fit[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_each_class_gets_its_own_transform_and_variances_unless_it_has_no_speech():
    random = np.random.default_rng(0)
    model, _, pdfs = model_and_speech(random, 200_000)
    classes, pdfs = np.r_[[0] * 9, [1] * 9, 2, 2], pdfs % 18
    truth, scales = [distortion(random) for _ in range(2)], random.uniform(0.5, 2, (2, DIM))
    means = np.where(classes[:, None] == 0, *(transformed(model.means, t) for t in truth))
    spoken = random.normal(means[pdfs], np.sqrt(model.variances[pdfs] * scales[classes[pdfs]]))
    channel = distortion(random)
    undo = np.linalg.inv(np.vstack([channel, np.eye(DIM + 1)[-1]]))
    frames = transformed(spoken, channel).astype("f")
    statistics = accumulate_for_transforms(model, frames, pdfs, undo[:-1], classes=classes)

    sums = statistics.sums @ undo.T
    found = mllr.estimate_mllr(model, sums, classes, "full", flat_prior(DIM))
    np.testing.assert_allclose(found[:2], truth, atol=0.1)
    (shared,) = mllr.estimate_mllr(model, sums, 0 * classes, "full", flat_prior(DIM))
    np.testing.assert_allclose(found[2], shared, atol=1e-6)
    regressed = replace(model, means=mllr.regressed_means(model, classes, found))
    estimated = mllr.estimate_variance_scales(regressed, statistics, classes, undo[:-1])
    np.testing.assert_allclose(estimated, [*scales, np.ones(DIM)], rtol=0.03)


def test_mllr_on_one_frame_is_finite_and_with_a_prior_near_the_identity():
    random = np.random.default_rng(0)
    model = Mixtures.single(random.normal(size=(100, 39)), np.ones((100, 39)))
    sums = accumulate(model, random.normal(size=(1, 39)).astype("f"), np.array([7])).sums_and_counts
    held, free = (
        mllr.estimate_mllr(model, sums, np.zeros(100, int), "full", mllr.prior_of_frames(model, n))
        for n in (500, 0)
    )
    np.testing.assert_allclose(held[0], identity(39), atol=0.1)
    assert np.isfinite(free).all()


@settings(max_examples=15)
@given(seeds, forms, st.sampled_from([3, 300]))
def test_fmllr_maximises_the_posterior(seed, form, length):
    random = np.random.default_rng(seed)
    model, frames, pdfs = model_and_speech(random, length)
    frames, free = transformed(frames, distortion(random)), free_entries(form, DIM)
    variances = random.uniform(0.001, 0.02, free.shape)
    directions = random.normal(0, 0.1, (3, *free.shape))
    prior = Prior(distortion(random, 0.02), np.eye(DIM + 1) / variances[:, :, None], directions)
    covariance = np.diag(variances[free]) + directions[:, free].T @ directions[:, free]

    def cost(values):
        transform, deviation = identity(DIM), values - prior.mean[free]
        transform[free] = values
        errors = transformed(frames.astype(float), transform) - model.means[pdfs]
        fit = np.sum(errors**2 / model.variances[pdfs]) + deviation @ np.linalg.solve(
            covariance, deviation
        )
        return fit / 2 - length * np.linalg.slogdet(transform[:, :-1])[1]

    found = estimate_fmllr(model, accumulate_for_transforms(model, frames, pdfs), form, prior)
    np.testing.assert_array_equal(found[~free], identity(DIM)[~free])
    assert cost(found[free]) < optimize.minimize(cost, prior.mean[free]).fun + 1e-3 * length


def test_the_prior_learns_how_speakers_differ_and_so_needs_less_speech():
    random = np.random.default_rng(0)
    model, frames, pdfs = model_and_speech(random, 60_000)
    direction, speakers = distortion(random) - identity(DIM), np.split(np.arange(60_000), 20)
    for rows in speakers:
        frames[rows] = transformed(frames[rows], identity(DIM) + random.normal() * direction)
    learned = SpeakerSpread.learn(
        model, [(training_transform(model, frames[r], pdfs[r], None), len(r)) for r in speakers]
    )

    errors = []
    for spread in (learned, SpeakerSpread.typical(model)):
        clean = random.normal(model.means[pdfs[:30]], model.variances[pdfs[:30]] ** 0.5).astype("f")
        heard = transformed(clean, identity(DIM) + 1.5 * direction)
        statistics = accumulate_for_transforms(model, heard, pdfs[:30])
        found = estimate_fmllr(model, statistics, "full", spread.prior())
        errors.append(np.mean((transformed(heard, found) - clean) ** 2))
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("method", ["mllt", "ica"])
def test_decorrelation_finds_the_axes_that_were_mixed(method):
    random = np.random.default_rng(1)
    model, _, pdfs = model_and_speech(random, 40_000)
    sources = model.means[pdfs] + random.laplace(0, model.variances[pdfs] ** 0.5)
    mixing = distortion(random, 0.25)[:, :-1]
    frames = (sources @ mixing.T).astype("f")
    variances = np.array([frames[pdfs == pdf].var(axis=0) for pdf in range(PDFS)])
    mixed, seen = Mixtures.single(model.means @ mixing.T, variances), frames
    chain = FeatureChain({}, DIM, None, projection=Projection(Splice(0, 0), np.eye(DIM)))
    rotation = Decorrelation(method, len(frames))
    for _ in range(6):
        mixed, chain = rotation.update(rotation.statistics(mixed, seen, pdfs), mixed, chain)
        seen = frames @ chain.projection.matrix.T.astype("f")
        mixed = replace(
            mixed, variances=np.array([seen[pdfs == p].var(axis=0) for p in range(PDFS)])
        )
    gains = np.sort(abs(chain.projection.matrix @ mixing))
    assert (gains[:, -2] < 0.1 * gains[:, -1]).all()


def test_mllt_is_finite_on_constant_frames():
    model = Mixtures.single(np.ones((2, 3)), np.full((2, 3), 1e-6))
    statistics = accumulate_for_transforms(model, np.ones((50, 3), "f"), np.zeros(50, int))
    assert np.isfinite(learn_mllt(model, statistics)).all()


@given(seeds, st.integers(0, 3), st.integers(0, 3))
def test_lda_solves_the_generalised_eigenproblem_of_spliced_frames(seed, left, right):
    random = np.random.default_rng(seed)
    matrices = {str(n): 50 + random.normal(size=(n, 3)) for n in (1, 2, 700, 1500)}
    statics = Utterances.stack(matrices)
    padded = [np.pad(m, ((left, right), (0, 0)), "edge") for m in matrices.values()]
    width = left + 1 + right
    spliced = np.array(
        [m[t : t + width].ravel() for m in padded for t in range(len(m) - width + 1)]
    )
    pdfs = np.digitize(spliced @ random.normal(size=3 * width) % 4, [1, 2, 3])
    pdfs += 4 * (spliced[:, 0] > 50)
    halves = [(statics.select([0, 1, 2]), pdfs[:703]), (statics.select([3]), pdfs[703:])]
    first, second = (LdaStatistics.gather(part, Splice(left, right), p, 8) for part, p in halves)
    lda = learn_lda(first + second, 2)

    projected = Projection(Splice(left, right), lda).apply(statics).frames
    np.testing.assert_allclose(projected, spliced @ lda.T, atol=1e-3)
    centres = np.array(
        [spliced[pdfs == pdf].mean(axis=0) for pdf in pdfs[np.unique(pdfs, True)[1]]]
    )
    centres = centres[np.unique(pdfs, return_inverse=True)[1]]
    within, between = np.cov((spliced - centres).T, bias=True), np.cov(centres.T, bias=True)
    np.testing.assert_allclose(lda @ within @ lda.T, np.eye(2), atol=1e-3)
    best = linalg.eigvalsh(between, within)[::-1][:2]
    np.testing.assert_allclose(lda @ between @ lda.T, np.diag(best), atol=2e-3)
