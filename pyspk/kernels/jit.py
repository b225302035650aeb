"""The compiler settings that all kernels share."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. Infinity keeps its meaning: searches rely on it.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_SOURCE_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: Function) -> Function:
    # numba names a cache file after the function and checks only that function's own file,
    # so it would serve old machine code after a change to a helper.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    return numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)


def argument_types(signature: str) -> tuple[Any, ...]:
    types = []
    for code, shape in ((word[0], word[1:]) for word in signature.split()):
        scalar = numba.from_dtype(np.dtype(code))
        layout = "A" if "*" in shape else "C"
        types.append(numba.types.Array(scalar, int(shape[0]), layout) if shape else scalar)
    return tuple(types)


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    shown = False

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith(__package__)
        if ours and not self.shown:
            self.shown = True
            log.info("compiling kernels; later runs load them from a cache")

    def on_end(self, compilation: Any) -> None:
        """numba requires the method; the end of a compilation needs no notice."""


event.register("numba:compile", _CompilationNotice())
