"""Running us and a peer in turn on the same work, and the table of their ratios."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from races.workshop import Cost, Workshop

ONE_FILE = 0  # in place of a number of copies


class Disagreement(Exception):
    """The two sides did not get the same result, so their times say nothing."""


def require(agrees: object, finding: str) -> str:
    if not agrees:
        raise Disagreement(finding)
    return finding


@dataclass(frozen=True)
class Race:
    """Two shell scripts, which start with `ours` and `peer` as empty folders to write to."""

    work: str
    ours: str
    peer: str
    check: Callable[[], str]  # says how the results agree
    prepare: str = ""  # runs before ours, and is not timed


@dataclass(frozen=True)
class Event:
    title: str
    peer: str
    target: float
    race: Callable[[int], Race]  # on so many copies of its data
    grows: bool = True  # until the peer takes long enough
    has_one_file: bool = True


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def format_seconds(seconds: float) -> str:
    scale, unit = next(
        pair for pair in ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")) if seconds * pair[0] >= 1
    )
    return f"{seconds * scale:.3g} {unit}"


def format_ratios(ratios: list[float]) -> str:
    digits = 1 if min(ratios) >= 2 else 2
    middle, low, high = (f"{f(ratios):.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low}-{high})"


def run_events(shop: Workshop, events: Iterable[Event], repeats: int, least_seconds: float) -> None:
    print_header(
        *("Work", "Peer", "Peer's time", "Ours", "Ratio (range)", "Target", "MB, peer / ours"),
        *("One file, peer / ours", "Agreement"),
    )
    for event in events:
        copies, race = 1, event.race(1)
        first = shop.time(race.peer, "peer")
        while event.grows and first.seconds < least_seconds:
            copies = math.ceil(1.1 * copies * least_seconds / first.seconds)
            race = event.race(copies)
            first = shop.time(race.peer, "peer")
        peer, ours = _in_turn(shop, race, repeats, first)
        agreement, one_file = race.check(), ""
        if event.has_one_file:
            one_file = " / ".join(map(_typical, _in_turn(shop, event.race(ONE_FILE), repeats)))
        print_row(
            f"{event.title}: {race.work}",
            event.peer,
            _typical(peer),
            _typical(ours),
            format_ratios([a.seconds / b.seconds for a, b in zip(peer, ours, strict=True)]),
            f"{event.target:g}",
            " / ".join(str(max(cost.megabytes for cost in side)) for side in (peer, ours)),
            one_file,
            agreement,
        )


def _in_turn(
    shop: Workshop, race: Race, repeats: int, first: Cost | None = None
) -> tuple[list[Cost], list[Cost]]:
    peer, ours = [], []
    for turn in range(repeats):
        peer.append(first if first and not turn else shop.time(race.peer, "peer"))
        ours.append(shop.time(race.ours, "ours", race.prepare))
    return peer, ours


def _typical(costs: list[Cost]) -> str:
    return format_seconds(statistics.median(cost.seconds for cost in costs))
