"""The settings of the default verifier. A background model carries its own copy."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from pyspk.arrays import Bools, Floats
from pyspk.features.mfcc import MfccOptions, band_centres

METRICS = ("within_speaker", "diagonal", "euclidean")
TELEPHONE_BAND = (330.0, 3300.0)  # Hz; the centres of the bands that a telephone leaves alone
EDGE_FRAMES = 3  # added to each end of the speech, and so many states may go unmatched
# No likeness makes up for these: trying many phrases in one recording, or a scrap of one.
MAX_LEFTOVER = 0.5
LEAST_RELATIVE_LENGTH = 0.33


@dataclass(frozen=True)
class Design:
    sample_rate: int = 8000
    bands: int = 32
    frame_length: float = 25.0  # ms, every 10 ms

    floor_margin: float = 0.6  # the share of the noise that is left in as a floor
    dynamic_range: float = 45.0  # dB; the floor is never further below the speech
    speech_threshold: float = 0.15  # of the way from the floor to the peak

    frames_per_state: float = 1.0  # 0 takes the number of peaks of the spectral variation
    alignment_cepstra: int = 16
    stay_cost: float = 0.2
    skip_cost: float = 0.35
    outside_cost: float = 6.0

    cepstra: int = 32
    metric: str = METRICS[0]
    slope_weight: float = 2.0  # of the slopes against the cepstra, once both are whitened
    audible: float = 3.0  # the height over the floor from which a frame has full weight
    matches_floors: bool = True

    @functools.cached_property
    def front_end(self) -> MfccOptions:
        return MfccOptions(
            sample_frequency=self.sample_rate,
            frame_length=self.frame_length,
            num_mel_bins=self.bands,
            dither=0.0,
        )

    @functools.cached_property
    def wide(self) -> "Channel":
        return self._channel_of(np.ones(self.bands, bool))

    @functools.cached_property
    def narrow(self) -> "Channel":
        centres = band_centres(self.front_end)
        return self._channel_of((TELEPHONE_BAND[0] < centres) & (centres < TELEPHONE_BAND[1]))

    def channel(self, is_narrow: bool) -> "Channel":
        return self.narrow if is_narrow else self.wide

    def _channel_of(self, used: Bools) -> "Channel":
        count = int(used.sum())
        orders = np.arange(self.bands)
        cosines = np.zeros((self.bands, self.bands))
        cosines[used, :count] = np.cos(
            np.pi / count * np.outer(np.arange(count) + 0.5, orders[:count])
        )
        cosines *= np.sqrt(np.where(orders, 2, 1) / count)

        def with_slopes(statics: Floats) -> Floats:
            return np.ascontiguousarray(np.kron(np.diag([1.0, 3.0]), statics), np.float32)

        lifter = np.where(orders, orders**0.3, 0.5) / np.sqrt(count)
        kept = orders < round(self.cepstra * count / self.bands)
        weights, costs = (used / count).astype(np.float32), (self.stay_cost, self.skip_cost)
        for_alignment = with_slopes((cosines * lifter)[:, : self.alignment_cepstra])
        limits = MAX_LEFTOVER, math.log(LEAST_RELATIVE_LENGTH)
        return Channel(
            band_weights=weights,
            for_alignment=for_alignment,
            for_scoring=with_slopes((cosines * kept)[:, : self.cepstra]),
            search=(for_alignment, *costs, self.outside_cost, EDGE_FRAMES),
            rules=(weights, self.audible, *limits, self.matches_floors),
        )


@dataclass(frozen=True)
class Channel:
    """The bands in use, and matrices from a frame to its cepstra and their slopes."""

    band_weights: Floats
    for_alignment: Floats
    for_scoring: Floats
    search: tuple[Floats, float, float, float, int]  # these two as the kernels take them
    rules: tuple[Floats, float, float, float, bool]
