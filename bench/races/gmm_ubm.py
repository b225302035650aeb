"""The peer verifier: GMM-UBM with T-norm, in NumPy, on Kaldi's features and Kaldi's UBM.

Models have MAP-adapted means, and are scored on each frame's five best Gaussians of the UBM. The
cohort, one model for each word of each background speaker, is scored once for each recording.

    python -m races.gmm_ubm enrol UBM COHORT-DATA ENROLMENT-DATA FEATURES MODELS
    python -m races.gmm_ubm frames|gaussians MODELS TRIALS FEATURES SCORES
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kaldi.data_dir import DataDir, group_by_value
from pyspk.kaldi.model import read_mixture
from pyspk.kaldi.table import read_table

BEST, RELEVANCE = 5, 4


def speech_of(frames: Floats) -> Floats:
    """With its squares and a 1, so that a log density is a dot product."""
    speech = frames[frames[:, 0] >= frames[:, 0].mean()]
    speech = speech - speech.mean(axis=0)
    return np.hstack([speech, np.ones((len(speech), 1), np.float32), speech**2])


def enrol(ubm: str, cohort: str, enrolment: str, features: str, out: str) -> None:
    mixture, frames = read_mixture(Path(ubm)), dict(read_table(features))
    precisions, dim = 1 / mixture.variances, mixture.dim

    def linear(means: Floats) -> Floats:
        constants = mixture.log_peaks - (means**2 * precisions).sum(axis=1) / 2
        return np.column_stack([means * precisions, constants]).astype(np.float32)

    shared = np.hstack([linear(mixture.means), -precisions / 2]).astype(np.float32)
    groups = [group_by_value(DataDir(Path(d)).table("utt2model")) for d in (cohort, enrolment)]
    models = []
    for keys in (keys for group in groups for keys in group.values()):
        speech = np.concatenate([speech_of(frames[key]) for key in keys])
        scores = speech @ shared.T
        shares = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)).T
        sums = shares @ speech[:, :dim] + RELEVANCE * mixture.means
        models.append(linear(sums / (shares.sum(axis=1, keepdims=True) + RELEVANCE)))
    stacked, size = np.array(models), len(groups[0])
    by_gaussian = stacked[:size].transpose(1, 0, 2).copy()
    np.savez(out, shared=shared, cohort=by_gaussian, models=stacked[size:], names=[*groups[1]])


def by_frames(speech: Floats, best: Ints, cohort: Floats) -> Floats:
    """(frames, BEST, cohort), as the method is usually written."""
    return (cohort[best] @ speech[:, None, :, None])[..., 0]


def by_gaussians(speech: Floats, best: Ints, cohort: Floats) -> Floats:
    """The same, tuned: one matrix product for all the frames that chose a Gaussian."""
    order, scores = np.argsort(best, axis=None), np.empty((best.size, cohort.shape[1]), np.float32)
    chosen, starts = np.unique(best.ravel()[order], return_index=True)
    for gaussian, rows in zip(chosen, np.split(order, starts[1:]), strict=True):
        scores[rows] = speech[rows // BEST] @ cohort[gaussian].T
    return scores.reshape(*best.shape, -1)


def verify(manner: str, models_file: str, trials: str, features: str, out: str) -> None:
    shared, cohort, models, names = np.load(models_file).values()
    index_of, claims = {name: n for n, name in enumerate(names.tolist())}, defaultdict(list)
    for line in Path(trials).read_text().splitlines():
        model, key, *_ = line.split()
        claims[key].append(model)
    score_cohort, width = by_frames if manner == "frames" else by_gaussians, cohort.shape[2]
    with open(out, "w") as file:
        for key, frames in read_table(features):
            whole = speech_of(frames)
            speech, best = whole[:, :width], np.argpartition(-whole @ shared.T, BEST)[:, :BEST]
            own = models[[index_of[model] for model in claims[key]]].transpose(1, 0, 2)
            scores = np.concatenate([score_cohort(speech, best, m) for m in (cohort, own)], axis=2)
            scores += shared[best, width:] @ whole[:, width:, None]
            top = scores.max(axis=1)
            means = (top + np.log(np.exp(scores - top[:, None]).sum(axis=1))).mean(axis=0)
            others, claimed = np.split(means, [cohort.shape[1]])
            normalised = ((claimed - others.mean()) / others.std()).tolist()
            file.writelines(
                f"{m} {key} {s:.5f}\n" for m, s in zip(claims[key], normalised, strict=True)
            )


if __name__ == "__main__":
    enrol(*sys.argv[2:]) if sys.argv[1] == "enrol" else verify(*sys.argv[1:])
