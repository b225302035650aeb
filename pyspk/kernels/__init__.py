"""Compiled kernels: arrays in, arrays out, no checks. Their callers validate.

Use them as `kernels.dtw(...)`. Each loads on first use, because importing numba takes longer
than most commands that need none of them.
"""

import importlib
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
    _MODULES = {
        "accumulate_gaussians": "gaussians",
        "add_deltas": "deltas",
        "align_left_to_right": "left_to_right",
        "band_energies": "spectrum",
        "cut_frames": "framing",
        "dtw": "warping",
        "find_phrase": "matching",
        "floored_frames": "matching",
        "floored_logs": "matching",
        "floored_states": "matching",
        "forward_backward": "occupancy",
        "infomax": "ica",
        "level_and_weigh": "cues",
        "level_building": "levels",
        "lpc_cepstra": "lpc",
        "project": "matching",
        "score_mixtures": "gaussians",
        "spectral_cues": "cues",
        "timing_cues": "cues",
        "triangle_products": "gaussians",
        "viterbi": "search",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(name)
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]
