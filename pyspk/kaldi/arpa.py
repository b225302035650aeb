"""Back-off language models in the ARPA text format."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from pyspk.errors import InputError
from pyspk.kaldi.table import open_archive
from pyspk.kaldi.text import decode_text

MOST_BYTES = 2**26  # far more than the n-grams that a graph may have take

Words = tuple[str, ...]


class Ngram(NamedTuple):
    cost: float  # both are negative natural logarithms
    backoff_cost: float


def read_arpa(path: Path, most_ngrams: int) -> dict[Words, Ngram]:
    content = open_archive(str(path))  # which unpacks .gz
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: over {MOST_BYTES:,} bytes; prune it, or use Kaldi's decoder")
    lines = enumerate(map(str.strip, decode_text(content[:], path).splitlines()), start=1)
    if not any(line == "\\data\\" for _, line in lines):  # what comes before it is a comment
        raise InputError(f"{path}: not an ARPA file: it has no \\data\\ line")
    ngrams: dict[Words, Ngram] = {}
    order = declared = 0
    for number, line in lines:
        if line == "\\end\\":
            if len(ngrams) != declared:
                raise InputError(f"{path}: declares {declared} n-grams, but has {len(ngrams)}")
            return ngrams
        if count := re.fullmatch(r"ngram\s+\d+\s*=\s*(\d+)", line):
            if (declared := declared + int(count[1])) > most_ngrams:
                raise InputError(
                    f"{path}: more than {most_ngrams:,} n-grams; prune it, or use Kaldi's decoder"
                )
        elif section := re.fullmatch(r"\\(\d+)-grams:", line):
            order = int(section[1])
        elif line:
            fields = line.split()
            words, ngram = tuple(fields[1 : order + 1]), _ngram([fields[0], *fields[order + 1 :]])
            if not order or len(words) < order or ngram is None:
                raise InputError(
                    f"{path}:{number}: expected a log probability, {order} words and perhaps a "
                    f"back-off weight: {line}"
                )
            if words in ngrams:
                raise InputError(f"{path}:{number}: {' '.join(words)} appears twice")
            if order > 1 and not (words[:-1] in ngrams and words[-1:] in ngrams):
                raise InputError(f"{path}:{number}: no shorter n-grams lead to {' '.join(words)}")
            ngrams[words] = ngram
    raise InputError(f"{path} is cut short: it has no \\end\\ line")


def _ngram(numbers: list[str]) -> Ngram | None:
    try:
        cost, backoff_cost = (
            -math.log(10) * float(n) for n in [*numbers, "0"][: max(2, len(numbers))]
        )
    except ValueError:
        return None
    return Ngram(cost, backoff_cost) if cost > -1e-3 and backoff_cost > -math.inf else None
