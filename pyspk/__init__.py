"""Speaker adaptation and passphrase verification from very little speech."""

import importlib
from typing import TYPE_CHECKING

from pyspk.errors import InputError

__all__ = ["BadTakes", "InputError", "Result", "Verifier"]

if TYPE_CHECKING:
    from pyspk.verification.enrolment import BadTakes
    from pyspk.verification.verifier import Result, Verifier
else:

    def __getattr__(name):
        # On first use, so that the command can set up NumPy's threads before it is imported.
        if name not in __all__:
            raise AttributeError(name)
        return getattr(importlib.import_module("pyspk.verification.verifier"), name)
