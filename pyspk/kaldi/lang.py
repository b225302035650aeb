"""Reading a lang directory: the phones, words, pronunciations and HMM topology."""

import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyspk import skipping
from pyspk.errors import InputError, listing
from pyspk.kaldi.stream import open_object
from pyspk.kaldi.text import composed, read_integers, read_lines, read_symbols
from pyspk.kaldi.topology import Topology, read_topology
from pyspk.output import is_present

log = logging.getLogger(__name__)

MAX_UNKNOWN_SHARE = 0.5  # more means the wrong lexicon, or the wrong letter case

Pronunciation = tuple[int, ...]
Transcript = tuple[int, ...]


@dataclass(frozen=True)
class Lang:
    phones: Mapping[str, int]
    words: Mapping[str, int]
    pronunciations: Mapping[int, Sequence[Pronunciation]]  # by word id
    topology: Topology
    phone_sets: Sequence[Sequence[int]]  # the phones of a set share their trees
    extra_questions: Sequence[Sequence[int]]  # sets of phones that trees may also ask about
    context_independent: frozenset[int]
    optional_silence: int
    oov: int | None  # the word that stands for those without a pronunciation

    @property
    def pronounced_words(self) -> dict[str, int]:
        return {word: n for word, n in self.words.items() if n in self.pronunciations}

    def word_id(self, word: str) -> int | None:
        """Of a word that has a pronunciation, in whichever code points it was typed."""
        return self._ids.get(word) or self._ids.get(composed(word))

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        known = self.pronounced_words
        return {composed(word): number for word, number in known.items()} | known

    def encode_transcripts(self, transcripts: Mapping[str, Sequence[str]]) -> dict[str, Transcript]:
        example_of = {word: key for key, words in transcripts.items() for word in words}
        ids = {word: self.word_id(word) for word in example_of}
        if unknown := [f"{word} (in {example_of[word]})" for word in ids if ids[word] is None]:
            tokens = [ids[word] for words in transcripts.values() for word in words]
            count = tokens.count(None)
            message = f"{count} of {len(tokens)} words are not in the lexicon: {listing(unknown)}"
            if self.oov is None or count > MAX_UNKNOWN_SHARE * len(tokens):
                advice = (
                    f"add them, or give {skipping.OPTION} true to go on without those utterances"
                )
                raise InputError(message if self.oov else f"{message}; {advice}")
            log.warning("%s; the OOV word stands for them", message)
        fallback = self.oov or 0
        return {
            key: tuple(ids[word] or fallback for word in words)
            for key, words in transcripts.items()
        }


def read_lang(directory: Path) -> Lang:
    phones = read_symbols(directory / "phones.txt")
    words = read_symbols(directory / "words.txt")
    with open_object(directory / "topo") as reader:
        topology = read_topology(reader)

    pronunciations: dict[int, list[Pronunciation]] = {}
    lexicon = directory / "phones" / "align_lexicon.txt"
    for number, line in read_lines(lexicon):
        word, *rest = line.split()
        spelling = tuple(phones.get(phone, -1) for phone in rest[1:])
        if word not in words or not spelling or not all(phone in topology for phone in spelling):
            raise InputError(f"{lexicon}:{number}: does not match words.txt, phones.txt and topo")
        if words[word]:
            pronunciations.setdefault(words[word], []).append(spelling)

    def numbers_in(name: str) -> list[int]:
        return [number for row in read_integers(directory / name) for number in row]

    silence = numbers_in("phones/optional_silence.int")
    if len(silence) != 1 or silence[0] not in topology:
        raise InputError(f"{directory}/phones/optional_silence.int must name one phone")
    oov = numbers_in("oov.int") if is_present(directory / "oov.int") else []
    questions = directory / "phones" / "extra_questions.int"
    return Lang(
        phones=phones,
        words=words,
        pronunciations=pronunciations,
        topology=topology,
        phone_sets=read_integers(directory / "phones" / "sets.int"),
        extra_questions=read_integers(questions) if is_present(questions) else [],
        context_independent=frozenset(numbers_in("phones/context_indep.int")),
        optional_silence=silence[0],
        oov=oov[0] if oov else None,
    )
