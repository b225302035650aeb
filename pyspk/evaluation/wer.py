"""Word error rates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspk.kaldi.text import composed

Transcripts = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class WordErrors:
    words: int
    insertions: int
    deletions: int
    substitutions: int

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def percent(self) -> float:
        return 100 * self.errors / max(self.words, 1)

    def __str__(self) -> str:
        """The line that Kaldi's compute-wer prints."""
        kinds = f"{self.insertions} ins, {self.deletions} del, {self.substitutions} sub"
        return f"%WER {self.percent:.2f} [ {self.errors} / {self.words}, {kinds} ]"


def word_errors(references: Transcripts, hypotheses: Transcripts) -> WordErrors:
    """Errors over all references. One with no hypothesis counts as deleted."""
    words = errors = insertions = deletions = 0
    for key, reference in references.items():
        hypothesis = hypotheses.get(key, ())
        words += len(reference)
        if reference != hypothesis:
            distance, inserted = _edit_distance(
                [*map(composed, reference)], [*map(composed, hypothesis)]
            )
            errors += distance
            insertions += inserted
            deletions += inserted + len(reference) - len(hypothesis)
    return WordErrors(words, insertions, deletions, errors - insertions - deletions)


def _edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int]:
    """The fewest edits, and how many of them are insertions. Ties break as in Kaldi."""
    row = [(length, 0) for length in range(len(reference) + 1)]
    for heard in hypothesis:
        above, row = row, [(row[0][0] + 1, row[0][1] + 1)]
        for position, word in enumerate(reference):
            inserting = (above[position + 1][0] + 1, above[position + 1][1] + 1)
            deleting = (row[-1][0] + 1, row[-1][1])
            pairing = (above[position][0] + (word != heard), above[position][1])
            row.append(min(inserting, deleting, pairing, key=lambda cell: cell[0]))
    return row[-1]
