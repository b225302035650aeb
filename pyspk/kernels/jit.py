"""The compiler settings that all kernels share, and their cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from pyspk.kernels import announce_compiling

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. Infinity keeps its meaning: searches rely on it.
_SETTINGS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_SOURCE_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, and SciPy, which takes longer than all else
        # in a short command. Machine code needs only the allocator.
        rtsys.initialize(context)
        loaded = self._load_overload(signature, context)
        if loaded is None:
            announce_compiling()
        return loaded


def kernel(function: Function) -> Function:
    """For what Python calls."""
    # numba names a cache file after the function and checks only that function's own file,
    # so it would serve old machine code after a change to a helper.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    compiled = numba.njit(nogil=True, **_SETTINGS)(function)
    compiled._cache = _Cache(function)
    return compiled


def helper(function: Function) -> Function:
    """For what only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_SETTINGS)(function)


def plain(function: Function) -> Function:
    """A helper that makes no arrays, and so need not count references to them."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_SETTINGS)(function)


def inner(function: Function) -> Function:
    """The same for inner loops, into which it is always copied."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_SETTINGS)(function)


def argument_types(signature: str) -> tuple[Any, ...]:
    nested: list[list[Any]] = [[]]
    for word in signature.replace("(", "( ").replace(")", " )").split():
        if word == "(":
            nested.append([])
        elif word == ")":
            members = nested.pop()
            nested[-1].append(numba.types.BaseTuple.from_types(members))
        else:
            scalar = numba.from_dtype(np.dtype(word[0]))
            array = word[1:] and numba.types.Array(scalar, int(word[1]), "C", "r" in word)
            nested[-1].append(array or scalar)
    return tuple(nested[0])
