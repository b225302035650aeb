"""Utterances that a step cannot use. They fail it, all named, unless skipping was asked for."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from pyspk.errors import MAX_NAMES_SHOWN, InputError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

OPTION = "--skip-bad"
FILE_NAME = "skipped"


@dataclass(frozen=True)
class Fault:
    """Stands in place of an utterance's result, so that the others are still tried."""

    reason: str


class Skipped:
    def __init__(self, is_allowed: bool = False) -> None:
        self.is_allowed = is_allowed
        self.reasons: dict[str, str] = {}

    def sift(self, results: Iterable[tuple[str, Result | Fault]]) -> Iterator[tuple[str, Result]]:
        total = 0
        for key, result in results:
            total += 1
            if isinstance(result, Fault):
                self.reasons[key] = result.reason
            else:
                yield key, result
        self.settle(total)

    def settle(self, total: int) -> None:
        """Called once all `total` utterances have been tried."""
        if not self.reasons:
            return
        lines = [f"{key}: {reason}" for key, reason in sorted(self.reasons.items())]
        if hidden := lines[MAX_NAMES_SHOWN:]:
            log.debug("%s", "\n  ".join(["also unusable:", *hidden]))
            lines[MAX_NAMES_SHOWN:] = [f"and {len(hidden)} more, which the log names"]
        share, named = f"{len(self.reasons)} of {total} utterances", "\n  ".join(["", *lines])
        if len(self.reasons) == total:
            raise InputError(f"{share} cannot be used:{named}")
        if not self.is_allowed:
            raise InputError(
                f"{share} cannot be used:{named}\nMend them, or give {OPTION} true to go on without"
            )
        log.warning("skipped %s, and listed them:%s", share, named)
