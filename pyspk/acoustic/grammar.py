"""Grammars: acceptors of word ids."""

import math
from collections.abc import Sequence

from pyspk.kaldi.fst import Fst


def sentence(words: Sequence[int]) -> Fst:
    rows = [(state, word, word, 0.0, state + 1) for state, word in enumerate(words)]
    return Fst.build(len(words) + 1, rows, {len(words): 0.0})


def word_list(words: Sequence[int]) -> Fst:
    """Any one of the words, all equally likely."""
    return Fst.build(2, [(0, word, word, math.log(len(words)), 1) for word in words], {1: 0.0})
