"""The error for bad input, and helpers that make its message specific."""

import difflib
from collections.abc import Iterable

MAX_NAMES_SHOWN = 10
WORKER_KILLED = "a worker was killed; if memory ran out, lower --nj"


class InputError(Exception):
    """A fault in the user's files or options. The message says where, and why."""


class concerning:
    """Prefixes any InputError with the file, line or utterance in hand.

    It is a class because it wraps every utterance, and a generator is four times slower.
    """

    def __init__(self, subject: object) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            raise InputError(f"{self._subject}: {error}") from None


def listing(names: Iterable[object]) -> str:
    everything = [str(name) for name in names]
    shown = ", ".join(everything[:MAX_NAMES_SHOWN])
    hidden = len(everything) - MAX_NAMES_SHOWN
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def suggestion(misspelt: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(misspelt, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
