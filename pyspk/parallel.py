"""Sharing work among threads, by an interface that cluster jobs also serve."""

import functools
import itertools
import operator
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pyspk.output import whole_file

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_AHEAD_PER_WORKER = 4


class Workers:
    """Threads over nogil kernels.

    Subclasses send the work to other processes or machines. So functions and items must pickle,
    and an item should say where its data is and not hold it.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str = ""
    ) -> Iterator[Result]:
        """The results in order. With a label, a terminal shows their progress."""
        count = min(self.count, len(items))
        results = self.side_by_side(function, items, count) if count > 1 else map(function, items)
        return iter(progress(results, label, len(items))) if label else results

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item], count: int
    ) -> Iterator[Result]:
        with ThreadPoolExecutor(count) as pool:
            yield from bounded_map(pool, function, items, count)

    def total(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Result:
        """The sum of the results, to the same last bit however the work is shared out."""
        sums = add_pairs(self.partial_sums(function, items))
        return functools.reduce(operator.add, (each.value for each in sums))

    def partial_sums(
        self, function: Callable[[Item], Result], items: Sequence[Item], first: int = 0
    ) -> Iterable["Sum"]:
        """`first` is the position of these items among all."""
        results = enumerate(self.map(function, items), first)
        return add_pairs(Sum(position, 1, result) for position, result in results)

    def run(self, function: Callable[[Item], Result], item: Item) -> Result:
        """For work that cannot be shared out: on a cluster, it is one job."""
        (result,) = self.map(function, [item])
        return result

    def hold(self, items: Iterable[Item], files: Path | None = None) -> "Held[Item]":
        """With `files`, they wait in that folder between rounds, and not in memory."""
        threads = Workers(self.count)
        return HeldInFiles(threads, items, files) if files else Held(threads, list(items))


@dataclass
class Held(Generic[Item]):
    """Items that keep the changes which one round of work makes to them, for the next."""

    workers: Workers
    items: Sequence[Item]

    def total(self, function: Callable[[Item], Result]) -> Result:
        """The sum of the results. Lists are joined in the order of the items."""
        return self.workers.total(function, self.items)


class HeldInFiles(Held[Item]):
    """A round reads one set of files and writes the next, so a job can safely run twice."""

    def __init__(self, workers: Workers, items: Iterable[Item], folder: Path) -> None:
        super().__init__(workers, ())
        self._files: list[Path] = []
        self._rounds = itertools.count(1)
        for item in items:
            self._files.append(folder / f"{len(self._files)}.0")
            save(self._files[-1], item)

    def total(self, function: Callable[[Item], Result]) -> Result:
        suffix = f".{next(self._rounds)}"
        result = self.workers.total(functools.partial(_revise, function, suffix), self._files)
        for path in self._files:
            path.unlink()
        self._files = [path.with_suffix(suffix) for path in self._files]
        return result


def _revise(function: Callable[[Any], Result], suffix: str, path: Path) -> Result:
    item = load(path)
    result = function(item)
    save(path.with_suffix(suffix), item)
    return result


def save(path: Path, value: object) -> None:
    """Only ever in a folder that no one else can open, since loading it runs code."""
    with whole_file(path) as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


class Sum(NamedTuple):
    first: int
    size: int
    value: Any


def add_pairs(consecutive: Iterable[Sum]) -> list[Sum]:
    """Adds up as much as it can of one fixed binary tree. Training would magnify any rounding."""
    stack: list[Sum] = []
    for top in consecutive:
        while stack and stack[-1].size == top.size and stack[-1].first % (2 * top.size) == 0:
            below = stack.pop()
            top = Sum(below.first, 2 * top.size, below.value + top.value)
        stack.append(top)
    return stack


def bounded_map(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Unlike Executor.map, it holds only a few results at a time."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > TASKS_AHEAD_PER_WORKER * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def progress(items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """Draws a bar on a terminal, and nothing in a log."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, leave=False, dynamic_ncols=True)
