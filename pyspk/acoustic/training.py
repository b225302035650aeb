"""Viterbi training of monophones from a flat start, and of tied triphones from an alignment."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyspk.acoustic.graph import GraphCompiler
from pyspk.acoustic.search import Aligner
from pyspk.acoustic.statistics import accumulate, accumulate_classes
from pyspk.acoustic.tying import frame_contexts, monophone_tree, triphone_tree
from pyspk.acoustic.update import (
    first_mixtures,
    split_mixtures,
    update_mixtures,
    update_transitions,
)
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.kaldi.lang import Lang, Transcript
from pyspk.kaldi.model import AcousticModel, Mixtures
from pyspk.kaldi.transitions import Transitions
from pyspk.kaldi.tree import NO_PHONE, Tree
from pyspk.parallel import progress

log = logging.getLogger(__name__)

GROWING_SHARE = 0.75  # of the iterations add Gaussians; the rest let them settle
NOTABLE_FALL = 0.05  # in log-likelihood per frame; splitting Gaussians can cost a little
REFINING_ITERATIONS = (1, 2, 4, 6)

# Given the model, the frames that it sees and their pdfs, it returns both in a better space.
Refiner = Callable[[Mixtures, Floats, Ints], tuple[Mixtures, Floats]]


@dataclass(frozen=True)
class TrainingSet:
    lang: Lang
    utterances: Utterances
    transcripts: Sequence[Transcript]


@dataclass(frozen=True)
class Schedule:
    iterations: int
    gaussians: int  # in all; every pdf has at least one
    threads: int = 1


@dataclass(frozen=True)
class Trained:
    model: AcousticModel
    tree: Tree
    alignment: Ints  # the one behind the last update

    @property
    def pdfs(self) -> Ints:
        return self.model.transitions.pdf[self.alignment]


def train_monophones(data: TrainingSet, schedule: Schedule) -> Trained:
    tree = monophone_tree(data.lang)
    compiler = GraphCompiler(data.lang, tree, Transitions.for_tree(data.lang.topology, tree))
    return _train(data, compiler, _equal_durations(data, compiler), schedule)


def train_triphones(
    data: TrainingSet,
    aligned_by: Transitions,
    alignment: Ints,
    leaves: int,
    schedule: Schedule,
    refine: Refiner | None = None,
) -> Trained:
    contexts, context_of = frame_contexts(aligned_by, alignment, data.utterances.offsets)
    tree = triphone_tree(data.lang, data.utterances, contexts, context_of, leaves)
    compiler = GraphCompiler(data.lang, tree, Transitions.for_tree(data.lang.topology, tree))
    pdfs = np.array([tree.pdf(*context) for context in contexts.tolist()])
    return _train(data, compiler, pdfs[context_of], schedule, refine)


def retrain_on(trained: Trained, frames: Floats, threads: int = 1) -> AcousticModel:
    """The same states, estimated on other features of the same speech: a `final.alimdl`."""
    model = trained.model
    statistics = accumulate(model.mixtures, frames, trained.pdfs, threads)
    mixtures = update_mixtures(model.mixtures, statistics)
    return AcousticModel(model.transitions, mixtures)


def _equal_durations(data: TrainingSet, compiler: GraphCompiler) -> Ints:
    """A pdf for each frame: the transcript's states between two silences, all equally long."""
    silence = data.lang.optional_silence
    states = {}
    for transcript in set(data.transcripts):
        spoken = [phone for word in transcript for phone in data.lang.pronunciations[word][0]]
        hmms = [compiler.pdfs(NO_PHONE, phone, NO_PHONE) for phone in (silence, *spoken, silence)]
        states[transcript] = np.concatenate(hmms)
    return np.concatenate([
        states[transcript][np.arange(length) * len(states[transcript]) // length]
        for transcript, length in zip(data.transcripts, data.utterances.lengths, strict=True)
    ])  # fmt: skip


def _train(
    data: TrainingSet,
    compiler: GraphCompiler,
    pdfs: Ints,
    schedule: Schedule,
    refine: Refiner | None = None,
) -> Trained:
    frames, threads, transitions = data.utterances.frames, schedule.threads, compiler.transitions
    num_pdfs = int(transitions.pdf.max()) + 1
    mixtures = first_mixtures(accumulate_classes(frames, pdfs, num_pdfs, threads))
    model = AcousticModel(transitions, mixtures)
    aligner = Aligner(compiler)
    growing = int(GROWING_SHARE * schedule.iterations)
    previous = -np.inf
    for iteration in progress(range(1, schedule.iterations + 1), "training", schedule.iterations):
        utterances = data.utterances.with_frames(frames)
        alignment = aligner.align(model, utterances, data.transcripts, threads)
        pdfs = transitions.pdf[alignment]
        if refine and iteration in REFINING_ITERATIONS:
            mixtures, frames = refine(model.mixtures, frames, pdfs)
            model = replace(model, mixtures=mixtures)
            previous = -np.inf  # likelihoods of different features do not compare
        statistics = accumulate(model.mixtures, frames, pdfs, threads)
        average = statistics.log_likelihood / len(frames)
        size = len(model.mixtures.weights)
        log.debug("iteration %d: %d Gaussians, log-likelihood %.4f", iteration, size, average)
        if average < previous - NOTABLE_FALL:
            log.warning("the log-likelihood fell from %.3f to %.3f a frame", previous, average)
        previous = average
        mixtures = update_mixtures(model.mixtures, statistics)
        if iteration <= growing:
            target = num_pdfs + (schedule.gaussians - num_pdfs) * iteration // growing
            mixtures = split_mixtures(mixtures, statistics.counts, target)
        model = AcousticModel(update_transitions(model.transitions, alignment), mixtures)

    return Trained(model, compiler.tree, alignment)
