"""Compiling a grammar into an HCLG graph: transition-ids in, words out.

Words are first spelt out as a graph of phones, with optional silence around each. Every phone
then becomes one HMM for each distinct set of pdfs that its neighbours can give it. As in Kaldi, a
state's forward transition comes before its self-loop. Only junctions have epsilon inputs.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.kaldi.dictionary import SILENCE_COST
from pyspk.kaldi.fst import EPSILON, ArcRow, Fst
from pyspk.kaldi.lang import Lang
from pyspk.kaldi.transitions import Transitions
from pyspk.kaldi.tree import NO_PHONE, Tree

_EDGE = 0  # the node that stands for the start and the end of the utterance
# Where more words may follow, those with the same first phone are reached through a junction, so
# that a loop of N words does not need N x N arcs.
MAX_DIRECT_WORDS = 64

Pdfs = tuple[int, ...]
HmmEntry = tuple[int, int]  # a transition-id, and the graph state that it leads to


class _Link(NamedTuple):
    node: int
    word: int = EPSILON
    cost: float = 0.0


class _Hmm(NamedTuple):
    """One phone's part of a graph, with its states counted from 0."""

    size: int
    arcs: list[tuple[int, int, int]]  # a state, a transition-id, and the next state
    entries: list[HmmEntry]
    exits: list[int]


class _PhoneGraph:
    """Each node is one occurrence of a phone, with links to those that may follow."""

    def __init__(self, lang: Lang, grammar: Fst) -> None:
        self.phones = [NO_PHONE]
        self.links: list[list[_Link]] = [[]]
        self.junctions: set[int] = set()  # nodes that only stand before others of their phone
        self._lang, self._grammar = lang, grammar
        self._arcs: dict[int, tuple[list[_Link], list[tuple[float, int]]]] = {}
        self._word_starts: dict[tuple[int, int], list[int]] = {}
        # One list for each grammar state, shared by every word that ends there.
        self._continuations = {grammar.start: self.links[_EDGE]}
        self._pending = [grammar.start]
        while self._pending:
            state = self._pending.pop()
            words = self._links_to_words(state)
            choices = [_Link(self._add_node(lang.optional_silence, words)), *words]
            self._continuations[state] += [c._replace(cost=c.cost + SILENCE_COST) for c in choices]

    def _add_node(self, phone: int, links: list[_Link]) -> int:
        self.phones.append(phone)
        self.links.append(links)
        return len(self.phones) - 1

    def _links_to_words(self, origin: int) -> list[_Link]:
        """Follows the grammar's epsilon arcs, such as back-offs, to the next word or the end."""
        links = []
        reached, pending = {origin: 0.0}, [origin]
        while pending:
            state = pending.pop()
            so_far = reached[state]
            if math.isfinite(final_cost := float(self._grammar.final_cost[state])):
                links.append(_Link(_EDGE, cost=so_far + final_cost))
            words, epsilons = self._arcs_of(state)
            links += [link._replace(cost=link.cost + so_far) for link in words]
            for cost, target in epsilons:
                if so_far + cost < reached.get(target, math.inf):
                    reached[target] = so_far + cost
                    pending.append(target)
        return links

    def _arcs_of(self, state: int) -> tuple[list[_Link], list[tuple[float, int]]]:
        """The links to a grammar state's own words, and the cost and target of its other arcs."""
        if state not in self._arcs:
            arcs = self._grammar.arcs_from(state).tolist()
            words = [
                _Link(node, word, cost)
                for _, word, cost, target in arcs
                if word != EPSILON
                for node in self._spell(word, target)
            ]
            epsilons = [(cost, target) for _, word, cost, target in arcs if word == EPSILON]
            is_wide = len(arcs) > MAX_DIRECT_WORDS
            self._arcs[state] = self._through_junctions(words) if is_wide else words, epsilons
        return self._arcs[state]

    def _through_junctions(self, words: list[_Link]) -> list[_Link]:
        by_phone: dict[int, list[_Link]] = {}
        for link in words:
            by_phone.setdefault(self.phones[link.node], []).append(link)
        links = []
        for phone, members in by_phone.items():
            least = min(link.cost for link in members)
            node = self._add_node(phone, [m._replace(cost=m.cost - least) for m in members])
            self.junctions.add(node)
            links.append(_Link(node, cost=least))
        return links

    def _spell(self, word: int, target: int) -> list[int]:
        """The first node of each pronunciation of `word`, which ends in grammar state `target`."""
        if word not in self._lang.pronunciations:
            raise InputError(f"the grammar has the word id {word}, which has no pronunciation")
        if target not in self._continuations:
            self._continuations[target] = []
            self._pending.append(target)
        if (word, target) not in self._word_starts:
            starts = self._word_starts[word, target] = []
            for pronunciation in self._lang.pronunciations[word]:
                links = self._continuations[target]
                for phone in reversed(pronunciation):
                    links = [_Link(self._add_node(phone, links))]
                starts.append(links[0].node)
        return self._word_starts[word, target]


class GraphCompiler:
    def __init__(self, lang: Lang, tree: Tree, transitions: Transitions) -> None:
        if lang.topology.keys() != transitions.topology.keys():
            raise InputError("the lang directory and the model have different phones")
        self.lang, self.tree, self.transitions = lang, tree, transitions
        self._pdfs: dict[tuple[int, int, int], Pdfs] = {}
        self._hmms: dict[tuple[int, Pdfs], _Hmm] = {}

    def compile(self, grammar: Fst, transition_costs: Floats | None = None) -> Fst:
        """Without `transition_costs`, the graph stays valid while the model is trained."""
        graph = _Expansion(self, _PhoneGraph(self.lang, grammar)).run()
        if transition_costs is None:
            return graph
        arcs = graph.arcs.copy()
        arcs["cost"] += transition_costs[arcs["ilabel"]]
        return replace(graph, arcs=arcs)

    def pdfs(self, left: int, phone: int, right: int) -> Pdfs:
        """The pdf of each state of a phone in its context."""
        if (left, phone, right) not in self._pdfs:
            states = self.transitions.topology[phone][:-1]
            pdfs = tuple(self.tree.pdf(left, phone, right, state.pdf_class) for state in states)
            if not all((phone, *pair) in self.transitions.first_id for pair in enumerate(pdfs)):
                raise InputError("the tree does not belong to the model")
            self._pdfs[left, phone, right] = pdfs
        return self._pdfs[left, phone, right]

    def hmm(self, phone: int, pdfs: Pdfs) -> _Hmm:
        if (phone, pdfs) not in self._hmms:
            self._hmms[phone, pdfs] = _lay_out(self.transitions, phone, pdfs)
        return self._hmms[phone, pdfs]


def _lay_out(transitions: Transitions, phone: int, pdfs: Pdfs) -> _Hmm:
    leaving: list[list[HmmEntry]] = [[] for _ in pdfs]
    arcs, arrivals = [], list[int]()
    for index, pdf in enumerate(pdfs):
        outgoing = transitions.topology[phone][index].transitions
        first_id = transitions.first_id[phone, index, pdf]
        labels = {target: first_id + n for n, (target, _) in enumerate(outgoing)}
        self_loop = labels.pop(index, None)
        for target, label in labels.items():
            leaving[index].append((label, state := len(arrivals)))
            arrivals.append(target)
            if self_loop:
                arcs.append((state, self_loop, state))
    for state, target in enumerate(arrivals):
        if target < len(pdfs):
            arcs += [(state, label, to) for label, to in leaving[target]]
    exits = [state for state, target in enumerate(arrivals) if target == len(pdfs)]
    return _Hmm(len(arrivals), arcs, leaving[0], exits)


class _Expansion:
    """Turns one phone graph into HMMs. A graph state means "has just taken this transition"."""

    def __init__(self, compiler: GraphCompiler, phone_graph: _PhoneGraph) -> None:
        self._compiler, self._phones, self._links = compiler, phone_graph.phones, phone_graph.links
        self._junctions = phone_graph.junctions
        self._rows: list[ArcRow] = []
        self._num_states = 1
        self._hmms: dict[tuple[int, Pdfs, tuple[_Link, ...]], list[HmmEntry]] = {}
        self._entries: dict[tuple[int, int], list[HmmEntry]] = {}
        self._exits = [(0, NO_PHONE, tuple(self._links[_EDGE]))]  # still to be connected

    def run(self) -> Fst:
        finals: dict[int, float] = {}
        while self._exits:
            state, phone, links = self._exits.pop()
            for node, word, cost in links:
                if node == _EDGE:
                    finals[state] = min(cost, finals.get(state, math.inf))
                else:
                    entries = self._enter(node, left=phone)
                    self._rows += [(state, label, word, cost, to) for label, to in entries]
        return Fst.build(self._num_states, self._rows, finals)

    def _enter(self, node: int, left: int) -> list[HmmEntry]:
        if (node, left) not in self._entries and node in self._junctions:
            self._entries[node, left] = [(EPSILON, self._num_states)]
            self._exits.append((self._num_states, left, tuple(self._links[node])))
            self._num_states += 1
        if (node, left) not in self._entries:
            phone = self._phones[node]
            by_pdfs: dict[Pdfs, list[_Link]] = {}
            for link in self._links[node]:
                pdfs = self._compiler.pdfs(left, phone, self._phones[link.node])
                by_pdfs.setdefault(pdfs, []).append(link)
            entries = self._entries[node, left] = []
            for pdfs, links in by_pdfs.items():
                key = (node, pdfs, tuple(links))
                if key not in self._hmms:
                    self._hmms[key] = self._add_hmm(phone, pdfs, tuple(links))
                entries += self._hmms[key]
        return self._entries[node, left]

    def _add_hmm(self, phone: int, pdfs: Pdfs, links: tuple[_Link, ...]) -> list[HmmEntry]:
        (size, arcs, entries, exits), first = self._compiler.hmm(phone, pdfs), self._num_states
        self._num_states += size
        self._rows += [
            (first + state, label, EPSILON, 0.0, first + to) for state, label, to in arcs
        ]
        self._exits += [(first + state, phone, links) for state in exits]
        return [(label, first + state) for label, state in entries]
