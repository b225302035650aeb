"""The last pass of training, which prepares a model for speakers that it has not heard."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyspk.acoustic.alignments import Alignments
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.shard import Shard
from pyspk.acoustic.speaker_spread import MAX_SPEAKERS, SpeakerSpread
from pyspk.acoustic.statistics import Statistics, accumulate
from pyspk.acoustic.training import Trained, TrainingSet
from pyspk.acoustic.update import update_mixtures
from pyspk.adaptation.fmllr import training_transform
from pyspk.arrays import Additive, Floats, Ints
from pyspk.kaldi.model import AcousticModel

_Piece = tuple[str, Floats, int]  # a speaker, their transform in one shard, and its frames


@dataclass(frozen=True)
class Conclusion:
    model_dir: ModelDir
    alignments: Alignments
    fmllr: Mapping[str, Floats]  # of the speakers, if the model was trained with them
    occupancies: Floats  # the frames of each pdf


def conclude(
    data: TrainingSet, trained: Trained, spk2utt: Mapping[str, Sequence[str]]
) -> Conclusion:
    model, chain = trained.model, trained.chain
    most_heard = set(sorted(spk2utt, key=lambda name: -len(spk2utt[name]))[:MAX_SPEAKERS])
    found = data.shards.total(partial(_gather, trained, most_heard))
    twin = None
    if found.fmllr or chain.trained_on_w_smooth:
        twin = AcousticModel(model.transitions, update_mixtures(model.mixtures, found.plain))
    spread = SpeakerSpread.learn(model.mixtures, [*_by_speaker(found.for_prior).values()])
    model_dir = ModelDir(model, trained.tree, chain, data.lang.phones, twin, spread)
    occupancies = np.add.reduceat(found.plain.counts, model.mixtures.starts[:-1])
    fmllr = {name: transform for name, (transform, _) in _by_speaker(found.fmllr).items()}
    return Conclusion(model_dir, dict(found.alignments), fmllr, occupancies)


def _by_speaker(pieces: Sequence[_Piece]) -> dict[str, tuple[Floats, int]]:
    """A speaker whom several shards share gets the mean of their transforms."""
    pooled: dict[str, tuple[Floats, int]] = {}
    for name, transform, frames in pieces:
        mean, earlier = pooled.get(name, (transform, 0))
        pooled[name] = mean + frames / (earlier + frames) * (transform - mean), earlier + frames
    return pooled


@dataclass(frozen=True)
class _Gathered(Additive):
    plain: Statistics  # of the features without speakers' transforms
    for_prior: list[_Piece]
    alignments: list[tuple[str, Ints]]
    fmllr: list[_Piece]


def _gather(trained: Trained, for_prior: Collection[str], shard: Shard) -> _Gathered:
    features, mixtures = shard.plain(trained.chain), trained.model.mixtures
    frames, pdfs = features.frames, trained.model.transitions.pdf[shard.alignment]
    fitted, trained_with = [], []
    for name, rows in shard.speakers.items():
        current, count = shard.fmllr.get(name), len(pdfs[rows])
        if name in for_prior:
            fitted.append(
                (name, training_transform(mixtures, frames[rows], pdfs[rows], current), count)
            )
        if current is not None:
            trained_with.append((name, current, count))
    alignments = features.split(shard.alignment)
    return _Gathered(accumulate(mixtures, frames, pdfs), fitted, alignments, trained_with)
