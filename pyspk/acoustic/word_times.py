"""When each recognised word was spoken, from the phones of the best path."""

from collections.abc import Mapping, Sequence

from pyspk.acoustic.search import Hypothesis
from pyspk.errors import InputError
from pyspk.kaldi.fst import EPSILON
from pyspk.kaldi.lang import Pronunciation
from pyspk.kaldi.transitions import Transitions

Lexicon = Mapping[int, Sequence[Pronunciation]]  # EPSILON is pronounced as the optional silence


def word_frames(
    hypothesis: Hypothesis, transitions: Transitions, lexicon: Lexicon
) -> list[tuple[int, int]]:
    """Each word's first frame, and the one after its last.

    Kaldi's graphs move word labels along their paths, so the labels' places cannot be used.
    """
    starts = transitions.phone_starts(hypothesis.alignment)
    phones = tuple(transitions.phone[hypothesis.alignment[starts]].tolist())
    frames = [*starts.tolist(), len(hypothesis.alignment)]

    def ends(word: int, position: int) -> list[int]:
        spellings = lexicon.get(word, ())
        return [position + len(s) for s in spellings if phones[position : position + len(s)] == s]

    # For each word, the phone positions at which it can end, and where it then began.
    spans: list[dict[int, tuple[int, int]]] = []
    reached = [0]
    for word in hypothesis.words:
        begins = [(after, at) for after in reached for at in (after, *ends(EPSILON, after))]
        spans.append({end: (after, at) for after, at in begins for end in ends(word, at)})
        reached = list(spans[-1])
    complete = [end for end in reached if len(phones) in (end, *ends(EPSILON, end))]
    if not complete:
        raise InputError(
            "the graph is for another model, or its align_lexicon.int does not spell its words"
        )
    end, times = complete[0], []
    for span in reversed(spans):
        after, at = span[end]
        times.append((frames[at], frames[end]))
        end = after
    return times[::-1]
