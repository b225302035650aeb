"""Alignment and decoding: one search, over different graphs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
from pyspk.parallel import thread_map

# Kaldi's scales for alignment and for graphs.
ACOUSTIC_SCALE = 0.1
TRANSITION_SCALE = 1.0
SELF_LOOP_SCALE = 0.1
ALIGNMENT_BEAM = 40.0
DECODING_BEAM = 30.0  # Kaldi's 13 to 16 loses the best path of one word in 200
SCORES_PER_BATCH = 200_000  # so that log-likelihoods are still cached when the search reads them


class SearchGraph:
    """An HCLG graph in the form that the Viterbi kernel takes."""

    def __init__(self, fst: Fst, transitions: Transitions, word_penalty: float = 0.0) -> None:
        self.fst = fst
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

    def batches(self, indices: Ints, lengths: Ints) -> list[Ints]:
        """Cuts the utterances at `indices` into runs of a good size for `best_paths`."""
        batch_of = np.cumsum(lengths[indices]) * len(self._pdfs) // SCORES_PER_BATCH
        return (
            np.split(indices, np.flatnonzero(np.diff(batch_of)) + 1) if batch_of[-1] else [indices]
        )

    def best_paths(
        self,
        utterances: Utterances,
        mixtures: Mixtures,
        acoustic_scale: float,
        beam: float,
        transition_costs: Floats | None = None,
    ) -> tuple[Ints, Ints, Floats]:
        """All paths' arcs, each path's offset among them, and its cost: infinite if it has none."""
        if utterances.dim != mixtures.dim:
            raise InputError(f"features have {utterances.dim} dimensions, the model {mixtures.dim}")
        costs = self._costs
        if transition_costs is not None:
            costs = costs + transition_costs[self.transition_ids].astype(np.float32)
        loglikes = kernels.score_mixtures(utterances.frames, *mixtures.kernel_form, self._pdfs)
        fst = self.fst
        return kernels.viterbi(
            loglikes, utterances.offsets, fst.first_arc, self._targets, self._columns, costs,
            fst.final_cost, fst.start, float(acoustic_scale), float(beam),
        )  # fmt: skip


class Aligner:
    """Aligns speech with transcripts, keeping the graph of each transcript that it has seen."""

    def __init__(self, compiler: GraphCompiler) -> None:
        self._compiler = compiler
        self._graphs: dict[Transcript, SearchGraph] = {}

    def align(
        self,
        model: AcousticModel,
        utterances: Utterances,
        transcripts: Sequence[Transcript],
        threads: int = 1,
    ) -> Ints:
        """One transition-id for each row of `utterances.frames`."""
        costs = model.transitions.costs(TRANSITION_SCALE, SELF_LOOP_SCALE)
        alignment = np.empty(len(utterances.frames), np.int32)

        def align_batch(batch: tuple[SearchGraph, Ints]) -> list[str]:
            graph, indices = batch
            chosen = utterances.select(indices)
            arcs, _, path_costs = graph.best_paths(
                chosen, model.mixtures, ACOUSTIC_SCALE, ALIGNMENT_BEAM, costs
            )
            if len(arcs) == len(chosen.frames):
                alignment[utterances.rows(indices)] = graph.transition_ids[arcs]
            return list(itertools.compress(chosen.keys, np.isinf(path_costs)))

        failures = thread_map(align_batch, self._batches(transcripts, utterances.lengths), threads)
        if failed := sorted(itertools.chain.from_iterable(failures)):
            raise InputError(
                f"too few frames for the states of their transcripts: {listing(failed)}; "
                "correct them, or leave them out with utils/subset_data_dir.sh"
            )
        return alignment

    def _batches(
        self, transcripts: Sequence[Transcript], lengths: Ints
    ) -> Iterator[tuple[SearchGraph, Ints]]:
        members: dict[Transcript, list[int]] = {}
        for index, transcript in enumerate(transcripts):
            members.setdefault(transcript, []).append(index)
        for transcript, indices in members.items():
            if transcript not in self._graphs:
                fst = self._compiler.compile(sentence(transcript))
                self._graphs[transcript] = SearchGraph(fst, self._compiler.transitions)
            graph = self._graphs[transcript]
            yield from ((graph, batch) for batch in graph.batches(np.array(indices), lengths))


class Hypothesis(NamedTuple):
    words: list[int]
    alignment: Ints  # a transition-id for each frame


@dataclass(frozen=True)
class Decoder:
    graph: SearchGraph
    acoustic_scale: float = ACOUSTIC_SCALE
    beam: float = DECODING_BEAM

    def __post_init__(self) -> None:
        if not (0 < self.acoustic_scale < np.inf and self.beam > 0):
            raise InputError("the acoustic scale and the beam must be above 0")

    def decode(self, mixtures: Mixtures, utterances: Utterances) -> dict[str, Hypothesis | None]:
        """Each utterance's best path, or None where it is too short for any."""
        graph, hypotheses = self.graph, {}
        for indices in graph.batches(np.arange(len(utterances)), utterances.lengths):
            batch = utterances.select(indices)
            arcs, offsets, costs = graph.best_paths(batch, mixtures, self.acoustic_scale, self.beam)
            for key, path, cost in zip(
                batch.keys, np.split(arcs, offsets[1:-1]), costs, strict=True
            ):
                words, labels = graph.words[path], graph.transition_ids[path]
                best = Hypothesis(words[words != EPSILON].tolist(), labels[labels != EPSILON])
                hypotheses[key] = best if np.isfinite(cost) else None
        return hypotheses
