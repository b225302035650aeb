"""The default verifier's kernels against plain NumPy and brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyspk import kernels
from pyspk.kernels import cues, matching
from pyspk.verification.comparison import CUES

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def normal(random, *shape):
    return random.normal(size=shape).astype(np.float32)


@given(generators, st.integers(1, 9), st.integers(1, 3))
def test_flooring(random, length, takes):
    floor, slopes = np.exp(8 * normal(random, 32)), normal(random, length, 32)
    spectra = floor * (np.exp(3 * normal(random, takes, length, 32)) - np.float32(0.9))
    logs = np.log(np.maximum(spectra + floor, floor / 2))
    edged = np.pad(logs[0], ((2, 2), (0, 0)), "edge")
    regression = sum(k * edged[2 + k : 2 + k + length] for k in range(-2, 3)) / 10
    np.testing.assert_allclose(
        kernels.floored_frames(spectra[0], floor), np.hstack([logs[0], regression]), atol=2e-5
    )
    states, by_take = kernels.floored_states(spectra, slopes, floor)
    np.testing.assert_allclose(by_take, logs.reshape(-1, 32), atol=2e-5)
    expected = np.hstack([logs.mean(axis=0), slopes / (spectra + floor).mean(axis=0)])
    expected = np.vstack([expected, np.r_[np.log(floor), 0 * floor]])
    np.testing.assert_allclose(states, expected, rtol=1e-4, atol=2e-5)


def in_halves(random, rows, columns):
    return np.kron(np.eye(2, dtype="f"), np.ones((rows, columns), "f")) * normal(
        random, 2 * rows, 2 * columns
    )


@given(generators, st.integers(1, 5), st.integers(1, 9), st.integers(0, 1))
def test_the_phrase_is_found_on_the_cheapest_of_all_paths(random, length, count, slack):
    frames, states = normal(random, length, 32), normal(random, count + 1, 32)
    projection = in_halves(random, 16, 16) / 16
    distances = np.linalg.norm((frames[:, None] - states) @ projection, axis=2)
    stay, skip, outside, usable = 0.2, 0.3, 2.0, min(slack, (count - 1) // 4)

    def cost(path):  # -1 is before the phrase, and `count` after it
        total = min((j * skip + step(j - 1, path[0]) for j in range(usable + 1)), default=np.inf)
        total += sum(itertools.starmap(step, itertools.pairwise(path)))
        total += max(count - 1 - path[-1], 0) * skip if path[-1] >= count - 1 - usable else np.inf
        return total + sum(
            distances[t, j] if 0 <= j < count else min(distances[t, -1], outside)
            for t, j in enumerate(path)
        )

    def step(a, b):
        inside = 0 <= b < count
        return {0: stay * inside, 1: 0, 2: skip if inside else np.inf}.get(b - a, np.inf)

    best = min(itertools.combinations_with_replacement(range(-1, count + 1), length), key=cost)
    expected = [j if j < count and np.isfinite(cost(best)) else -1 for j in best]
    path, along = kernels.find_phrase(frames, states, (projection, stay, skip, outside, slack))
    assert path.tolist() == expected
    np.testing.assert_allclose(
        along, np.where(path >= 0, distances[range(length), path], 0), atol=1e-3
    )


def test_a_long_phrase_is_found_between_pauses():
    random = np.random.default_rng(0)
    states = 3 * normal(random, 51, 32)
    spoken = np.repeat(np.delete(np.arange(50), [15, 32, 47]), random.integers(1, 4, 47))
    path = np.r_[-1, -1, spoken, -1]
    found, _ = kernels.find_phrase(states[path], states, (np.eye(32, dtype="f"), 0.2, 0.3, 6.0, 0))
    assert found.tolist() == path.tolist()


def random_trial(random, length, count, takes):
    """A recording that has a pause at each end, and a voiceprint of much the same phrase."""
    shape = np.exp(normal(random, count, 32) + 3)
    said = shape[np.arange(length) * count // length] * np.exp(0.5 * normal(random, length, 32))
    floors = np.exp(0.3 * normal(random, 2, 32))
    recording = np.pad(said, ((2, 3), (0, 0))), floors[0], np.ones(length + 5, "f")
    spectra = shape * np.exp(0.3 * normal(random, takes, count, 32))
    durations = random.integers(1, 4, count).astype("f")
    voiceprint = spectra, normal(random, count, 32), durations, floors[1]
    search = in_halves(random, 32, 16) / 16, 0.2, 0.3, 6.0, 0
    return recording, voiceprint, search, (np.full(32, 1 / 32, "f"), 3.0, 1.0, -9.0, True)


@given(generators, st.integers(12, 40), st.integers(2, 20), st.integers(1, 3))
def test_comparison(random, length, count, takes):
    recording, voiceprint, search, rules = random_trial(random, length, count, takes)
    floor, durations = np.maximum(recording[1], voiceprint[3]), voiceprint[2]
    frames = kernels.floored_frames(recording[0], floor)
    states, logs = kernels.floored_states(*voiceprint[:2], floor)
    whole_path, along = kernels.find_phrase(frames, states, search)
    inside = whole_path >= 0
    heights, expected = (
        (x[:, :32] - np.log(floor)).mean(axis=1).clip(0) for x in (frames, states[:-1])
    )
    path, heard, frames = whole_path[inside], heights[inside], frames[inside]
    counts, most = np.bincount(path, minlength=count), matching.PLAINLY_HEARD
    pace = np.log(heard.clip(max=most).sum() / (durations @ expected.clip(max=most)))
    rhythm = expected @ abs(counts / (expected @ counts) - durations / (expected @ durations))
    weights = np.minimum(np.maximum(heard, expected[path]) / 3, 1) + 1e-3
    weights /= weights.sum()
    frames[:, :32] -= weights @ (heard - expected[path])
    plain = floor, frames, states, logs, path, weights, along[inside], pace, rhythm
    for ours, theirs in zip(
        kernels.compare(recording, voiceprint, search, rules), plain, strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=5e-3 if np.ndim(ours) == 0 else 1e-4)

    leftover = (heights[~inside] ** 2).sum() / (heights**2).sum()
    for limits, compares in (
        ((leftover + 0.01, pace - 0.01), True),
        ((leftover - 0.01, pace - 0.01), False),
        ((leftover + 0.01, pace + 0.01), False),
    ):
        found = kernels.compare(
            recording, voiceprint, search, (*rules[:2], *map(float, limits), True)
        )
        assert bool(len(found[1])) == compares


def plain_cues(frames, path, weights, along, states, logs, metric, codebook):
    takes, count = len(logs) // (len(states) - 1), len(states) - 1
    x, model, sounds = frames @ metric, states[:-1] @ metric, codebook @ metric
    y, sounds = model[path], sounds + cues.CODEBOOK_SHIFT * (weights @ x - sounds.mean(axis=0))

    def tail(errors):
        return np.log1p((errors**2).sum(axis=-1) / cues.TAIL)

    spread = (logs.reshape(takes, count, 32) - states[:-1, :32]) @ metric[:32]
    spread *= np.sqrt(takes / max(takes - 1, 1))
    low = np.r_[: cues.LOW_CEPSTRA, 16 : 16 + cues.LOW_CEPSTRA]
    a, b = ((v - weights @ v)[:, low] for v in (x, y))
    energies = [weights @ (v**2).sum(axis=1) + 0.01 for v in (a, b)]
    lengths = np.sqrt(np.prod([(v[:, 16:] ** 2).sum(1) + cues.STILL for v in (x, y)], axis=0))
    return {
        "nearest": weights @ tail(x[:, None] - model).min(axis=1),
        "rarity": weights @ tail(x[:, None] - sounds).min(axis=1),
        "distance": weights @ tail(x - y),
        "scatter": weights @ tail(spread).mean(axis=0)[path] * (takes > 1),
        "outliers": np.log1p(weights @ ((a - b) ** 2).sum(axis=1) ** 2),
        "correlation": np.arctanh(
            0.999 * (weights @ (a * b).sum(axis=1)) / np.sqrt(np.prod(energies))
        ),
        "movement": weights @ ((x * y)[:, 16:].sum(axis=1) / lengths),
        "path_cost": np.log(weights @ along + 0.1),
        "takes": 1 / takes,
    }


@given(generators, st.sampled_from([12, 30, 100, 200]), st.integers(2, 20), st.integers(1, 3))
def test_cues_of_the_phrase_and_of_its_words(random, length, count, takes):
    trial = random_trial(random, length, count, takes)
    floor, frames, states, logs, path, weights, along, pace, rhythm = kernels.compare(*trial)
    metric = in_halves(random, 32, 16) / 4
    codebook = np.exp(normal(random, 1, 53, 32) + 2), normal(random, 53, 32)
    sounds = kernels.floored_states(*codebook, floor)[0][:-1]
    spoken, parts = np.cumsum(weights / weights.max(), dtype=float), [slice(None)]
    if spoken[-1] >= 2 * cues.WORD_FRAMES:
        marks = np.linspace(0, spoken[-1], round(2 * spoken[-1] / cues.WORD_FRAMES) + 1)
        edges = np.searchsorted(spoken, marks - 1e-3)
        parts += map(slice, edges, edges[2:])
    found = kernels.trial_cues(*trial, (metric, *codebook), True)
    for row, part in zip(found, parts, strict=True):
        own = frames[part], path[part], weights[part] / weights[part].sum(), along[part]
        expected = plain_cues(*own, states, logs, metric, sounds)
        expected |= {"shortfall": max(-pace, 0), "rhythm": rhythm}
        assert dict(zip(CUES, row, strict=True)) == pytest.approx(expected, abs=1e-3)
