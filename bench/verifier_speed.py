"""One warm verification from samples: the default verifier beside GMM-UBM with T-norm.

The peer is written here in NumPy, on our own fast MFCC: 128 Gaussians, MAP-adapted means, the five
best Gaussians of each frame, and a cohort of background models. Only its time is measured.
"""

import argparse
import contextlib
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from asc import ENROLMENT_TAKES, RATE, Corpus

from pyspk import BadTakes, Verifier
from pyspk.arrays import Floats, Utterances
from pyspk.features.audio import Audio
from pyspk.features.deltas import Deltas
from pyspk.features.mfcc import MfccOptions, compute_mfcc

GAUSSIANS, BEST, RELEVANCE = 128, 5, 4
OPTIONS = MfccOptions(sample_frequency=RATE, num_ceps=20, dither=0)


def features(samples: Floats) -> Floats:
    frames = (
        Deltas().apply(Utterances.stack({"": compute_mfcc(Audio(samples, RATE), OPTIONS)})).frames
    )
    speech = frames[frames[:, 0] >= frames[:, 0].mean()]
    return speech - speech.mean(axis=0)


def gmm_ubm(models: list[Floats]) -> Callable[[str, Floats], float]:
    """Scores against the first model; the rest are the cohort. Each is given as its frames."""
    pooled = np.concatenate(models)
    scale = 1 / pooled.std(axis=0)
    means = pooled[:: len(pooled) // GAUSSIANS][:GAUSSIANS] * scale
    norms = 0.5 * (means**2).sum(axis=1)
    adapted = np.empty((GAUSSIANS, len(models), means.shape[1]), np.float32)
    for index, frames in enumerate(models):
        owns = np.eye(GAUSSIANS)[np.argmax(frames * scale @ means.T - norms, axis=1)].T
        adapted[:, index] = (owns @ (frames * scale) + RELEVANCE * means) / (
            owns.sum(1)[:, None] + RELEVANCE
        )
    adapted_norms = 0.5 * (adapted**2).sum(axis=2)

    def verify(_: str, samples: Floats) -> float:
        frames = features(samples) * scale
        best = np.argpartition(norms - frames @ means.T, BEST)[:, :BEST]
        scores = (adapted[best] @ frames[:, None, :, None])[..., 0] - adapted_norms[best]
        top = scores.max(axis=1)
        means_by_model = (top + np.log(np.exp(scores - top[:, None]).sum(axis=1))).mean(axis=0)
        return float((means_by_model[0] - means_by_model[1:].mean()) / means_by_model[1:].std())

    return verify


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the work directory of an ASC run")
    corpus = Corpus(parser.parse_args().work)
    speaker, words = corpus.folds[1][0], corpus.words
    models = [
        np.concatenate([features(corpus.take(*pair, take)) for take in ENROLMENT_TAKES])
        for pair in [(speaker, words[0]), *itertools.product(corpus.folds[0], words)]
    ]
    peers = {size: gmm_ubm(models[:1] + models[1 :: 400 // size]) for size in (400, 100, 20)}
    with tempfile.TemporaryDirectory() as store:
        verifier = Verifier(store)
        for word in words:
            with contextlib.suppress(BadTakes):
                verifier.enroll(
                    word, [(corpus.take(speaker, word, k), RATE) for k in ENROLMENT_TAKES]
                )
        systems: dict[str, Callable[[str, Floats], object]] = {
            "pyspk, with its store": lambda word, samples: verifier.verify(word, (samples, RATE))
        }
        for size, peer in peers.items():
            systems[f"GMM-UBM, cohort of {size}"] = peer
        times: dict[str, list[float]] = {name: [] for name in systems}
        for _, (name, system), word in itertools.product(
            range(10), systems.items(), verifier.ids()
        ):
            samples, started = corpus.take(speaker, word, 4), time.perf_counter()
            system(word, samples)
            times[name].append(1000 * (time.perf_counter() - started))
    ours = statistics.median(next(iter(times.values())))
    for name, values in times.items():
        median = statistics.median(values)
        print(f"{name}: {median:.2f} ms, {median / ours:.1f} times ours")


if __name__ == "__main__":
    main()
