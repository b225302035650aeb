"""Alignment and decoding: one search, over different graphs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyspk import kernels, skipping
from pyspk.acoustic.grammar import sentence
from pyspk.acoustic.graph import GraphCompiler
from pyspk.arrays import Floats, Ints, Utterances, offsets_of
from pyspk.errors import InputError, listing
from pyspk.kaldi.fst import ARC, EPSILON, Fst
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
MAX_KEPT_GRAPHS = 2000
MAX_FRAMES = 360_000  # of one utterance, whose whole search stays in memory: an hour


class SearchGraph:
    """HCLG graphs, side by side as one, in the form that the Viterbi kernel takes."""

    def __init__(
        self, fsts: Sequence[Fst], transitions: Transitions, word_penalty: float = 0.0
    ) -> None:
        first_states = offsets_of([fst.num_states for fst in fsts])[:-1]
        self.starts = (first_states + [fst.start for fst in fsts]).astype(np.uint32)
        self._final_cost = np.concatenate([fst.final_cost for fst in fsts])
        arcs = np.frombuffer(b"".join(fst.arcs.tobytes() for fst in fsts), ARC)
        if ((arcs["ilabel"] < 0) | (arcs["ilabel"] >= len(transitions.pdf))).any():
            raise InputError("the graph has transition-ids that the model lacks")
        counts = np.concatenate([fst.first_arc[1:] - fst.first_arc[:-1] for fst in fsts])
        sources = np.repeat(np.arange(len(counts)), counts)
        targets = arcs["target"] + np.repeat(first_states, [len(fst.arcs) for fst in fsts])
        groups = 2 * sources + (arcs["ilabel"] == EPSILON)
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups, minlength=2 * len(counts) + 1)
        self._first_arc = offsets_of(sizes).reshape(-1, 2).astype(np.uint32)
        self.transition_ids, self.words = arcs["ilabel"][order], arcs["olabel"][order]
        columns = sources, targets[order], transitions.pdf[self.transition_ids]
        self._arcs = np.array(columns).astype(np.uint32)
        self._costs = arcs["cost"][order] + np.float32(word_penalty) * (self.words != EPSILON)

    def best_paths(
        self,
        utterances: Utterances,
        starts: Ints,
        mixtures: Mixtures,
        acoustic_scale: float,
        beam: float,
        max_active: int = 0,
        transition_costs: Floats | None = None,
    ) -> tuple[Ints, Ints, Floats]:
        """All paths' arcs, each path's offset among them, and its cost: infinite if it has none."""
        if utterances.dim != mixtures.dim:
            raise InputError(f"features have {utterances.dim} dimensions, the model {mixtures.dim}")
        if len(utterances.frames) > MAX_FRAMES and utterances.lengths.max() > MAX_FRAMES:
            too_long = itertools.compress(utterances.keys, utterances.lengths > MAX_FRAMES)
            raise InputError(
                f"over {MAX_FRAMES:,} frames, the most that one utterance may have: "
                f"{listing(too_long)}; cut the recording up with a `segments` file"
            )
        costs = self._costs
        if transition_costs is not None:
            costs = costs + transition_costs.take(self.transition_ids)
        graph = self._first_arc, self._arcs, costs, self._final_cost
        return kernels.best_paths(
            utterances.frames, utterances.offsets, starts, graph, mixtures.kernel_form,
            float(acoustic_scale), float(beam), max_active,
        )  # fmt: skip


class TranscriptGraphs(NamedTuple):
    graph: SearchGraph
    starts: Ints  # of each utterance


class Aligner:
    """Aligns speech with transcripts, keeping the graphs of those that it has seen lately."""

    def __init__(self, compiler: GraphCompiler, silence_boost: float = 1.0) -> None:
        self._compiler, self._silence_boost = compiler, silence_boost
        self._fsts: dict[Transcript, Fst] = {}

    def align(
        self, model: AcousticModel, utterances: Utterances, transcripts: Sequence[Transcript]
    ) -> Ints:
        """One transition-id for each row of `utterances.frames`."""
        alignment, failed = self.try_align(model, utterances, self.graphs(transcripts))
        require_aligned(failed)
        return alignment

    def try_align(
        self, model: AcousticModel, utterances: Utterances, graphs: TranscriptGraphs
    ) -> tuple[Ints, list[str]]:
        """A transition-id for each frame, and the utterances that have no path: theirs are 0."""
        model, (graph, starts) = self._boosted(model), graphs
        costs = model.transitions.costs(TRANSITION_SCALE, SELF_LOOP_SCALE).astype(np.float32)
        arcs, _, path_costs = graph.best_paths(
            utterances, starts, model.mixtures, ACOUSTIC_SCALE, ALIGNMENT_BEAM, 0, costs
        )
        if len(arcs) == len(utterances.frames):
            return graph.transition_ids.take(arcs), []
        alignment, is_lost = np.zeros(len(utterances.frames), np.int32), np.isinf(path_costs)
        alignment[utterances.rows(np.flatnonzero(~is_lost))] = graph.transition_ids.take(arcs)
        return alignment, list(itertools.compress(utterances.keys, is_lost))

    def graphs(self, transcripts: Sequence[Transcript]) -> TranscriptGraphs:
        if len(self._fsts) > MAX_KEPT_GRAPHS:
            self._fsts = {}
        kept, places = self._fsts, {text: n for n, text in enumerate(dict.fromkeys(transcripts))}
        for text in places:
            if text not in kept:
                kept[text] = self._compiler.compile(sentence(text))
        graph = SearchGraph([kept[text] for text in places], self._compiler.transitions)
        return TranscriptGraphs(graph, graph.starts[[places[text] for text in transcripts]])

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
            f"mend them, or give {skipping.OPTION} true to go on without"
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
        arcs, offsets, costs = graph.best_paths(
            utterances, graph.starts.repeat(len(utterances)), mixtures,
            self.acoustic_scale, self.beam, self.max_active,
        )  # fmt: skip
        words, labels = (
            _without_epsilons(of[arcs], offsets) for of in (graph.words, graph.transition_ids)
        )
        for key, cost, said, alignment in zip(
            utterances.keys, costs.tolist(), words, labels, strict=True
        ):
            hypotheses[key] = Hypothesis(said.tolist(), alignment) if cost < np.inf else None
        return hypotheses


def _without_epsilons(labels: Ints, offsets: Ints) -> list[Ints]:
    """Each path's own."""
    places = np.flatnonzero(labels != EPSILON)
    kept, cuts = labels[places], np.searchsorted(places, offsets).tolist()
    return [kept[first:end] for first, end in itertools.pairwise(cuts)]
