"""Kernels against the best libraries, on ASC's features.

Each side runs as `python -m races.kernels NAME SIDE DATA`. It is called from Python as a user
would call it, on the number type that it prefers, and times itself once it is warm.
"""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyspk import kernels
from pyspk.adaptation.ica import TOLERANCE, learn_unmixing
from pyspk.arrays import Floats, Utterances, offsets_of
from pyspk.features.deltas import Deltas
from pyspk.features.source import FeatureSource
from pyspk.kaldi.data_dir import DataDir
from pyspk.verification.passphrase import Passphrase
from races.timing import Event, Race, require
from races.workshop import Workshop

LEAST_SECONDS = 1.0
SEQUENCES, FRAMES, STATES = 100, 80, 15


class Calls(NamedTuple):
    run: Callable[[], Any]
    results: int  # that one run gives; the time is for each
    summary: Callable[[Any], Any] = np.ravel  # the numbers on which both sides must agree


def _pieces(speech: Utterances, length: int, count: int, is_ours: bool) -> list[Floats]:
    frames = speech.frames[: length * count].astype(np.float32 if is_ours else np.float64)
    return np.split(frames, count)


def dtw_with_path(speech: Utterances, is_ours: bool) -> Calls:
    pairs = list(itertools.pairwise(_pieces(speech, FRAMES, SEQUENCES, is_ours)))

    def costs(paths: list[Any]) -> list[float]:
        steps = (np.transpose(path) for path in paths)
        return [
            np.linalg.norm(a[i] - b[j], axis=1).sum()
            for (a, b), (i, j) in zip(pairs, steps, strict=True)
        ]

    if is_ours:
        return Calls(lambda: [kernels.dtw(a, b)[1] for a, b in pairs], len(pairs), costs)
    from dtaidistance import dtw_cc

    warp = partial(dtw_cc.warping_path_ndim, ndim=speech.dim, inner_dist="euclidean")
    return Calls(lambda: [warp(a, b) for a, b in pairs], len(pairs), costs)


def dtw_of_pairs(speech: Utterances, is_ours: bool) -> Calls:
    sequences, pairs = _pieces(speech, FRAMES, SEQUENCES, is_ours), np.triu_indices(SEQUENCES, 1)
    if is_ours:
        given = np.concatenate(sequences), offsets_of([FRAMES] * SEQUENCES)
        return Calls(lambda: kernels.dtw_costs(*given)[pairs], len(pairs[0]))
    from dtaidistance import dtw_ndim

    options = {"compact": True, "parallel": False, "inner_dist": "euclidean"}
    return Calls(
        partial(dtw_ndim.distance_matrix_fast, np.array(sequences), **options), len(pairs[0])
    )


def viterbi(speech: Utterances, is_ours: bool, are_together: bool) -> Calls:
    takes = _pieces(speech, FRAMES, SEQUENCES, is_ours=True)
    model = Passphrase.estimate(takes[:1], [np.arange(STATES + 1) * FRAMES // STATES])
    loglikes = [
        -(((t[:, None] - model.means) ** 2) / model.variance).sum(axis=2) / 2 for t in takes
    ]
    if is_ours:
        singles, offsets = [each.astype("f") for each in loglikes], offsets_of([FRAMES] * SEQUENCES)
        align = kernels.align_left_to_right
        if are_together:
            return Calls(partial(align, np.concatenate(singles), offsets), SEQUENCES)
        one = offsets[:2]
        return Calls(lambda: [align(each, one) for each in singles], SEQUENCES)
    from hmmlearn import _hmmc

    start, steps = np.eye(STATES)[0], (np.eye(STATES) + np.eye(STATES, k=1)) / 2
    for each in loglikes:
        each[-1, :-1] = -np.inf  # it has no other way to end in the last state
    return Calls(lambda: [_hmmc.viterbi(start, steps, each)[1] for each in loglikes], SEQUENCES)


def level_building(speech: Utterances, is_ours: bool, length: int, segments: int) -> Calls:
    takes = _pieces(speech, length, 30, is_ours)
    if is_ours:
        return Calls(
            lambda: [kernels.level_building(t, segments)[1][1:] for t in takes], len(takes)
        )
    import ruptures

    search = ruptures.KernelCPD("linear", min_size=1)
    return Calls(lambda: [search.fit(take).predict(segments - 1) for take in takes], len(takes))


class _Density:
    """Ours, for picard: its own is tanh(u), and not 2 tanh(u)."""

    def log_lik(self, sources: Floats) -> Floats:
        size = abs(sources)  # NumPy's vector functions beat those of numexpr, which picard uses
        return 2 * (size + np.log1p(np.exp(-2 * size)))

    def score_and_der(self, sources: Floats) -> tuple[Floats, Floats]:
        squashed = np.tanh(sources)
        return 2 * squashed, 2 - 2 * squashed**2


def ica(speech: Utterances, is_ours: bool, dim: int) -> Calls:
    frames = speech.frames[:, 1:] if dim < speech.dim else Deltas().apply(speech).frames
    centred = frames - frames.mean(axis=0, dtype=np.float64)

    def objective(unmixing: Floats) -> list[float]:
        """The negative log-likelihood of a frame."""
        sources = centred @ unmixing.T
        return [2 * np.logaddexp(sources, -sources).sum(1).mean() - np.linalg.slogdet(unmixing)[1]]

    if is_ours:
        return Calls(partial(learn_unmixing, frames, TOLERANCE), 1, objective)
    from picard import picard

    by_feature = np.ascontiguousarray(centred.T)

    def run() -> Floats:
        options = {"ortho": False, "extended": False, "tol": TOLERANCE, "w_init": np.eye(dim)}
        whitening, unmixing, _ = picard(by_feature, _Density(), check_fun=False, **options)
        return unmixing @ whitening

    return Calls(run, 1, objective)


# A title, the peer, the target, the work, and the relative difference that still agrees.
RACES: dict[str, tuple[str, float, Callable[[Utterances, bool], Calls], float]] = {
    "DTW with its path: 80 x 80 frames": ("dtaidistance", 5, dtw_with_path, 1e-5),
    "DTW of many pairs: each of 4,950": ("dtaidistance", 5, dtw_of_pairs, 1e-5),
    **{
        f"Viterbi, {title}: 80 frames, 15 states": (
            "hmmlearn's core", 10, partial(viterbi, are_together=are_together), 0,
        )
        for title, are_together in (("100 to a call", True), ("one to a call", False))
    },
    **{
        f"Level building: {length:,} frames, {count} segments": (
            "ruptures", 4, partial(level_building, length=length, segments=count), 0,
        )
        for length, count in ((80, 15), (1000, 100))
    },
    **{
        f"ICA: {dim} dimensions, 392,000 frames": ("python-picard", 5, partial(ica, dim=dim), 1e-4)
        for dim in (12, 39)
    },
}  # fmt: skip


def events(shop: Workshop) -> Iterator[Event]:
    for number, (name, (peer, target, _, _)) in enumerate(RACES.items()):
        race = partial(_race, shop, number)
        yield Event(name.partition(":")[0], peer, target, race, grows=False, has_one_file=False)


def _race(shop: Workshop, number: int, _: int) -> Race:
    name, (*_other, tolerance) = list(RACES.items())[number]

    def check() -> str:
        ours, theirs = (np.load(f"{side}/result.npy") for side in ("ours", "peer"))
        gap = (abs(ours - theirs) / np.maximum(abs(theirs), 1)).max()
        return require(gap <= tolerance, f"within {gap:.1g}" if gap else "equal")

    ours, peer = (
        f"python -m races.kernels {number} {side} {shop.data('asc', 'train')}"
        for side in ("ours", "peer")
    )
    return Race(name.partition(": ")[2], ours, peer, check)


def seconds_of(run: Callable[[], Any]) -> tuple[float, Any]:
    """The time of one run and its result. A first run is not counted, unless it is long."""
    started, result, runs = time.perf_counter(), run(), 0
    if (elapsed := time.perf_counter() - started) > 3 * LEAST_SECONDS:
        return elapsed, result
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < LEAST_SECONDS:
        result, runs = run(), runs + 1
    return elapsed / runs, result


if __name__ == "__main__":
    index, folder, data = sys.argv[1:]
    features = FeatureSource.open(DataDir(Path(data))).read()
    calls = list(RACES.values())[int(index)][2](features, folder == "ours")
    seconds, found = seconds_of(calls.run)
    np.save(f"{folder}/result.npy", calls.summary(found))
    Path(folder, "seconds").write_text(str(seconds / calls.results))
