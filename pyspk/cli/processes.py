"""Workers that are forked from this process, and so share no interpreter lock.

Each has a pipe of its own, which ends if it dies. ProcessPoolExecutor's workers share one, and it
waits for ever for the rest of a result whose sender was killed.
"""

import gc
import logging
import multiprocessing
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from pyspk.cli.logs import keep_warnings_off_handlers, warnings_kept
from pyspk.errors import WORKER_KILLED, InputError
from pyspk.output import Inputs
from pyspk.parallel import Item, Result, Workers, bounded_map

log = logging.getLogger(__name__)


class Processes(Workers):
    """Each round forks anew, so the function and the items are inherited and only results travel.

    Held items stay with threads, which can change them in place.
    """

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item], count: int
    ) -> Iterator[Result]:
        idle: SimpleQueue[Connection] = SimpleQueue()
        context = multiprocessing.get_context("fork")
        with ExitStack() as stack:
            gc.freeze()  # or each worker's collector would copy all that it inherits
            stack.callback(gc.unfreeze)
            # It closes after the workers are killed, so that no thread still waits for one.
            pool = stack.enter_context(ThreadPoolExecutor(count))
            for _ in range(count):
                ours, theirs = context.Pipe()
                worker = context.Process(target=_serve, args=(function, items, theirs), daemon=True)
                worker.start()
                stack.callback(worker.join)
                stack.callback(worker.kill)
                theirs.close()
                idle.put(ours)
            answers = bounded_map(pool, partial(_ask, idle), range(len(items)), count)
            for result, inputs, warnings in answers:
                if Inputs.running:
                    Inputs.running.merge(inputs)
                for warning in warnings:
                    log.warning("%s", warning)
                yield result


def _ask(idle: SimpleQueue[Connection], index: int) -> tuple[Any, Inputs, list[str]]:
    worker = idle.get()
    try:
        worker.send(index)
        answer = worker.recv()
    except (EOFError, OSError):
        answer = InputError(WORKER_KILLED)
    finally:
        idle.put(worker)
    if isinstance(answer, Exception):
        raise answer
    return answer


def _serve(function: Callable[[Any], Any], items: Sequence[Any], parent: Connection) -> None:
    keep_warnings_off_handlers()
    end_with_parent()
    with suppress(KeyboardInterrupt):
        while True:
            item = items[parent.recv()]
            try:
                with Inputs() as inputs, warnings_kept() as warnings:
                    parent.send((function(item), inputs, warnings))
            except Exception as error:
                error.add_note(traceback.format_exc())
                parent.send(error)


def end_with_parent() -> None:
    """An orphan would wait for work for ever, and keep the output directory locked."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
