"""Linear-prediction cepstra."""

from dataclasses import dataclass

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats
from pyspk.features.audio import Audio
from pyspk.features.framing import energy_floor, to_be_framed
from pyspk.features.options import FrameOptions


@dataclass(frozen=True)
class LpccOptions(FrameOptions):
    kind = "lpcc"

    window_type: str = "hamming"
    lpc_order: int = 10
    num_ceps: int = 11  # counts the energy column, as Kaldi's MFCC and PLP do

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.lpc_order < self.window_samples, "--lpc-order must fit in a frame")
        self.require(self.num_ceps >= 2, "--num-ceps counts log energy, so it is at least 2")


def compute_lpcc(audio: Audio, options: LpccOptions, utterance: str = "") -> Floats:
    """(frames, num_ceps): log energy, then the cepstra from c1 on."""
    frames, energy = kernels.cut_frames(*to_be_framed(audio, options, utterance))
    cepstra = kernels.lpc_cepstra(frames, options.lpc_order, options.num_ceps - 1)
    return np.column_stack([np.log(np.maximum(energy, energy_floor(options))), cepstra])
