"""State tying: decision trees over phonetic context, with questions found from the data.

A row of moments is [count, sums, squares] of some frames, so that pooling frames is adding rows.
"""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk.acoustic.statistics import Statistics, accumulate_classes
from pyspk.arrays import Bools, Floats, Ints, Utterances
from pyspk.kaldi.lang import Lang
from pyspk.kaldi.transitions import Transitions
from pyspk.kaldi.tree import NO_PHONE, PDF_CLASS, Lookup, Node, Question, Tree

LEFT, CENTRE, RIGHT, CLASS = range(4)  # columns of a context; the first three are tree keys too
ASKED = (LEFT, RIGHT, CENTRE)  # the phones of one set can differ, as by their place in a word
MIN_FRAMES_PER_LEAF = 50


def monophone_tree(lang: Lang) -> Tree:
    pdfs = itertools.count()
    roots = [[next(pdfs) for _ in _pdf_classes(lang, phones)] for phones in lang.phone_sets]
    return Tree(1, _by_phone_and_class(lang, roots, phone_key=0))


@dataclass(frozen=True)
class ContextStatistics:
    contexts: Ints  # distinct rows of (left, centre, right, pdf class), in order
    moments: Floats

    @classmethod
    def gather(cls, transitions: Transitions, utterances: Utterances, alignment: Ints) -> Self:
        starts = transitions.phone_starts(alignment)
        centre = transitions.phone[alignment[starts]]
        opens_utterance = np.isin(starts, utterances.offsets)
        left = np.where(opens_utterance, NO_PHONE, np.roll(centre, 1))
        right = np.where(np.roll(opens_utterance, -1), NO_PHONE, np.roll(centre, -1))
        durations = np.diff(starts, append=len(alignment))
        columns = [np.repeat(phones, durations) for phones in (left, centre, right)]
        contexts, context_of = _distinct([*columns, transitions.pdf_class[alignment]])
        found = accumulate_classes(utterances.frames, context_of, len(contexts))
        return cls(contexts, np.column_stack([found.counts, found.sums, found.squares]))

    def __add__(self, other: Self) -> Self:
        contexts, context_of = _distinct(list(np.concatenate([self.contexts, other.contexts]).T))
        moments = np.zeros((len(contexts), self.moments.shape[1]))
        moments[context_of[: len(self.contexts)]] = self.moments
        moments[context_of[len(self.contexts) :]] += other.moments
        return type(self)(contexts, moments)

    def by_pdf(self, tree: Tree, num_pdfs: int) -> Statistics:
        pooled = np.zeros((num_pdfs, self.moments.shape[1]))
        np.add.at(pooled, [tree.pdf(*context) for context in self.contexts.tolist()], self.moments)
        return _as_statistics(pooled)


def _distinct(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The distinct rows, and which of them each row is."""
    sizes = [column.max() + 1 for column in columns]
    codes, index_of = np.unique(np.ravel_multi_index(columns, sizes), return_inverse=True)
    return np.column_stack(np.unravel_index(codes, sizes)), index_of


def _as_statistics(moments: Floats) -> Statistics:
    sums, squares = np.split(moments[:, 1:], 2, axis=1)
    return Statistics(moments[:, 0], sums, squares, log_likelihood=np.nan)


def triphone_tree(lang: Lang, statistics: ContextStatistics, num_leaves: int) -> Tree:
    """Splits whichever leaf gains the most likelihood, until there are `num_leaves`."""
    contexts, moments = statistics.contexts, statistics.moments
    splitter = _Splitter(lang, contexts, moments, _as_statistics(moments).variance_floor())
    roots = []
    queue: list[tuple[float, int, _Branch, int, list[int]]] = []
    order = itertools.count()  # breaks ties

    def offer(branch: _Branch) -> None:
        gain, key, phones = splitter.best_split(branch.members)
        if gain > 0:
            heapq.heappush(queue, (-gain, next(order), branch, key, phones))

    for phones in lang.phone_sets:
        in_set = np.isin(contexts[:, CENTRE], phones)
        classes = _pdf_classes(lang, phones)
        roots.append([_Branch(np.flatnonzero(in_set & (contexts[:, CLASS] == c))) for c in classes])
        if lang.context_independent.isdisjoint(phones):
            for branch in roots[-1]:
                offer(branch)
    for _ in range(num_leaves - sum(map(len, roots))):
        if not queue:
            break
        *_, branch, key, phones = heapq.heappop(queue)
        answers = np.isin(contexts[branch.members, key], phones)
        yes, no = _Branch(branch.members[answers]), _Branch(branch.members[~answers])
        branch.split = (key, frozenset(phones), yes, no)
        offer(yes)
        offer(no)

    pdfs = itertools.count()

    def as_node(branch: _Branch) -> Node:
        if branch.split is None:
            return next(pdfs)
        key, phones, yes, no = branch.split
        return Question(key, phones, as_node(yes), as_node(no))

    nodes = [[as_node(branch) for branch in branches] for branches in roots]
    return Tree(3, _by_phone_and_class(lang, nodes, phone_key=CENTRE))


@dataclass
class _Branch:
    members: Ints  # rows of the contexts
    split: "tuple[int, frozenset[int], _Branch, _Branch] | None" = None


class _Splitter:
    def __init__(self, lang: Lang, contexts: Ints, moments: Floats, floor: Floats) -> None:
        self._contexts, self._moments, self._floor = contexts, moments, floor
        self._questions = self._cluster_phones(lang)

    def best_split(self, members: Ints) -> tuple[float, int, list[int]]:
        """The best gain in log-likelihood, and the key and the phones to ask about for it."""
        moments = self._moments[members]
        whole = moments.sum(axis=0)
        sides = [self._questions[:, self._contexts[members, key]] for key in ASKED]
        yes = np.concatenate(sides) @ moments
        no = whole - yes
        gains = self._fit(yes) + self._fit(no) - self._fit(whole)
        gains[np.minimum(yes[:, 0], no[:, 0]) < MIN_FRAMES_PER_LEAF] = -np.inf
        # Many questions split the seen contexts alike; rounding must not choose among them.
        best = int(np.argmax(gains >= gains.max() - 1e-6))
        side, question = divmod(best, len(self._questions))
        return gains[best], ASKED[side], np.flatnonzero(self._questions[question]).tolist()

    def _fit(self, moments: Floats) -> Floats:
        """The log-likelihood of frames under their own Gaussian, less what splits cannot change."""
        counts = np.maximum(moments[..., :1], 1e-10)
        sums, squares = np.split(moments[..., 1:], 2, axis=-1)
        variances = np.maximum(squares / counts - (sums / counts) ** 2, self._floor)
        return -0.5 * moments[..., 0] * np.log(variances).sum(axis=-1)

    def _cluster_phones(self, lang: Lang) -> Bools:
        """(questions, phones): every cluster met while merging the most alike phones in turn.

        The widest come first, so that an unseen context joins the phones that it resembles.
        """
        clusters = np.zeros((len(lang.phone_sets), max(lang.topology) + 1), bool)
        for row, phones in zip(clusters, lang.phone_sets, strict=True):
            row[list(phones)] = True
        moments = clusters[:, self._contexts[:, CENTRE]] @ self._moments
        questions = list(clusters.copy())
        while len(clusters) > 2:
            fits = self._fit(moments)
            losses = fits[:, None] + fits - self._fit(moments[:, None] + moments)
            losses[np.tril_indices(len(losses))] = np.inf
            kept, merged = np.unravel_index(np.argmin(losses), losses.shape)
            clusters[kept] |= clusters[merged]
            moments[kept] += moments[merged]
            questions.append(clusters[kept].copy())
            clusters, moments = np.delete(clusters, merged, 0), np.delete(moments, merged, 0)
        extra = [np.isin(np.arange(clusters.shape[1]), phones) for phones in lang.extra_questions]
        table = np.array(extra + questions[::-1])
        table[:, NO_PHONE] = table[:, lang.optional_silence]  # an edge sounds like a pause
        return table


def _pdf_classes(lang: Lang, phones: Sequence[int]) -> range:
    return range(max(state.pdf_class for phone in phones for state in lang.topology[phone]) + 1)


def _by_phone_and_class(lang: Lang, roots: Sequence[Sequence[Node]], phone_key: int) -> Node:
    by_phone = {
        phone: Lookup(PDF_CLASS, tuple(nodes))
        for phones, nodes in zip(lang.phone_sets, roots, strict=True)
        for phone in phones
    }
    return Lookup(phone_key, tuple(by_phone.get(phone) for phone in range(max(by_phone) + 1)))
