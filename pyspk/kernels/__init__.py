"""Compiled kernels: arrays in, arrays out, no checks. Their callers validate.

Use them as `kernels.dtw(...)`. Each loads on first use, because importing numba takes longer
than most commands that need none of them.
"""

import importlib
import logging
import mmap
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspk.kernels.archives import find_matrices as find_matrices
    from pyspk.kernels.archives import read_matrices as read_matrices
    from pyspk.kernels.archives import write_matrices as write_matrices
    from pyspk.kernels.ascent import apply_operator as apply_operator
    from pyspk.kernels.ascent import ascend as ascend
    from pyspk.kernels.cues import trial_cues as trial_cues
    from pyspk.kernels.deltas import add_deltas as add_deltas
    from pyspk.kernels.deltas import project_spliced as project_spliced
    from pyspk.kernels.floors import floored_frames as floored_frames
    from pyspk.kernels.floors import floored_states as floored_states
    from pyspk.kernels.framing import cut_frames as cut_frames
    from pyspk.kernels.gaussians import score_mixtures as score_mixtures
    from pyspk.kernels.ica import infomax as infomax
    from pyspk.kernels.ica import infomax_moments as infomax_moments
    from pyspk.kernels.left_to_right import align_left_to_right as align_left_to_right
    from pyspk.kernels.levels import level_building as level_building
    from pyspk.kernels.lpc import lpc_cepstra as lpc_cepstra
    from pyspk.kernels.matching import compare as compare
    from pyspk.kernels.matching import find_phrase as find_phrase
    from pyspk.kernels.matrices import project as project
    from pyspk.kernels.moments import cmvn_moments as cmvn_moments
    from pyspk.kernels.moments import gaussian_moments as gaussian_moments
    from pyspk.kernels.moments import transform_moments as transform_moments
    from pyspk.kernels.moments import triangle_products as triangle_products
    from pyspk.kernels.occupancy import forward_backward as forward_backward
    from pyspk.kernels.search import best_paths as best_paths
    from pyspk.kernels.spectrum import mel_features as mel_features
    from pyspk.kernels.warping import dtw as dtw
    from pyspk.kernels.warping import dtw_costs as dtw_costs
else:

    def __getattr__(name):
        if name not in _KERNELS:
            raise AttributeError(name)
        module = importlib.import_module(f"{__name__}.{_KERNELS[name][0]}")
        globals()[name] = getattr(module, name)
        return globals()[name]


_MODEL, _FRAMING = "(f2 f2 f1 I1)", "f1 (f1 q ? d ?) d q"
_TRIAL = "(f2 f1 f1) (f3 f2 f1 f1) (f2 d d d q) (f1 d d d ?)"
# Each kernel's module, and the arguments that the steps call it with: a NumPy type code, then the
# number of dimensions if it is an array, then r if that is read-only. Brackets make a tuple.
_KERNELS = {
    "add_deltas": ("deltas", "f2 q1 f2"),
    "align_left_to_right": ("left_to_right", "f2 q1"),
    "apply_operator": ("ascent", "(d3 d2 d2) d2"),
    "ascend": ("ascent", "d2 d2 d ?2 (d3 d2 d2) (d3 d2 d2)"),
    "best_paths": ("search", f"f2 q1 I1 (I2 I2 f1 f1) {_MODEL} d d q"),
    "cmvn_moments": ("moments", "f2 q1"),
    "compare": ("matching", f"{_TRIAL}"),
    "cut_frames": ("framing", f"{_FRAMING}"),
    "dtw": ("warping", "f2 f2"),
    "dtw_costs": ("warping", "f2 q1"),
    "find_matrices": ("archives", "B1r"),
    "find_phrase": ("matching", "f2 f2 (f2 d d d q)"),
    "floored_frames": ("floors", "f2 f1"),
    "floored_states": ("floors", "f3 f2 f1"),
    "forward_backward": ("occupancy", "f2 f1 f2 f2"),
    "gaussian_moments": ("moments", f"f2 i1 {_MODEL}"),
    "infomax": ("ica", "f2 d2 d q"),
    "infomax_moments": ("ica", "f2 d2"),
    "level_building": ("levels", "f2 q"),
    "lpc_cepstra": ("lpc", "f2 q q"),
    "mel_features": ("spectrum", f"{_FRAMING} (I1 f2 f2 I2) f1 f2"),
    "project": ("matrices", "f2 f2"),
    "project_spliced": ("deltas", "f2 q1 q q f2"),
    "read_matrices": ("archives", "B1r q1 q"),
    "score_mixtures": ("gaussians", f"f2 {_MODEL}"),
    "transform_moments": ("moments", f"f2 f2 i1 {_MODEL} f2"),
    "trial_cues": ("cues", f"{_TRIAL} (f2 f3 f2) ?"),
    "triangle_products": ("moments", "d2"),
    "write_matrices": ("archives", "B1r f2 q1 ?"),
}
_has_announced = mmap.mmap(-1, 1)  # which forked workers share


def announce_compiling() -> None:
    if not _has_announced[0]:
        _has_announced[0] = 1
        logging.getLogger(__name__).info("compiling kernels; later runs load them from a cache")


def compile_all() -> None:
    """Fills the cache, so that other processes need only load from it."""
    from pyspk.kernels.jit import argument_types

    for name, (_, signature) in _KERNELS.items():
        getattr(sys.modules[__name__], name).compile(argument_types(signature))
