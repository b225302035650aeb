"""From a dictionary directory to the files of a lang directory."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyspk.errors import InputError, listing
from pyspk.kaldi.fst import EPSILON, ArcRow, Fst, encode_fst, format_fst
from pyspk.kaldi.text import format_rows, format_symbols, read_lines
from pyspk.kaldi.topology import format_topology, left_to_right
from pyspk.output import is_present

SILENCE_COST = math.log(2)  # silence is as likely as not, before and after every word
RESERVED_WORDS = ("<eps>", "#0", "<s>", "</s>")
DEFAULT_SILENCE = "SIL"
# Kaldi's marks for a phone's place in its word, and their names in word_boundary.txt.
POSITIONS = {"_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}

Entry = tuple[str, tuple[str, ...]]  # a word and its phones


@dataclass(frozen=True)
class Dictionary:
    entries: Sequence[Entry]
    silence_sets: Sequence[Sequence[str]]
    speech_sets: Sequence[Sequence[str]]
    optional_silence: str
    is_position_dependent: bool = False

    def with_positions(self) -> "Dictionary":
        """Each phone becomes one for each place in a word. They share their trees."""

        def marked(phones: Sequence[str]) -> tuple[str, ...]:
            marks = ["_B", *["_I"] * (len(phones) - 2), "_E"] if len(phones) > 1 else ["_S"]
            return tuple(map(str.__add__, phones, marks))

        return Dictionary(
            [(word, marked(phones)) for word, phones in self.entries],
            [[p + mark for p in each for mark in ("", *POSITIONS)] for each in self.silence_sets],
            [[p + mark for p in each for mark in POSITIONS] for each in self.speech_sets],
            self.optional_silence,
            is_position_dependent=True,
        )


def own_phone(word: str) -> str:
    """The prefix keeps it from being taken for silence or for one of Kaldi's symbols."""
    return f"w_{word}"


def read_lexicon(path: Path) -> dict[Entry, int]:
    """Each entry, with the number of its line."""
    line_of: dict[Entry, int] = {}
    for number, line in read_lines(path):
        word, *phones = line.split()
        if not phones:
            raise InputError(f"{path}:{number}: {word} has no phones")
        if word in RESERVED_WORDS or any(p == "<eps>" or p[0] == "#" for p in phones):
            raise InputError(f"{path}:{number}: uses a symbol that Kaldi reserves: {line}")
        line_of.setdefault((word, tuple(phones)), number)
    if not line_of:
        raise InputError(f"{path} is empty")
    return line_of


def read_dictionary(directory: Path) -> Dictionary:
    """Only lexicon.txt is required: Kaldi's three phone lists default to what it implies."""

    def phone_sets(name: str, default: list[list[str]]) -> list[list[str]]:
        path = directory / name
        return [line.split() for _, line in read_lines(path)] if is_present(path) else default

    lexicon = directory / "lexicon.txt"
    line_of = read_lexicon(lexicon)
    silence_sets = phone_sets("silence_phones.txt", [[DEFAULT_SILENCE]])
    silences = _flat(silence_sets)
    used = {phone for _, phones in line_of for phone in phones}
    speech_sets = phone_sets("nonsilence_phones.txt", [[p] for p in sorted(used - set(silences))])
    declared = Counter(silences + _flat(speech_sets))
    if repeated := [phone for phone, count in declared.items() if count > 1]:
        raise InputError(f"{directory}: the phone lists repeat {listing(repeated)}")
    for (_, spelling), number in line_of.items():
        if unknown := [phone for phone in spelling if phone not in declared]:
            raise InputError(f"{lexicon}:{number}: the phone lists lack {listing(unknown)}")
    optional = _flat(phone_sets("optional_silence.txt", [silences[:1]]))
    if len(optional) != 1 or optional[0] not in silences:
        raise InputError(f"{directory}: optional_silence.txt must name one of the silence phones")
    return Dictionary(sorted(line_of), silence_sets, speech_sets, optional[0])


def lang_files(
    dictionary: Dictionary, oov: str | None, silence_states: int, speech_states: int
) -> dict[str, str | bytes]:
    """The contents of a lang directory, by file name."""
    silences, speech = _flat(dictionary.silence_sets), _flat(dictionary.speech_sets)
    silence: Entry = ("<eps>", (dictionary.optional_silence,))
    marked = _disambiguated([silence, *dictionary.entries])
    used_marks = {phones[-1] for _, phones in marked if phones[-1].startswith("#")}
    marks = [f"#{number}" for number in range(len(used_marks) + 1)]
    phones = _numbered(["<eps>", *silences, *speech, *marks])
    words = _numbered(["<eps>", *dict(dictionary.entries), *RESERVED_WORDS[1:]])
    topology = {phones[phone]: left_to_right(speech_states) for phone in speech}
    topology |= {phones[phone]: left_to_right(silence_states) for phone in silences}
    files: dict[str, str | bytes] = {
        "phones.txt": format_symbols(phones),
        "words.txt": format_symbols(words),
        "topo": format_topology(topology),
    }

    def add(name: str, rows: Sequence[Sequence[str]], numbers: Sequence[Sequence[object]]) -> None:
        files[f"{name}.txt"], files[f"{name}.int"] = format_rows(rows), format_rows(numbers)

    phone_lists = {
        "silence": silences,
        "nonsilence": speech,
        "context_indep": silences,
        "optional_silence": [dictionary.optional_silence],
        "disambig": marks,
    }
    for name, members in phone_lists.items():
        add(f"phones/{name}", [[p] for p in members], [[phones[p]] for p in members])
        files[f"phones/{name}.csl"] = ":".join(str(phones[p]) for p in members) + "\n"
    sets = [*dictionary.silence_sets, *dictionary.speech_sets]
    set_numbers = [[phones[phone] for phone in members] for members in sets]
    add("phones/sets", sets, set_numbers)
    add(
        "phones/roots",
        [["shared", "split", *members] for members in sets],
        [["shared", "split", *members] for members in set_numbers],
    )
    positions = POSITIONS if dictionary.is_position_dependent else ()
    questions = [[phone for phone in speech if phone.endswith(mark)] for mark in positions]
    add("phones/extra_questions", questions, [[phones[p] for p in q] for q in questions])
    files["phones/wdisambig.txt"] = "#0\n"
    files["phones/wdisambig_phones.int"] = f"{phones['#0']}\n"
    files["phones/wdisambig_words.int"] = f"{words['#0']}\n"
    if dictionary.is_position_dependent:
        places = {phone: POSITIONS.get(phone[-2:], "nonword") for phone in silences + speech}
        add("phones/word_boundary", [*places.items()], [(phones[p], places[p]) for p in places])
    entries = [silence, *dictionary.entries]
    add(
        "phones/align_lexicon",
        [[word, word, *spelling] for word, spelling in entries],
        [[words[w], words[w], *(phones[p] for p in spelling)] for w, spelling in entries],
    )
    if oov:
        if oov not in dict(dictionary.entries):
            raise InputError(f'the OOV word {oov} is not in the lexicon; pass "" to have none')
        add("oov", [[oov]], [[words[oov]]])

    files |= fst_files("L", _lexicon_fst(entries, phones, words, backoff=False))
    return files | fst_files("L_disambig", _lexicon_fst(marked, phones, words, backoff=True))


def fst_files(name: str, fst: Fst) -> dict[str, str | bytes]:
    return {f"{name}.fst": encode_fst(fst), f"{name}.fst.txt": format_fst(fst)}


def _flat(sets: Sequence[Sequence[str]]) -> list[str]:
    return [phone for members in sets for phone in members]


def _numbered(symbols: Sequence[str]) -> dict[str, int]:
    return {symbol: number for number, symbol in enumerate(symbols)}


def _disambiguated(entries: Sequence[Entry]) -> list[Entry]:
    """Ends homophones and prefixes with #1, #2, ..., so that Kaldi can determinise L o G."""
    counts = Counter(phones for _, phones in entries)
    prefixes = {phones[:length] for phones in counts for length in range(1, len(phones))}
    seen: Counter[tuple[str, ...]] = Counter()
    marked = []
    for word, phones in entries:
        seen[phones] += 1
        is_ambiguous = counts[phones] > 1 or phones in prefixes
        marked.append((word, (*phones, f"#{seen[phones]}") if is_ambiguous else phones))
    return marked


def _lexicon_fst(
    entries: Sequence[Entry], phones: dict[str, int], words: dict[str, int], backoff: bool
) -> Fst:
    """Phones in, words out. The first entry is the optional silence."""
    start, between_words, before_silence = range(3)
    after_word = [(SILENCE_COST, between_words), (SILENCE_COST, before_silence)]
    rows: list[ArcRow] = [(start, EPSILON, EPSILON, cost, to) for cost, to in after_word]
    if backoff:
        rows.append((between_words, phones["#0"], words["#0"], 0.0, between_words))
    num_states = 3
    for index, (word, spelling) in enumerate(entries):
        state, exits = (between_words, after_word) if index else (before_silence, [(0.0, 1)])
        label = words[word]
        for phone in spelling[:-1]:
            rows.append((state, phones[phone], label, 0.0, num_states))
            state, label, num_states = num_states, EPSILON, num_states + 1
        rows += [(state, phones[spelling[-1]], label, cost, to) for cost, to in exits]
    return Fst.build(num_states, rows, {between_words: 0.0})
