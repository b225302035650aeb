"""Grammars: acceptors of word ids."""

import math
from collections.abc import Mapping, Sequence

from pyspk.errors import InputError
from pyspk.kaldi.arpa import Ngram, Words
from pyspk.kaldi.fst import EPSILON, Fst

START, END = "<s>", "</s>"
MAX_WORDS, MAX_ARCS = 2_000, 100_000


def sentence(words: Sequence[int]) -> Fst:
    rows = [(state, word, word, 0.0, state + 1) for state, word in enumerate(words)]
    return Fst.build(len(words) + 1, rows, {len(words): 0.0})


def word_list(words: Sequence[int]) -> Fst:
    """Any one of the words, all equally likely."""
    return Fst.build(2, [(0, word, word, math.log(len(words)), 1) for word in words], {1: 0.0})


def word_loop(words: Sequence[int]) -> Fst:
    """Any number of the words, in any order. Each word and the end are equally likely."""
    cost = math.log(len(words) + 1)
    return Fst.build(1, [(0, word, word, cost, 0) for word in words], {0: cost})


def language_model(ngrams: Mapping[Words, Ngram], ids: Mapping[str, int], backoff: int) -> Fst:
    """A state for each history. As in Kaldi, backing off takes the label `backoff` in.

    N-grams with a word that `ids` lacks are left out.
    """

    def is_usable(words: Words) -> bool:
        first, end = int(words[0] == START), len(words) - (words[-1] == END)
        return all(word in ids for word in words[first:end])

    usable = {words: ngram for words, ngram in ngrams.items() if is_usable(words)}
    histories = dict.fromkeys([(START,), (), *(words[:-1] for words in usable)])
    state_of = {history: state for state, history in enumerate(histories)}
    order = max(map(len, ngrams), default=0)

    def backoff_cost(history: Words) -> float:
        return usable[history].backoff_cost if history in usable and len(history) < order else 0.0

    def settle(history: Words, cost: float) -> tuple[float, int]:
        """A history that nothing continues could only back off, so it does so at once."""
        while history not in state_of:
            history, cost = history[1:], cost + backoff_cost(history)
        return cost, state_of[history]

    rows = [
        (state, backoff, EPSILON, *settle(history[1:], backoff_cost(history)))
        for history, state in state_of.items()
        if history
    ]
    finals = {}
    for words, (cost, _) in usable.items():
        state, word = state_of[words[:-1]], words[-1]
        if word == END:
            finals[state] = cost
        elif word != START:
            rows.append((state, ids[word], ids[word], *settle(words, cost)))
    if not finals:
        raise InputError(f"the language model has no {END}, so no sentence can end")
    return Fst.build(len(state_of), [row for row in rows if row[3] < math.inf], finals)


def require_small(words: int, arcs: int) -> None:
    if words > MAX_WORDS or arcs > MAX_ARCS:
        raise InputError(
            f"the grammar has {words:,} words and {arcs:,} arcs, and our graphs take {MAX_WORDS:,} "
            f"and {MAX_ARCS:,}. Decode with Kaldi, through steps/export_transforms.sh"
        )
