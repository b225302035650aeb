"""Kaldi's transition model, which numbers every HMM transition of every tied state."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError
from pyspk.kaldi.stream import Reader, encode
from pyspk.kaldi.topology import Topology, encode_topology, read_topology
from pyspk.kaldi.tree import Tree

Triple = tuple[int, int, int]  # phone, HMM state, pdf


class Transitions:
    """Transition-ids count from 1 through the triples. The arrays here are indexed by them."""

    def __init__(
        self, topology: Topology, triples: Iterable[Triple], log_probs: Floats | None = None
    ) -> None:
        self.topology = topology
        self.first_id: dict[Triple, int] = {}
        rows = [(-1, 0, -1, -1, False, False)]
        probabilities = [1.0]
        for index, (phone, state, pdf) in enumerate(triples):
            hmm = topology.get(phone, ())
            if not 0 <= state < len(hmm) - 1:
                raise InputError(f"the topology has no state {state} for phone {phone}")
            if self.first_id.setdefault((phone, state, pdf), len(rows)) != len(rows):
                raise InputError(f"state {state} of phone {phone} has the pdf {pdf} twice")
            if log_probs is not None and len(rows) > len(log_probs):
                break  # a small file could otherwise ask for any number of rows
            for target, probability in hmm[state].transitions:
                leaves_phone = target == len(hmm) - 1
                rows.append(
                    (index, phone, hmm[state].pdf_class, pdf, target == state, leaves_phone)
                )
                probabilities.append(probability)
        columns = np.array(rows, np.int32).T.copy()
        self.triple_index, self.phone, self.pdf_class, self.pdf = columns[:4]
        self.is_self_loop, self.leaves_phone = columns[4:].astype(bool)
        self.log_probs = np.log(probabilities) if log_probs is None else log_probs
        if self.log_probs.shape != (len(rows),):
            raise InputError(f"{len(self.log_probs)} probabilities do not fit the transitions")

    @classmethod
    def for_tree(cls, topology: Topology, tree: Tree) -> Self:
        triples = [
            (phone, index, pdf)
            for phone, hmm in topology.items()
            for index, state in enumerate(hmm[:-1])
            for pdf in tree.possible_pdfs(phone, state.pdf_class)
        ]
        return cls(topology, sorted(triples))

    @classmethod
    def read(cls, reader: Reader) -> Self:
        reader.expect("<TransitionModel>")
        topology = read_topology(reader)
        reader.expect("<Triples>")
        count = reader.integer()
        triples = [(reader.integer(), reader.integer(), reader.integer()) for _ in range(count)]
        reader.expect("</Triples>")
        reader.expect("<LogProbs>")
        log_probs = reader.array().astype(np.float64)
        reader.expect("</LogProbs>")
        reader.expect("</TransitionModel>")
        transitions = cls(topology, triples, log_probs)
        if not (log_probs.max() <= 0 and np.isfinite(transitions.costs(1, 1).astype("f")).all()):
            raise InputError("a transition's probability is NaN, 0 or above 1, or a self-loop's 1")
        return transitions

    @property
    def num_pdfs(self) -> int:
        return int(self.pdf.max()) + 1

    def encode(self) -> bytes:
        numbers = [number for triple in self.first_id for number in triple]
        triples = encode("<Triples>", len(self.first_id), *numbers, "</Triples>")
        log_probs = encode("<LogProbs>", self.log_probs.astype(np.float32), "</LogProbs>")
        body = encode_topology(self.topology) + triples + log_probs
        return encode("<TransitionModel>", body, "</TransitionModel>")

    def costs(self, transition_scale: float, self_loop_scale: float) -> Floats:
        """Negative log probabilities, scaled as Kaldi scales them.

        The choice between staying and leaving takes `self_loop_scale`, and the choice among
        the ways to leave takes `transition_scale`.
        """
        states = self.triple_index + 1
        stay = np.bincount(states, np.exp(self.log_probs) * self.is_self_loop)[states]
        log_leave = np.log1p(-stay)
        leaving = self_loop_scale * log_leave + transition_scale * (self.log_probs - log_leave)
        return -np.where(self.is_self_loop, self_loop_scale * self.log_probs, leaving)

    def phone_starts(self, alignment: Ints) -> Ints:
        """The frames at which phones begin. A state's self-loops follow its forward transition."""
        forward = np.flatnonzero(~self.is_self_loop[alignment])
        leaves = self.leaves_phone[alignment[forward]]
        return forward[np.concatenate([leaves[-1:], leaves[:-1]])]
