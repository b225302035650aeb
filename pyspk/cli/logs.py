"""Messages: a few on the console, and all of them in each step's log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LOGGER = logging.getLogger("pyspk")


class _ConsoleFormatter(logging.Formatter):
    def __init__(self, label: str) -> None:
        super().__init__()
        self._label = label

    def format(self, record: logging.LogRecord) -> str:
        severity = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"{self._label}: {severity}{super().format(record)}"


@contextmanager
def console_log(label: str) -> Iterator[None]:
    """Shows messages on standard error. Handlers that are added inside the block end with it."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.INFO)
    handler.setFormatter(_ConsoleFormatter(label))
    _LOGGER.setLevel(logging.DEBUG)
    logging.raiseExceptions = False  # a full disk is reported once, by the step that it stops
    outer_handlers, _LOGGER.handlers = _LOGGER.handlers, [handler]
    try:
        yield
    finally:
        for ours in _LOGGER.handlers:
            with suppress(OSError):
                ours.close()
        _LOGGER.handlers = outer_handlers


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextmanager
def warnings_kept() -> Iterator[list[str]]:
    keeper = _Keeper()
    _LOGGER.addHandler(keeper)
    try:
        yield keeper.messages
    finally:
        _LOGGER.removeHandler(keeper)


def keep_warnings_off_handlers() -> None:
    """For a forked worker, whose parent shows its warnings in the order of the work."""
    for handler in _LOGGER.handlers:
        handler.addFilter(lambda record: record.levelno < logging.WARNING)


def start_log_file(path: Path, command_line: str, append: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, "a" if append else "w", "utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    _LOGGER.addHandler(handler)
    _LOGGER.debug("%s", command_line)
