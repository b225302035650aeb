"""Workers that are forked from this process, and so share no interpreter lock."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from pyspk.cli.logs import keep_warnings_off_handlers, warnings_kept
from pyspk.errors import InputError
from pyspk.output import Inputs
from pyspk.parallel import Item, Result, Workers, bounded_map

log = logging.getLogger(__name__)

_work: tuple[Callable[[Any], Any], Sequence[Any]]  # in a worker: what it inherited


class Processes(Workers):
    """Each round forks anew, so the function and the items are inherited and only results travel.

    Held items stay with threads, which can change them in place.
    """

    def results(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        if (count := min(self.count, len(items))) <= 1:
            yield from map(function, items)
            return
        gc.freeze()  # or each worker's collector would copy all that it inherits
        pool = ProcessPoolExecutor(
            count, multiprocessing.get_context("fork"), _begin, (function, items)
        )
        try:
            for result, inputs, warnings in bounded_map(pool, _do, range(len(items)), count):
                if Inputs.running:
                    Inputs.running.merge(inputs)
                for warning in warnings:
                    log.warning("%s", warning)
                yield result
        except BrokenExecutor:
            raise InputError("a worker was killed; if memory ran out, lower --nj") from None
        finally:
            gc.unfreeze()


def _begin(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _work
    _work = function, items
    keep_warnings_off_handlers()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """An orphan would wait for work for ever, and keep the output directory locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(index: int) -> tuple[Any, Inputs, list[str]]:
    function, items = _work
    with Inputs() as inputs, warnings_kept() as warnings:
        return function(items[index]), inputs, warnings
