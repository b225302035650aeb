"""Each kernel against a plain version, or against trying every possibility."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special, stats

from pyspk import kernels
from pyspk.arrays import offsets_of
from pyspk.kaldi.model import Mixtures

seeds = st.integers(0, 2**32 - 1)


def normal(random, *shape):
    return random.normal(size=shape).astype(np.float32)


def warping_paths(i, j):
    if (i, j) == (0, 0):
        yield [(0, 0)]
    for a, b in ((i - 1, j - 1), (i - 1, j), (i, j - 1)):
        if min(a, b) >= 0:
            yield from ([*path, (i, j)] for path in warping_paths(a, b))


@given(seeds, st.integers(1, 6), st.integers(1, 6), st.integers(1, 4))
def test_dtw_finds_the_cheapest_of_all_paths(seed, rows, columns, dim):
    random = np.random.default_rng(seed)
    first, second = normal(random, rows, dim), normal(random, columns, dim)
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    costs = {tuple(p): sum(distances[c] for c in p) for p in warping_paths(rows - 1, columns - 1)}
    cost, path = kernels.dtw(first, second)
    assert cost == pytest.approx(min(costs.values()), rel=1e-5)
    assert cost == pytest.approx(costs[tuple(map(tuple, path))], rel=1e-5)


def test_dtw_undoes_a_long_stretch():
    random = np.random.default_rng(0)
    frames = normal(random, 70, 11)
    origin = np.repeat(np.arange(70), random.integers(1, 4, 70))
    cost, path = kernels.dtw(frames, frames[origin])
    assert cost == 0
    assert path[:, 0].tolist() == origin.tolist()


def scatter(frames, boundaries):
    segments = np.split(frames.astype(float), boundaries[1:-1])
    return sum(((segment - segment.mean(axis=0)) ** 2).sum() for segment in segments)


@given(seeds, st.integers(1, 11), st.integers(1, 11))
def test_level_building_finds_the_best_of_all_splits(seed, length, count):
    count = min(count, length)
    frames = normal(np.random.default_rng(seed), length, 3) + 1000
    cuts = itertools.combinations(range(1, length), count - 1)
    best = min(scatter(frames, [0, *inner, length]) for inner in cuts)
    cost, boundaries = kernels.level_building(frames, count)
    assert len(boundaries) == count + 1 and (np.diff(boundaries) > 0).all()
    assert cost == pytest.approx(best, abs=1e-6)
    assert scatter(frames, boundaries) == pytest.approx(best, abs=1e-6)


def test_level_building_recovers_many_steps():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 9, 60)
    frames = np.repeat(normal(random, 60, 8), lengths, axis=0)
    assert kernels.level_building(frames, 60)[1].tolist() == offsets_of(lengths).tolist()


@given(seeds, st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(1, 6))
def test_left_to_right_finds_the_best_of_all_paths(seed, lengths, states):
    loglikes, offsets = normal(np.random.default_rng(seed), sum(lengths), 16), offsets_of(lengths)
    found = kernels.align_left_to_right(loglikes, offsets, states)
    for first, end in itertools.pairwise(offsets):
        frames = np.arange(first, end)
        cuts = itertools.combinations(frames[1:], states - 1)
        paths = [np.searchsorted(cut, frames, "right") for cut in cuts]
        best = max(paths, key=lambda path: loglikes[frames, path].sum(), default=frames * 0 - 1)
        assert found[first:end].tolist() == best.tolist()


def plain_viterbi(loglikes, source, target, column, cost, final_cost):
    best = np.where(np.arange(len(final_cost)) == 0, 0.0, np.inf)
    arcs = list(zip(source, target, column, cost, strict=True))
    for frame in [None, *loglikes]:
        if frame is not None:
            before, best = best, np.full(len(best), np.inf)
            for s, t, c, w in arcs:
                if c >= 0:
                    best[t] = min(best[t], before[s] + w - 0.5 * frame[c])
        for _, (s, t, c, w) in itertools.product(final_cost, arcs):
            if c < 0:
                best[t] = min(best[t], best[s] + w)
    return (best + final_cost).min()


@given(
    seeds,
    st.integers(1, 7),
    st.integers(1, 25),
    st.lists(st.integers(1, 12), min_size=1, max_size=3),
)
def test_viterbi_on_random_graphs_with_epsilons(seed, states, num_arcs, lengths):
    random = np.random.default_rng(seed)
    source = np.sort(random.integers(states, size=num_arcs))
    target = random.integers(states, size=num_arcs, dtype=np.int32)
    column = random.integers(-1, 3, num_arcs, np.int32)
    cost = random.uniform(0, 2, num_arcs).astype(np.float32)
    final_cost = random.choice(np.float32([np.inf, 0, 1]), states)
    loglikes, offsets = normal(random, sum(lengths), 3), offsets_of(lengths)
    graph = (np.searchsorted(source, np.arange(states + 1)), target, column, cost, final_cost, 0)

    arcs, path_offsets, costs = kernels.viterbi(loglikes, offsets, *graph, 0.5, np.inf, 0)
    narrow = kernels.viterbi(loglikes, offsets, *graph, 0.5, 0.01, 0)[2]
    few = kernels.viterbi(loglikes, offsets, *graph, 0.5, np.inf, 2)[2]
    assert np.isfinite(narrow).tolist() == np.isfinite(costs).tolist()
    assert (np.minimum(narrow, few) >= costs - 1e-9).all()
    for i, path in enumerate(np.split(arcs, path_offsets[1:-1])):
        frames = loglikes[offsets[i] : offsets[i + 1]]
        best = plain_viterbi(frames, source, target, column, cost, final_cost)
        assert costs[i] == pytest.approx(best, abs=1e-4)
        if np.isinf(best):
            assert len(path) == 0
            continue
        assert source[path].tolist() == [0, *target[path[:-1]]]
        heard = frames[np.arange(len(frames)), column[path][column[path] >= 0]].sum()
        walked = cost[path].sum() - 0.5 * heard + final_cost[target[path[-1]]]
        assert walked == pytest.approx(best, abs=1e-4)


def random_mixtures(random, sizes, dim):
    weights = np.concatenate([random.dirichlet(np.full(size, 5)) for size in sizes])
    shape = (sum(sizes), dim)
    return Mixtures(
        weights, random.normal(size=shape), random.uniform(0.5, 2, shape), offsets_of(sizes)
    )


def plain_gaussian_scores(mixtures, frames):
    densities = stats.norm.logpdf(frames[:, None], mixtures.means, np.sqrt(mixtures.variances))
    return densities.sum(axis=2) + np.log(mixtures.weights)


mixture_sizes = st.one_of(
    *(st.lists(st.integers(1, most), min_size=1, max_size=40) for most in (1, 5))
)


@given(seeds, mixture_sizes, st.integers(1, 40), st.sampled_from([1, 11, 64, 65, 150]))
def test_mixture_scores(seed, sizes, dim, length):
    random = np.random.default_rng(seed)
    mixtures, frames = random_mixtures(random, sizes, dim), normal(random, length, dim)
    pdfs = random.permutation(len(sizes))[: random.integers(1, len(sizes) + 1)]
    by_pdf = np.split(plain_gaussian_scores(mixtures, frames), mixtures.starts[1:-1], axis=1)
    expected = np.column_stack([special.logsumexp(by_pdf[pdf], axis=1) for pdf in pdfs])
    scores = kernels.score_mixtures(frames, *mixtures.kernel_form, pdfs)
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-5)


@given(seeds, mixture_sizes, st.integers(1, 40))
def test_gaussian_statistics(seed, sizes, dim):
    random = np.random.default_rng(seed)
    mixtures, frames = random_mixtures(random, sizes, dim), normal(random, 50, dim)
    pdfs = random.integers(len(sizes), size=50, dtype=np.int32)
    is_own = pdfs[:, None] == np.repeat(np.arange(len(sizes)), sizes)
    scores = np.where(is_own, plain_gaussian_scores(mixtures, frames), -np.inf)
    shares = special.softmax(scores, axis=1).T
    total = special.logsumexp(scores, axis=1).sum()
    expected = (shares.sum(axis=1), shares @ frames, shares @ frames**2, total)
    precisions, weights = np.float32(1 / mixtures.variances), np.zeros_like(frames)
    found = kernels.accumulate_gaussians(frames, *mixtures.kernel_form, pdfs, precisions, weights)
    for ours, theirs in zip([*found, weights], [*expected, shares.T @ precisions], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@given(seeds, st.integers(1, 9), st.integers(0, 20))
def test_triangle_products(seed, dim, length):
    rows = normal(np.random.default_rng(seed), length, dim)
    extended, (left, right) = np.c_[rows, np.ones(length, "f")], np.triu_indices(dim + 1)
    np.testing.assert_array_equal(
        kernels.triangle_products(rows).T, extended[:, left] * extended[:, right]
    )


@given(seeds, st.integers(1, 3), st.integers(1, 5))
def test_forward_backward_sums_over_every_path(seed, states, length):
    random = np.random.default_rng(seed)
    likelihoods, initial, transitions = (
        random.uniform(0.1, 1, shape).astype("f")
        for shape in ((length, states), states, (states, states))
    )
    expected, frames = np.zeros((length, states)), np.arange(length)
    for path in map(np.array, itertools.product(range(states), repeat=length)):
        steps = transitions[path[:-1], path[1:]].prod()
        expected[frames, path] += initial[path[0]] * steps * likelihoods[frames, path].prod()
    found = kernels.forward_backward(likelihoods, initial, transitions, transitions.T.copy())
    np.testing.assert_allclose(found, expected / expected[0].sum(), atol=1e-4)


@given(
    seeds, st.integers(1, 14), st.sampled_from([1, 63, 64, 65, 5000]), st.sampled_from([0.1, 1, 10])
)
def test_an_infomax_step_follows_the_natural_gradient(seed, dim, length, scale):
    random = np.random.default_rng(seed)
    frames, start = (
        scale * normal(random, length, dim),
        np.eye(dim) + 0.1 * normal(random, dim, dim),
    )
    sources = frames @ start.T
    gradient = np.eye(dim) - 2 * np.tanh(sources).T @ sources / length
    assert kernels.infomax(frames, start, 0.0, 0)[2] == pytest.approx(
        abs(gradient).max(), rel=1e-4, abs=1e-5
    )
    step, direction = kernels.infomax(frames, start, 0.0, 1)[0] - start, gradient @ start
    np.testing.assert_allclose(
        step / linalg.norm(step), direction / linalg.norm(direction), atol=1e-3
    )


@given(seeds, st.integers(0, 60), st.integers(2, 20), st.integers(1, 25), st.booleans())
def test_framing(seed, length, size, shift, remove_mean):
    random = np.random.default_rng(seed)
    samples, window = normal(random, length) + 3, normal(random, size)
    frames, energies = kernels.cut_frames(samples, window, shift, size + 3, remove_mean, 0.9)
    starts = range(0, length - size + 1, shift)
    assert len(frames) == len(starts)
    for start, frame, energy in zip(starts, frames, energies, strict=True):
        x = samples[start : start + size]
        x = x - remove_mean * x.mean()
        expected = np.pad((x - 0.9 * np.r_[x[0], x[:-1]]) * window, (0, 3))
        np.testing.assert_allclose(frame, expected, atol=1e-4)
        assert energy == pytest.approx(x @ x, rel=1e-4, abs=1e-5)


@given(seeds, st.integers(1, 35), st.sampled_from([2, 4, 8, 256, 1024]))
def test_band_energies(seed, length, size):
    random = np.random.default_rng(seed)
    frames, filters = normal(random, length, size), abs(normal(random, 5, size // 2))
    extents, bins = np.sort(random.integers(size // 2 + 1, size=(5, 2))), np.arange(size // 2)
    twiddles = np.exp(-2j * np.pi * bins / size).astype(np.complex64).view("f").reshape(-1, 2)
    weights = filters * (extents[:, :1] <= bins) * (bins < extents[:, 1:])
    expected = abs(np.fft.fft(frames.astype(float))[:, bins]) ** 2 @ weights.T
    found = kernels.band_energies(frames, twiddles, filters, extents)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@given(seeds, st.integers(1, 14), st.integers(1, 20))
def test_lpc_cepstra_are_the_cepstra_of_the_all_pole_spectrum(seed, order, count):
    frame = np.cumsum(normal(np.random.default_rng(seed), 200)) * np.hamming(200).astype(np.float32)
    correlation = np.correlate(frame.astype(float), frame.astype(float), "full")[199 : 200 + order]
    predictor = linalg.solve_toeplitz(correlation[:-1], correlation[1:])
    log_spectrum = -np.log(abs(np.fft.rfft(np.r_[1, -predictor], 1 << 16)))
    expected = 2 * np.fft.irfft(log_spectrum)[1 : count + 1]
    np.testing.assert_allclose(
        kernels.lpc_cepstra(frame[None], order, count)[0], expected, atol=1e-4
    )


def test_lpc_cepstra_of_silence_are_zero():
    assert not kernels.lpc_cepstra(np.zeros((2, 200), np.float32), 10, 10).any()


@given(seeds, st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(1, 14))
def test_deltas_repeat_each_utterances_own_edges(seed, lengths, dim):
    random = np.random.default_rng(seed)
    frames, filters, offsets = (
        normal(random, sum(lengths), dim),
        normal(random, 3, 9),
        offsets_of(lengths),
    )
    expected = [
        (filters @ frames[np.clip(np.arange(t - 4, t + 5), first, end - 1)]).ravel()
        for first, end in itertools.pairwise(offsets)
        for t in range(first, end)
    ]
    np.testing.assert_allclose(kernels.add_deltas(frames, offsets, filters), expected, atol=1e-4)


@pytest.mark.parametrize(("most", "cost"), [(0, 49), (50, 49), (10, 89), (1, 98)])
def test_max_active_keeps_the_best_states(most, cost):
    """Branch n of 50 costs n at first, and makes up for it twice over at the second frame."""
    branches = np.arange(50, dtype=np.int32)
    target, costs = np.r_[branches + 1, np.full(50, 51, "i")], np.r_[branches, 98 - 2 * branches]
    final_cost = np.float32([*[np.inf] * 51, 0])
    graph = (offsets_of([50, *[1] * 50, 0]), target, np.zeros(100, "i"), costs.astype("f"))
    scores = np.zeros((2, 1), "f")
    assert (
        kernels.viterbi(scores, offsets_of([2]), *graph, final_cost, 0, 1.0, 99.0, most)[2] == cost
    )
