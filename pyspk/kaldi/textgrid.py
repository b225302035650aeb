"""Praat's TextGrid files, in their long text form."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from pyspk.kaldi.text import composed
from pyspk.output import digest

Interval = tuple[float, float, str]  # start and end in seconds, and a label

LONGEST_NAME = 200  # bytes; disks allow 255, of which suffixes take some
_UNFIT_FOR_NAMES = re.compile(r'^\.|[/\\:*?"<>|~\x00-\x1f]')


def format_textgrid(tier: str, intervals: Iterable[Interval], end: float) -> str:
    """One tier from 0 to `end` or beyond. Praat allows no gaps, so they become empty intervals."""
    filled: list[Interval] = []
    reached = 0.0
    for start, stop, label in intervals:
        filled += [(reached, start, ""), (start, stop, label)]
        reached = stop
    filled = [each for each in [*filled, (reached, end, "")] if each[0] < each[1]]
    span = f"xmin = 0\nxmax = {max(reached, end)}\n"
    return (
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{span}'
        'tiers? <exists>\nsize = 1\nitem []:\nitem [1]:\nclass = "IntervalTier"\n'
        f"name = {_quoted(tier)}\n{span}intervals: size = {len(filled)}\n"
    ) + "".join(
        f"intervals [{number}]:\nxmin = {start}\nxmax = {stop}\ntext = {_quoted(label)}\n"
        for number, (start, stop, label) in enumerate(filled, start=1)
    )


def file_names(keys: Collection[str]) -> dict[str, str]:
    """<id>.TextGrid, with ~ and a hash if the id is unfit for a name, or a disk may confuse two."""
    folded = {key: composed(composed(key).casefold()) for key in keys}
    counts, names = Counter(folded.values()), {}
    for key in keys:
        stem = _UNFIT_FOR_NAMES.sub("_", key).encode()[:LONGEST_NAME].decode(errors="ignore")
        is_plain = stem == key and counts[folded[key]] == 1
        names[key] = f"{stem}.TextGrid" if is_plain else f"{stem}~{digest(key.encode())}.TextGrid"
    return names


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
