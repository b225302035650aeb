"""Each kernel against a plain version, or against trying every possibility."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats

from pyspk import kernels
from pyspk.arrays import offsets_of
from pyspk.features.audio import Audio
from pyspk.features.mfcc import MfccOptions, _mel_filters, mel_energies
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


def plain_dtw(first, second):
    totals = np.full((len(first) + 1, len(second) + 1), np.inf)
    totals[0, 0] = 0
    for i, j in np.ndindex(len(first), len(second)):
        nearest = min(totals[i, j], totals[i + 1, j], totals[i, j + 1])
        totals[i + 1, j + 1] = nearest + np.linalg.norm(first[i] - second[j])
    return totals[-1, -1]


@given(seeds, st.lists(st.sampled_from([1, 3, 15, 16, 17, 33]), min_size=1, max_size=3))
def test_dtw_of_every_pair_of_longer_sequences(seed, lengths):
    frames, offsets = normal(np.random.default_rng(seed), sum(lengths), 18), offsets_of(lengths)
    costs = kernels.dtw_costs(frames, offsets)
    for (i, a), (j, b) in itertools.product(enumerate(np.split(frames, offsets[1:-1])), repeat=2):
        cost, path = kernels.dtw(a, b)
        walked = np.linalg.norm(a[path[:, 0]] - b[path[:, 1]], axis=1).sum()
        assert [costs[i, j], cost, walked] == pytest.approx([plain_dtw(a, b)] * 3, rel=1e-5)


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


def plain_levels(frames):
    """The least cost in each number of segments, from the whole table."""
    costs = np.full((len(frames) + 1,) * 2, np.inf)
    for start, end in itertools.combinations(range(len(costs)), 2):
        costs[start, end] = scatter(frames[start:end], [0, end - start])
    levels = itertools.accumulate(
        frames, lambda best, _: (best[:, None] + costs).min(0), initial=costs[0]
    )
    return [best[-1] for best in levels][:-1]


@settings(max_examples=40)
@given(seeds, st.integers(12, 60), st.sampled_from(["noise", "walk", "ties", "period", "silence"]))
def test_level_building_prunes_nothing_that_matters(seed, length, kind):
    noise = normal(np.random.default_rng(seed), length, 2)
    frames = {
        "noise": noise,
        "walk": noise.cumsum(axis=0),
        "ties": noise.round(),
        "period": noise[np.arange(length) % 4],
        "silence": noise * (np.arange(length) > length / 2)[:, None],
    }[kind]
    for count, best in enumerate(plain_levels(frames), 1):
        cost, boundaries = kernels.level_building(frames, count)
        assert len(boundaries) == count + 1 and (np.diff(boundaries) > 0).all()
        assert [boundaries[0], boundaries[-1]] == [0, length]
        assert [cost, scatter(frames, boundaries)] == pytest.approx([best, best], abs=1e-6)


def test_level_building_recovers_many_steps():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 9, 60)
    frames = np.repeat(normal(random, 60, 8), lengths, axis=0)
    assert kernels.level_building(frames, 60)[1].tolist() == offsets_of(lengths).tolist()


@given(seeds, st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(1, 6))
def test_left_to_right_finds_the_best_of_all_paths(seed, lengths, states):
    loglikes, offsets = (
        normal(np.random.default_rng(seed), sum(lengths), states),
        offsets_of(lengths),
    )
    found = kernels.align_left_to_right(loglikes, offsets)
    for first, end in itertools.pairwise(offsets):
        frames = np.arange(first, end)
        cuts = itertools.combinations(frames[1:], states - 1)
        paths = [np.searchsorted(cut, frames, "right") for cut in cuts]
        best = max(paths, key=lambda path: loglikes[frames, path].sum(), default=frames * 0 - 1)
        assert found[first:end].tolist() == best.tolist()


@given(seeds, st.integers(15, 50), st.integers(0, 30))
def test_left_to_right_with_more_states_than_lanes(seed, states, spare):
    loglikes = normal(np.random.default_rng(seed), states + spare, states)
    best = np.r_[loglikes[0, 0], np.full(states - 1, -np.inf)]
    for frame in loglikes[1:]:
        best = np.maximum(best, np.r_[-np.inf, best[:-1]]) + frame
    path = kernels.align_left_to_right(loglikes, offsets_of([len(loglikes)]))
    assert set(np.diff(path)) <= {0, 1} and (path[0], path[-1]) == (0, states - 1)
    assert loglikes[np.arange(len(path)), path].sum() == pytest.approx(best[-1], abs=1e-3)


def search(frames, lengths, mixtures, source, target, pdf, cost, final_cost, *settings):
    """The arcs come by source, and within each those that consume a frame come first."""
    first_arc = np.searchsorted(2 * source + (pdf < 0), np.arange(2 * len(final_cost) + 2))
    arcs = np.array([source, target, pdf]).astype("I")
    graph = first_arc.reshape(-1, 2).astype("I"), arcs, np.float32(cost), np.float32(final_cost)
    starts = np.zeros(len(lengths), "I")
    return kernels.best_paths(
        frames, offsets_of(lengths), starts, graph, mixtures.kernel_form, *settings
    )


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
    st.lists(st.integers(1, 45), min_size=1, max_size=3),
)
def test_viterbi_on_random_graphs_with_epsilons(seed, states, num_arcs, lengths):
    random = np.random.default_rng(seed)
    source, target = random.integers(states, size=(2, num_arcs))
    column = random.integers(-1, 3, num_arcs)
    order = np.lexsort([column < 0, source])
    source, column = source[order], column[order]
    cost = random.uniform(0, 2, num_arcs).astype(np.float32)
    final_cost = random.choice(np.float32([np.inf, 0, 1]), states)
    mixtures, features = random_mixtures(random, [1, 3, 2], 2), normal(random, sum(lengths), 2)
    loglikes, offsets = plain_mixture_scores(mixtures, features), offsets_of(lengths)
    given = features, lengths, mixtures, source, target, column, cost, final_cost, 0.5

    arcs, path_offsets, costs = search(*given, np.inf, 0)
    narrow, few = search(*given, 0.01, 0)[2], search(*given, np.inf, 2)[2]
    assert np.isfinite(narrow).tolist() == np.isfinite(costs).tolist()
    assert (np.minimum(narrow, few) >= costs - 1e-3).all()
    for i, path in enumerate(np.split(arcs, path_offsets[1:-1])):
        frames = loglikes[offsets[i] : offsets[i + 1]]
        best = plain_viterbi(frames, source, target, column, cost, final_cost)
        assert costs[i] == pytest.approx(best, abs=1e-3)
        if np.isinf(best):
            assert len(path) == 0
            continue
        assert source[path].tolist() == [0, *target[path[:-1]]]
        heard = frames[np.arange(len(frames)), column[path][column[path] >= 0]].sum()
        walked = cost[path].sum() - 0.5 * heard + final_cost[target[path[-1]]]
        assert walked == pytest.approx(best, abs=1e-3)


def random_mixtures(random, sizes, dim):
    weights = np.concatenate([random.dirichlet(np.full(size, 5)) for size in sizes])
    shape = (sum(sizes), dim)
    return Mixtures(
        weights, random.normal(size=shape), random.uniform(0.5, 2, shape), offsets_of(sizes)
    )


def plain_gaussian_scores(mixtures, frames):
    densities = stats.norm.logpdf(frames[:, None], mixtures.means, np.sqrt(mixtures.variances))
    return densities.sum(axis=2) + np.log(mixtures.weights)


def plain_mixture_scores(mixtures, frames):
    by_pdf = np.split(plain_gaussian_scores(mixtures, frames), mixtures.starts[1:-1], axis=1)
    return np.column_stack([special.logsumexp(scores, axis=1) for scores in by_pdf])


mixture_sizes = st.one_of(
    *(st.lists(st.integers(1, most), min_size=1, max_size=40) for most in (1, 5))
)


@given(seeds, mixture_sizes, st.integers(1, 40), st.sampled_from([1, 11, 64, 65, 150]))
def test_mixture_scores(seed, sizes, dim, length):
    random = np.random.default_rng(seed)
    mixtures, frames = random_mixtures(random, sizes, dim), normal(random, length, dim)
    scores = kernels.score_mixtures(frames, mixtures.kernel_form)
    np.testing.assert_allclose(scores, plain_mixture_scores(mixtures, frames), rtol=1e-5, atol=1e-5)


@given(seeds, mixture_sizes, st.integers(1, 40), st.sampled_from([0, 1, 50, 150]))
def test_gaussian_statistics(seed, sizes, dim, length):
    random = np.random.default_rng(seed)
    mixtures, frames = random_mixtures(random, sizes, dim), normal(random, length, dim)
    pdfs = random.integers(-1, len(sizes), size=length, dtype=np.int32)
    scores = np.where(
        pdfs[:, None] == mixtures.pdfs, plain_gaussian_scores(mixtures, frames), -np.inf
    )
    totals, used = special.logsumexp(scores[pdfs >= 0], axis=1), frames[pdfs >= 0]
    shares = np.exp(scores[pdfs >= 0].T - totals)
    expected = [shares.sum(axis=1), shares @ used, shares @ used**2, totals.sum()]
    found = kernels.gaussian_moments(frames, pdfs, mixtures.kernel_form)

    others, precisions = normal(random, length, dim), np.float32(1 / mixtures.variances)
    extended, (left, right) = np.c_[others, np.ones(length)][pdfs >= 0], np.tril_indices(dim + 1)
    expected += [
        shares @ extended,
        precisions.T @ shares @ (extended[:, left] * extended[:, right]),
    ]
    found += kernels.transform_moments(others, frames, pdfs, mixtures.kernel_form, precisions)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=3e-4)


def test_variances_survive_a_large_mean():
    frames = normal(np.random.default_rng(0), 5000, 3) + 3000
    model = Mixtures.single(np.ones((1, 3)), np.ones((1, 3))).kernel_form
    count, sums, squares, _ = kernels.gaussian_moments(frames, np.zeros(5000, "i"), model)
    variances = squares / count - (sums / count) ** 2
    np.testing.assert_allclose(variances[0], frames.astype(float).var(axis=0), rtol=1e-4)


@given(seeds, st.integers(1, 19), st.integers(0, 20))
def test_triangle_products(seed, dim, length):
    rows = np.random.default_rng(seed).normal(size=(length, dim))
    extended, (left, right) = np.c_[rows, np.ones(length)], np.tril_indices(dim + 1)
    np.testing.assert_array_equal(
        kernels.triangle_products(rows), extended[:, left] * extended[:, right]
    )


@given(seeds, st.integers(0, 70), st.integers(1, 40), st.integers(1, 100), st.booleans())
def test_projection(seed, length, dim, width, has_bias):
    random = np.random.default_rng(seed)
    rows, matrix = normal(random, length, dim), normal(random, dim + has_bias, width)
    expected = rows @ matrix[:dim] + matrix[dim:].sum(axis=0)
    np.testing.assert_allclose(kernels.project(rows, matrix), expected, atol=1e-4)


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
    seeds, st.integers(1, 18), st.sampled_from([1, 63, 64, 65, 5000]), st.sampled_from([0.1, 1, 10])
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
    squashed = np.tanh(sources)
    powers = np.mean(np.square([sources, squashed, sources * squashed]), axis=1)
    np.testing.assert_allclose(kernels.infomax_moments(frames, start)[1], powers, 1e-4, 1e-5)
    step, direction = kernels.infomax(frames, start, 0.0, 1)[0] - start, gradient @ start
    np.testing.assert_allclose(
        step / linalg.norm(step), direction / linalg.norm(direction), atol=1e-3
    )


@given(
    seeds, st.integers(0, 90), st.integers(2, 40), st.integers(1, 25), st.booleans(), st.booleans()
)
def test_framing(seed, length, size, shift, remove_mean, is_raw):
    random = np.random.default_rng(seed)
    samples, window = normal(random, length) + 3, normal(random, size)
    frames, energies = kernels.cut_frames(
        samples, (window, shift, remove_mean, 0.9, is_raw), 0.0, 0
    )
    starts = range(0, length - size + 1, shift)
    assert len(frames) == len(starts)
    for start, frame, energy in zip(starts, frames, energies, strict=True):
        x = samples[start : start + size]
        x = x - remove_mean * x.mean()
        expected = (x - 0.9 * np.r_[x[0], x[:-1]]) * window
        np.testing.assert_allclose(frame, expected, atol=1e-4)
        assert energy == pytest.approx(x @ x if is_raw else expected @ expected, rel=1e-4, abs=1e-5)


def test_dither_is_white_noise_of_the_asked_size_and_differs_by_seed():
    framing = np.ones(100, "f"), 100, False, 0.0, True
    first, second = (
        kernels.cut_frames(np.zeros(100_000, "f"), framing, 2.0, seed)[0].ravel() for seed in (0, 1)
    )
    assert (first.mean(), first.std()) == pytest.approx((0, 2), abs=0.03)
    for other, lags in ((first, slice(1, None)), (second, slice(None))):
        correlation = np.fft.irfft(np.fft.rfft(first) * np.fft.rfft(other).conj()) / (first @ first)
        assert abs(correlation[lags]).max() < 0.02


@given(seeds, st.integers(1, 35), st.sampled_from([4, 8, 13, 32, 200, 400, 1024]))
def test_band_energies(seed, length, size):
    options = MfccOptions(
        1000, size, size, 0, 0, False, "rectangular", num_mel_bins=1 + size // 50, num_ceps=1
    )
    frames = normal(np.random.default_rng(seed), length, size)
    power = abs(np.fft.rfft(frames.astype(float), options.fft_length)[:, :-1]) ** 2
    found = mel_energies(Audio(frames.ravel(), 1000), options)
    np.testing.assert_allclose(found, power @ _mel_filters(options).T, rtol=1e-3, atol=1e-4)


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


@given(seeds, st.lists(st.sampled_from([1, 2, 7, 130]), min_size=1, max_size=4), st.integers(1, 20))
def test_deltas_and_splicing_repeat_each_utterances_own_edges(seed, lengths, dim):
    random = np.random.default_rng(seed)
    frames, filters, offsets = (
        normal(random, sum(lengths), dim),
        normal(random, 3, 9),
        offsets_of(lengths),
    )
    spliced = np.array([
        frames[np.clip(np.arange(t - 4, t + 5), first, end - 1)]
        for first, end in itertools.pairwise(offsets)
        for t in range(first, end)
    ])  # fmt: skip
    deltas, matrix = (filters @ spliced).reshape(len(frames), -1), normal(random, 7 * dim + 1, 19)
    np.testing.assert_allclose(kernels.add_deltas(frames, offsets, filters), deltas, atol=1e-4)
    projected = spliced[:, :7].reshape(len(frames), -1) @ matrix[:-1] + matrix[-1]
    np.testing.assert_allclose(
        kernels.project_spliced(frames, offsets, 4, 7, matrix), projected, atol=1e-4
    )


@pytest.mark.parametrize(("most", "cost"), [(0, 49), (50, 49), (10, 89), (1, 98)])
def test_max_active_keeps_the_best_states(most, cost):
    """Branch n of 50 costs n at first, and makes up for it twice over at the second frame."""
    branches = np.arange(50, dtype=np.int32)
    target, costs = np.r_[branches + 1, np.full(50, 51, "i")], np.r_[branches, 98 - 2 * branches]
    graph = (
        np.r_[0 * branches, branches + 1],
        target,
        np.zeros(100, "i"),
        costs,
        [*[np.inf] * 51, 0],
    )
    model = Mixtures.single(np.zeros((1, 1)), np.ones((1, 1)))
    assert search(np.zeros((2, 1), "f"), [2], model, *graph, 0.0, 99.0, most)[2] == cost


@given(seeds, st.lists(st.integers(1, 30), min_size=1, max_size=3), st.integers(1, 20))
def test_cmvn_moments(seed, lengths, dim):
    frames, offsets = normal(np.random.default_rng(seed), sum(lengths), dim), offsets_of(lengths)
    parts = np.split(frames.astype(float), offsets[1:-1])
    expected = [[[*x.sum(axis=0), len(x)], [*(x**2).sum(axis=0), 0]] for x in parts]
    np.testing.assert_allclose(kernels.cmvn_moments(frames, offsets), expected, atol=1e-12)


@given(seeds, st.integers(1, 11), st.integers(0, 3))
def test_ascent_ends_where_the_gradient_vanishes(seed, dim, rank):
    random = np.random.default_rng(seed)
    roots, coupling = (
        random.normal(size=(dim, dim + 1, 3 * dim + 3)),
        random.normal(size=(rank, dim * (dim + 1))),
    )
    curvature = roots @ roots.transpose(0, 2, 1), coupling, np.eye(rank)
    matrix = linalg.block_diag(*curvature[0]) + coupling.T @ coupling
    start = np.eye(dim, dim + 1)[random.permutation(dim)]  # whose inverse needs pivots
    slope, free = random.normal(size=start.shape), np.ones(start.shape, bool)
    np.testing.assert_allclose(
        kernels.apply_operator(curvature, slope).ravel(), matrix @ slope.ravel()
    )
    inverse = np.linalg.inv(curvature[0]), coupling[:0], np.eye(0)
    found = kernels.ascend(start, slope, 2.0, free, curvature, inverse)
    gradient = slope - (matrix @ (found - start).ravel()).reshape(start.shape)
    gradient[:, :-1] += 2 * np.linalg.inv(found[:, :-1]).T
    assert abs(gradient).max() < 0.05


@given(seeds, st.integers(4, 12), st.sampled_from([0.1, 0.5, 2.0]))
def test_a_search_that_starts_again_hears_the_right_frames(seed, states, beam):
    """Only the last state is final, and it is dear. Early states share its pdf."""
    random = np.random.default_rng(seed)
    source = np.arange(states).repeat(2)[:-1]
    target = source + np.arange(len(source)) % 2
    mixtures, frames = random_mixtures(random, [1, 2], 2), 2 * normal(random, 200, 2)
    pdf, cost = random.integers(2, size=len(source)), random.uniform(0, 3, len(source))
    graph = source, target, pdf, cost, [*[np.inf] * (states - 1), 0]
    arcs, _, (found,) = search(frames, [200], mixtures, *graph, 1.0, beam, 0)
    heard = plain_mixture_scores(mixtures, frames)[np.arange(200), pdf[arcs]]
    assert found == pytest.approx(cost[arcs].sum() - heard.sum(), abs=0.01)


def test_a_search_with_more_tokens_than_it_first_has_room_for():
    random, count = np.random.default_rng(0), 170_000
    branches, mixtures = np.arange(1, count + 1), random_mixtures(random, [1] * 7, 2)
    frames, pdfs = normal(random, 200, 2), random.integers(7, size=count)
    graph = (
        np.r_[0 * branches, branches],
        np.tile(branches, 2),
        np.tile(pdfs, 2),
        np.zeros(2 * count),
    )
    (found,) = search(frames, [200], mixtures, *graph, np.zeros(count + 1), 1.0, np.inf, 0)[2]
    assert found == pytest.approx(
        -plain_mixture_scores(mixtures, frames).sum(axis=0).max(), abs=0.01
    )
