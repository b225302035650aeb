"""What the recogniser is to tell apart in a user's transcripts, and how that is pronounced."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from folder_files import Take, joined

from pyspk.acoustic.grammar import MAX_WORDS
from pyspk.kaldi.dictionary import own_phone, read_lexicon
from pyspk.kaldi.text import composed

Lexicon = Mapping[str, Sequence[Sequence[str]]]

MOST_PHONES = 120  # finding a tree's questions takes the cube of their number
MOST_PRONUNCIATIONS = 8  # of one phrase
# Shares of the speech that some other speaker says too.
CLOSED_SET, LEARNABLE = 0.8, 0.5
_PUNCTUATION = '.,!?;:"“”„«»…¿¡،؟。、！？'  # noqa: RUF001


@dataclass(frozen=True)
class Vocabulary:
    lexicon: Lexicon
    is_of_phrases: bool  # each is then one word, joined by underscores
    has_whole_words: bool
    description: str

    def transcript(self, take: Take) -> str:
        return joined(take.phrase) if self.is_of_phrases else take.phrase


def users_lexicon(path: Path) -> Lexicon:
    lexicon: dict[str, list[Sequence[str]]] = {}
    for word, phones in sorted(read_lexicon(path)):
        lexicon.setdefault(composed(word), []).append(phones)
    return lexicon


def spelt_alike(takes: Sequence[Take], lexicon: Lexicon) -> tuple[list[Take], dict[str, str]]:
    """Words that differ only in case or punctuation get the lexicon's spelling, or the commonest.

    An underscore is as good as a space. Also returns what became of each spelling that changed.
    """
    counts = Counter(word for take in takes for word in take.phrase.split())
    ranked = [*lexicon, *sorted(counts, key=lambda word: (-counts[word], len(word), word))]
    usual = {_bare(word): word for word in reversed(ranked)}
    new = {word: word if word in lexicon else usual[_bare(word)] for word in counts}
    phrases = {t.phrase: " ".join(new[word] for word in t.phrase.split()) for t in takes}
    spaced = {joined(phrase): phrase for phrase in sorted(phrases.values(), reverse=True)}
    new |= {phrase: spaced[joined(phrase)] for phrase in phrases.values() if "_" in phrase}
    changed = {old: new[old] for old in sorted(new) if new[old] != old}
    return [replace(t, phrase=spaced[joined(phrases[t.phrase])]) for t in takes], changed


def unknown_words(phrase: str, lexicon: Lexicon) -> list[str]:
    return [word for word in _words(phrase, lexicon) if word not in lexicon]


def choose_vocabulary(
    takes: Sequence[Take], given: Lexicon, may_be_closed: bool
) -> Vocabulary | str:
    """Or why there can be none."""
    phrases = sorted({take.phrase for take in takes} - {""})
    if not phrases:
        return "there are no transcripts"
    is_closed = may_be_closed and len(phrases) <= MAX_WORDS
    is_closed &= _shared(takes, lambda phrase: [phrase]) >= CLOSED_SET
    names = (
        {joined(p): p for p in phrases} if is_closed else {w: w for p in phrases for w in p.split()}
    )
    if len(names) < 2:
        return "everyone says the same, so there is nothing to tell apart"
    if len(names) > MAX_WORDS:
        return f"there are {len(names):,} different words, and the decoder takes {MAX_WORDS:,}"
    words = {word for name in names.values() for word in _words(name, given)}
    shared = _shared(takes, lambda phrase: _words(phrase, given))
    has_whole_words = not given and shared >= CLOSED_SET and len(words) <= MOST_PHONES
    if given:
        by_word, models = given, "your lexicon's phones"
    elif shared < LEARNABLE:
        return "most words are said by one speaker alone, so only a lexicon could model them"
    elif has_whole_words:
        by_word, models = {word: [[own_phone(word)]] for word in words}, "a model for each word"
    else:
        by_word, models = {word: [_letters(word)] for word in words}, "letters for phones"
        if len({letter for word in words for letter in by_word[word][0]}) > MOST_PHONES:
            return f"without a lexicon there may be {MOST_PHONES} different words, or letters"
    lexicon = {name: _in_turn(by_word[w] for w in _words(p, given)) for name, p in names.items()}
    task = "one of {} phrases" if is_closed else "any sequence of the transcripts' {} words"
    return Vocabulary(
        lexicon, is_closed, has_whole_words, f"{task.format(len(names))}, with {models}"
    )


def _bare(word: str) -> str:
    return word.strip(_PUNCTUATION).casefold() or word


def _words(phrase: str, lexicon: Lexicon) -> list[str]:
    """Names of files have underscores for spaces, and so may a lexicon."""
    if joined(phrase) in lexicon:
        return [joined(phrase)]
    return [
        part
        for word in phrase.split()
        for part in ([word] if word in lexicon else re.findall("[^_]+", word) or [word])
    ]


def _letters(word: str) -> list[str]:
    """Decomposed, so that a Korean syllable is two or three."""
    letters = filter(str.isalnum, unicodedata.normalize("NFD", word.casefold()))
    return [own_phone(letter) for letter in letters] or [own_phone(word)]


def _in_turn(choices: Iterable[Sequence[Sequence[str]]]) -> list[list[str]]:
    combinations = itertools.islice(itertools.product(*choices), MOST_PRONUNCIATIONS)
    return [[phone for phones in each for phone in phones] for each in combinations]


def _shared(takes: Sequence[Take], units_of: Callable[[str], Sequence[str]]) -> float:
    """The share of the spoken units that more than one speaker says."""
    spoken = [(unit, take.speaker) for take in takes for unit in units_of(take.phrase)]
    speakers = Counter(unit for unit, _ in set(spoken))
    return sum(speakers[unit] > 1 for unit, _ in spoken) / len(spoken)
