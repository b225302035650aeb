"""Compiled kernels: arrays in, arrays out, no checks. Their callers validate.

Use them as `kernels.dtw(...)`. Each loads on first use, because importing numba takes longer
than most commands that need none of them.
"""

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspk.kernels.cues import level_and_weigh as level_and_weigh
    from pyspk.kernels.cues import spectral_cues as spectral_cues
    from pyspk.kernels.cues import timing_cues as timing_cues
    from pyspk.kernels.deltas import add_deltas as add_deltas
    from pyspk.kernels.framing import cut_frames as cut_frames
    from pyspk.kernels.gaussians import accumulate_gaussians as accumulate_gaussians
    from pyspk.kernels.gaussians import score_mixtures as score_mixtures
    from pyspk.kernels.gaussians import triangle_products as triangle_products
    from pyspk.kernels.ica import infomax as infomax
    from pyspk.kernels.left_to_right import align_left_to_right as align_left_to_right
    from pyspk.kernels.levels import level_building as level_building
    from pyspk.kernels.lpc import lpc_cepstra as lpc_cepstra
    from pyspk.kernels.matching import find_phrase as find_phrase
    from pyspk.kernels.matching import floored_frames as floored_frames
    from pyspk.kernels.matching import floored_logs as floored_logs
    from pyspk.kernels.matching import floored_states as floored_states
    from pyspk.kernels.matching import project as project
    from pyspk.kernels.occupancy import forward_backward as forward_backward
    from pyspk.kernels.search import viterbi as viterbi
    from pyspk.kernels.spectrum import band_energies as band_energies
    from pyspk.kernels.warping import dtw as dtw
else:

    def __getattr__(name):
        if name not in _KERNELS:
            raise AttributeError(name)
        module = importlib.import_module(f"{__name__}.{_KERNELS[name][0]}")
        globals()[name] = getattr(module, name)
        return globals()[name]


# Each kernel's module, and the arguments that the steps call it with: a NumPy type code, then the
# number of dimensions if it is an array, then * if that is not contiguous.
_KERNELS = {
    "accumulate_gaussians": ("gaussians", "f2 f2 f2 f1 q1 i1 f2 f2"),
    "add_deltas": ("deltas", "f2 q1 f2"),
    "align_left_to_right": ("left_to_right", "f2* q1 q", "f2 q1 q"),
    "band_energies": ("spectrum", "f2 f2 f2 q2"),
    "cut_frames": ("framing", "f1 f1 q q ? d"),
    "dtw": ("warping", "f2 f2"),
    "find_phrase": ("matching", "f2 f2 d d d q"),
    "floored_frames": ("matching", "f2 f1"),
    "floored_logs": ("matching", "f2 f1"),
    "floored_states": ("matching", "f3 f2 f1"),
    "forward_backward": ("occupancy", "f2 f1 f2 f2"),
    "infomax": ("ica", "f2 d2 d q"),
    "level_and_weigh": ("cues", "f2 f2 i1 f1 d"),
    "level_building": ("levels", "f2 q"),
    "lpc_cepstra": ("lpc", "f2 q q"),
    "project": ("matching", "f2 f2"),
    "score_mixtures": ("gaussians", "f2 f2 f2 f1 q1 q1"),
    "spectral_cues": ("cues", "f2 f2 f2 i1 f1 f2 f2"),
    "timing_cues": ("cues", "f2 f2 i1 f1 f1 f1"),
    "triangle_products": ("gaussians", "f2", "d2"),
    "viterbi": ("search", "f2* q1 q1 i1 i1 f1 f1 q d d q", "f2 q1 q1 i1 i1 f1 f1 q d d q"),
}


def compile_all() -> None:
    """Fills the cache, so that other processes need only load from it."""
    from pyspk.kernels.jit import argument_types

    for name, (_, *signatures) in _KERNELS.items():
        for signature in signatures:
            getattr(sys.modules[__name__], name).compile(argument_types(signature))
