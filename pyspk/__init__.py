"""Speaker adaptation and passphrase verification from very little speech."""

import importlib
from typing import TYPE_CHECKING

from pyspk.errors import InputError

__version__ = "0.1.0"

_MODULES = {
    "AdaptedSpeaker": "adaptation.recogniser",
    "BadTakes": "verification.enrolment",
    "Plan": "adaptation.estimator",
    "Recogniser": "adaptation.recogniser",
    "Result": "verification.verifier",
    "Verifier": "verification.verifier",
}
__all__ = ["AdaptedSpeaker", "BadTakes", "InputError", "Plan", "Recogniser", "Result", "Verifier"]

if TYPE_CHECKING:
    from pyspk.adaptation.estimator import Plan
    from pyspk.adaptation.recogniser import AdaptedSpeaker, Recogniser
    from pyspk.verification.enrolment import BadTakes
    from pyspk.verification.verifier import Result, Verifier
else:

    def __getattr__(name):
        # On first use, so that the command can set up NumPy's threads before it is imported.
        if name not in _MODULES:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"pyspk.{_MODULES[name]}"), name)
