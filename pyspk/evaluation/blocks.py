"""What a report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspk.evaluation.drawing import Drawing


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the rest hold numbers


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    title: str
    caption: str
    height: float  # in inches
    draw: Drawing


Block = Table | Picture
