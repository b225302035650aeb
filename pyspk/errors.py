"""The error for bad input, and helpers that make its message specific."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MAX_NAMES_SHOWN = 10


class InputError(Exception):
    """A fault in the user's files or options. The message says where, and why."""


@contextmanager
def concerning(subject: object) -> Iterator[None]:
    """Prefixes any InputError with the file, line or utterance in hand."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def listing(names: Iterable[object]) -> str:
    everything = [str(name) for name in names]
    shown = ", ".join(everything[:MAX_NAMES_SHOWN])
    hidden = len(everything) - MAX_NAMES_SHOWN
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def suggestion(misspelt: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(misspelt, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
