"""Viterbi training of monophones from a flat start, and of tied triphones from an alignment.

Every pass over the data gathers statistics from each shard and adds them up.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from pyspk.acoustic.graph import GraphCompiler
from pyspk.acoustic.search import Aligner, require_aligned
from pyspk.acoustic.shard import Shard
from pyspk.acoustic.statistics import Statistics, accumulate, accumulate_classes
from pyspk.acoustic.tying import ContextStatistics, monophone_tree, triphone_tree
from pyspk.acoustic.update import (
    MIN_FRAMES_TO_UPDATE,
    first_mixtures,
    split_mixtures,
    update_mixtures,
    update_transitions,
)
from pyspk.arrays import Additive, Ints
from pyspk.errors import listing
from pyspk.features.chain import FeatureChain
from pyspk.kaldi.lang import Lang
from pyspk.kaldi.model import AcousticModel, Mixtures
from pyspk.kaldi.transitions import Transitions
from pyspk.kaldi.tree import NO_PHONE, Tree
from pyspk.parallel import Held, progress

log = logging.getLogger(__name__)

GROWING_SHARE = 0.75  # of the iterations add Gaussians; the rest let them settle
NOTABLE_FALL = 0.05  # in log-likelihood per frame; splitting Gaussians can cost a little
REFINING_ITERATIONS = (1, 2, 4, 6)

Gatherer = Callable[[AcousticModel, FeatureChain, Shard], Any]


class Refiner(Protocol):
    """Moves the model and its features to a better space."""

    def gather(self, model: AcousticModel, chain: FeatureChain, shard: Shard) -> Any: ...

    def update(
        self, total: Any, mixtures: Mixtures, chain: FeatureChain
    ) -> tuple[Mixtures, FeatureChain]: ...


@dataclass(frozen=True)
class TrainingSet:
    lang: Lang
    shards: Held[Shard]
    chain: FeatureChain


@dataclass(frozen=True)
class Schedule:
    iterations: int
    gaussians: int  # in all; every pdf has at least one
    silence_boost: float = 1.0


@dataclass(frozen=True)
class Trained:
    """The shards keep the alignment behind the last update."""

    model: AcousticModel
    tree: Tree
    chain: FeatureChain


def train_monophones(data: TrainingSet, schedule: Schedule) -> Trained:
    tree = monophone_tree(data.lang)
    compiler = GraphCompiler(data.lang, tree, Transitions.for_tree(data.lang.topology, tree))
    statistics = data.shards.total(partial(_with_equal_durations, compiler, data.chain))
    return _train(data, compiler, statistics, schedule)


def train_triphones(
    data: TrainingSet,
    aligned_by: Transitions,
    leaves: int,
    schedule: Schedule,
    refiner: Refiner | None = None,
) -> Trained:
    by_context = data.shards.total(partial(_by_context, aligned_by, data.chain))
    tree = triphone_tree(data.lang, by_context, leaves)
    compiler = GraphCompiler(data.lang, tree, Transitions.for_tree(data.lang.topology, tree))
    statistics = by_context.by_pdf(tree, compiler.transitions.num_pdfs)
    return _train(data, compiler, statistics, schedule, refiner)


def _train(
    data: TrainingSet,
    compiler: GraphCompiler,
    first: Statistics,
    schedule: Schedule,
    refiner: Refiner | None = None,
) -> Trained:
    model, chain = AcousticModel(compiler.transitions, first_mixtures(first)), data.chain
    aligner, num_pdfs = Aligner(compiler, schedule.silence_boost), model.mixtures.num_pdfs
    growing = int(GROWING_SHARE * schedule.iterations)
    previous = -np.inf
    for iteration in progress(range(1, schedule.iterations + 1), "training", schedule.iterations):
        refining = refiner if iteration in REFINING_ITERATIONS else None
        gather: Gatherer = refining.gather if refining else _gaussian_statistics
        found = data.shards.total(partial(_realign, aligner, model, chain, gather))
        require_aligned(found.failed)
        statistics = found.gathered
        if refining:
            mixtures, chain = refining.update(found.gathered, model.mixtures, chain)
            model = replace(model, mixtures=mixtures)
            statistics = data.shards.total(partial(_gaussian_statistics, model, chain))
            previous = -np.inf  # likelihoods of different features do not compare
        average = statistics.log_likelihood / found.transition_counts.sum()
        size = len(model.mixtures.weights)
        log.debug("iteration %d: %d Gaussians, log-likelihood %.4f", iteration, size, average)
        if average < previous - NOTABLE_FALL:
            log.warning("the log-likelihood fell from %.3f to %.3f a frame", previous, average)
        previous = average
        mixtures = update_mixtures(model.mixtures, statistics)
        if iteration <= growing:
            target = num_pdfs + (schedule.gaussians - num_pdfs) * iteration // growing
            mixtures = split_mixtures(mixtures, statistics.counts, target)
        model = AcousticModel(
            update_transitions(model.transitions, found.transition_counts), mixtures
        )

    _warn_of_rare_phones(data.lang, model.transitions, found.transition_counts)
    return Trained(model, compiler.tree, chain)


def _warn_of_rare_phones(lang: Lang, transitions: Transitions, counts: Ints) -> None:
    """An untrained state keeps the Gaussian of all frames, which fits anything fairly well."""
    pdfs, phones = transitions.pdf[1:], transitions.phone[1:]
    is_untrained = np.bincount(pdfs, counts[1:]) < MIN_FRAMES_TO_UPDATE
    rare = set(phones[is_untrained[pdfs]].tolist()) - lang.context_independent
    if names := [name for name, number in lang.phones.items() if number in rare]:
        log.warning("too little speech, or none, to train all the states of %s", listing(names))


@dataclass(frozen=True)
class _Realigned(Additive):
    failed: list[str]
    transition_counts: Ints
    gathered: Any


def _realign(
    aligner: Aligner, model: AcousticModel, chain: FeatureChain, gather: Gatherer, shard: Shard
) -> _Realigned:
    shard.graphs = shard.graphs or aligner.graphs(shard.transcripts)
    alignment, failed = aligner.try_align(model, shard.seen(chain), shard.graphs)
    # Any valid id lets the pass end, so that the failures of all shards are named together.
    shard.alignment = np.maximum(alignment, 1)
    counts = np.bincount(shard.alignment, minlength=len(model.transitions.pdf))
    return _Realigned(failed, counts, gather(model, chain, shard))


def _gaussian_statistics(model: AcousticModel, chain: FeatureChain, shard: Shard) -> Statistics:
    return accumulate(
        model.mixtures, shard.seen(chain).frames, model.transitions.pdf[shard.alignment]
    )


def _by_context(aligned_by: Transitions, chain: FeatureChain, shard: Shard) -> ContextStatistics:
    return ContextStatistics.gather(aligned_by, shard.seen(chain), shard.alignment)


def _with_equal_durations(compiler: GraphCompiler, chain: FeatureChain, shard: Shard) -> Statistics:
    """Takes the states of a transcript, between two silences, to be all equally long."""
    lang, features, states = compiler.lang, shard.seen(chain), {}
    for transcript in set(shard.transcripts):
        spoken = [phone for word in transcript for phone in lang.pronunciations[word][0]]
        phones = (lang.optional_silence, *spoken, lang.optional_silence)
        states[transcript] = np.concatenate([compiler.pdfs(NO_PHONE, p, NO_PHONE) for p in phones])
    pdfs = np.concatenate([
        states[transcript][np.arange(length) * len(states[transcript]) // length]
        for transcript, length in zip(shard.transcripts, features.lengths, strict=True)
    ])  # fmt: skip
    return accumulate_classes(features.frames, pdfs, compiler.transitions.num_pdfs)
