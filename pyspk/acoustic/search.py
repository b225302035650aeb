"""Alignment and decoding: one search, over different graphs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyspk import kernels
from pyspk.acoustic.grammar import sentence
from pyspk.acoustic.graph import GraphCompiler
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.errors import InputError, listing
from pyspk.kaldi.fst import EPSILON, Fst
from pyspk.kaldi.lang import Transcript
from pyspk.kaldi.model import AcousticModel, Mixtures
from pyspk.kaldi.transitions import Transitions

# Kaldi's scales for alignment and for graphs.
ACOUSTIC_SCALE = 0.1
TRANSITION_SCALE = 1.0
SELF_LOOP_SCALE = 0.1
ALIGNMENT_BEAM = 40.0
DECODING_BEAM = 30.0  # Kaldi's 13 to 16 loses the best path of one word in 200
MAX_ACTIVE = 7000  # states, as in Kaldi
SCORES_PER_BATCH = 200_000  # so that log-likelihoods are still cached when the search reads them


class SearchGraph:
    """An HCLG graph in the form that the Viterbi kernel takes."""

    def __init__(self, fst: Fst, transitions: Transitions, word_penalty: float = 0.0) -> None:
        self._first_arc, self._final_cost, self._start = fst.first_arc, fst.final_cost, fst.start
        self.transition_ids, self.words, self._costs, self._targets = (
            np.ascontiguousarray(fst.arcs[name]) for name in ("ilabel", "olabel", "cost", "target")
        )
        self._costs = self._costs + np.float32(word_penalty) * (self.words != EPSILON)
        if ((self.transition_ids < 0) | (self.transition_ids >= len(transitions.pdf))).any():
            raise InputError("the graph has transition-ids that the model lacks")
        arc_pdfs = transitions.pdf[self.transition_ids]
        self._pdfs = np.unique(arc_pdfs[arc_pdfs >= 0]).astype(np.int64)
        columns = np.where(arc_pdfs >= 0, np.searchsorted(self._pdfs, arc_pdfs), -1)
        self._columns = columns.astype(np.int32)

    def batches(self, utterances: Utterances) -> list[Utterances]:
        """Cuts utterances into runs of a good size for `best_paths`."""
        if len(utterances.frames) * len(self._pdfs) < SCORES_PER_BATCH:
            return [utterances]
        batch_of = utterances.offsets[1:] * len(self._pdfs) // SCORES_PER_BATCH
        cuts = [0, *(np.flatnonzero(np.diff(batch_of)) + 1).tolist(), len(utterances)]
        return [utterances.span(first, end) for first, end in itertools.pairwise(cuts)]

    def best_paths(
        self,
        utterances: Utterances,
        mixtures: Mixtures,
        acoustic_scale: float,
        beam: float,
        max_active: int = 0,
        transition_costs: Floats | None = None,
    ) -> tuple[Ints, Ints, Floats]:
        """All paths' arcs, each path's offset among them, and its cost: infinite if it has none."""
        if utterances.dim != mixtures.dim:
            raise InputError(f"features have {utterances.dim} dimensions, the model {mixtures.dim}")
        costs = self._costs
        if transition_costs is not None:
            costs = costs + transition_costs.take(self.transition_ids)
        loglikes = kernels.score_mixtures(utterances.frames, *mixtures.kernel_form, self._pdfs)
        return kernels.viterbi(
            loglikes, utterances.offsets, self._first_arc, self._targets, self._columns, costs,
            self._final_cost, self._start, float(acoustic_scale), float(beam), max_active,
        )  # fmt: skip


class Aligner:
    """Aligns speech with transcripts, keeping the graph of each transcript that it has seen."""

    def __init__(self, compiler: GraphCompiler, silence_boost: float = 1.0) -> None:
        self._compiler, self._silence_boost = compiler, silence_boost
        self._graphs: dict[Transcript, SearchGraph] = {}

    def align(
        self, model: AcousticModel, utterances: Utterances, transcripts: Sequence[Transcript]
    ) -> Ints:
        """One transition-id for each row of `utterances.frames`."""
        alignment, failed = self.try_align(model, utterances, self.graphs(transcripts))
        require_aligned(failed)
        return alignment

    def try_align(
        self, model: AcousticModel, utterances: Utterances, graphs: Sequence[SearchGraph]
    ) -> tuple[Ints, list[str]]:
        """A transition-id for each frame, and the utterances that have no path: theirs are 0."""
        model = self._boosted(model)
        members: dict[SearchGraph, list[int]] = {}
        for index, graph in enumerate(graphs):
            members.setdefault(graph, []).append(index)
        order = list(itertools.chain.from_iterable(members.values()))
        ordered, end = utterances.select(order), 0
        costs = model.transitions.costs(TRANSITION_SCALE, SELF_LOOP_SCALE).astype(np.float32)
        parts: list[Ints] = []
        failed: list[str] = []
        for graph, indices in members.items():
            first, end = end, end + len(indices)
            for batch in graph.batches(ordered.span(first, end)):
                arcs, _, path_costs = graph.best_paths(
                    batch, model.mixtures, ACOUSTIC_SCALE, ALIGNMENT_BEAM, transition_costs=costs
                )
                parts.append(graph.transition_ids.take(arcs))
                if len(arcs) < len(batch.frames):
                    failed += itertools.compress(batch.keys, np.isinf(path_costs))
        if failed:
            order = [index for index in order if utterances.keys[index] not in failed]
        alignment = np.zeros(len(utterances.frames), np.int32)
        alignment[utterances.rows(order)] = np.concatenate(parts)
        return alignment, failed

    def graphs(self, transcripts: Sequence[Transcript]) -> list[SearchGraph]:
        for transcript in transcripts:
            if transcript not in self._graphs:
                fst = self._compiler.compile(sentence(transcript))
                self._graphs.setdefault(transcript, SearchGraph(fst, self._compiler.transitions))
        return [self._graphs[transcript] for transcript in transcripts]

    def _boosted(self, model: AcousticModel) -> AcousticModel:
        """With the optional silence made likelier, as by Kaldi's gmm-boost-silence."""
        if self._silence_boost == 1:
            return model
        mixtures, transitions = model.mixtures, model.transitions
        silent = transitions.pdf[transitions.phone == self._compiler.lang.optional_silence]
        weights = mixtures.weights * np.where(
            np.isin(mixtures.pdfs, silent), self._silence_boost, 1
        )
        return replace(model, mixtures=replace(mixtures, weights=weights))


def require_aligned(failed: Sequence[str]) -> None:
    if failed:
        raise InputError(
            f"too few frames for the states of their transcripts: {listing(sorted(failed))}; "
            "correct them, or leave them out with utils/subset_data_dir.sh"
        )


class Hypothesis(NamedTuple):
    words: list[int]
    alignment: Ints  # a transition-id for each frame


@dataclass(frozen=True)
class Decoder:
    graph: SearchGraph
    acoustic_scale: float = ACOUSTIC_SCALE
    beam: float = DECODING_BEAM
    max_active: int = MAX_ACTIVE

    def __post_init__(self) -> None:
        if not (0 < self.acoustic_scale < np.inf and self.beam > 0):
            raise InputError("the acoustic scale and the beam must be above 0")

    def decode(self, mixtures: Mixtures, utterances: Utterances) -> dict[str, Hypothesis | None]:
        """Each utterance's best path, or None where it has none, as when it is too short."""
        graph, hypotheses = self.graph, {}
        for batch in graph.batches(utterances):
            arcs, offsets, costs = graph.best_paths(
                batch, mixtures, self.acoustic_scale, self.beam, self.max_active
            )
            for key, path, cost in zip(
                batch.keys, np.split(arcs, offsets[1:-1]), costs, strict=True
            ):
                words, labels = graph.words[path], graph.transition_ids[path]
                best = Hypothesis(words[words != EPSILON].tolist(), labels[labels != EPSILON])
                hypotheses[key] = best if np.isfinite(cost) else None
        return hypotheses
