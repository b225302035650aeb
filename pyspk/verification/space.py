"""The space in which recordings are measured, and a recording that is ready to be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats
from pyspk.verification.design import Design
from pyspk.verification.speech import Speech
from pyspk.verification.voiceprint import Voiceprint

SIZE_STEP = 16  # the kernels take bands and cepstra in whole vectors
# A recording is held only against the sounds that come near it. So many move a score by about a
# fortieth of the spread of true speakers' scores.
LEAST_SOUNDS, SOUNDS_PER_FRAME = 48, 1.0


@dataclass(frozen=True)
class Space:
    """A metric in which one speaker's takes differ equally every way, and other people's sounds."""

    metric: Floats  # (2 bands, dim); it keeps log energies and slopes apart
    spectra: Floats  # (1, sounds, bands): a codebook, in the form of a voiceprint's states
    slopes: Floats  # (sounds, bands)

    def fits(self, design: Design) -> bool:
        sizes = design.bands, design.cepstra, design.alignment_cepstra
        return (
            all(0 < size <= design.bands and size % SIZE_STEP == 0 for size in sizes)
            and self.metric.shape == (2 * design.bands, 2 * design.cepstra)
            and self.spectra.shape[1:]
            == self.slopes.shape
            == (len(self.slopes) or -1, design.bands)
        )


class Attempt:
    """A recording, with what all of its trials share."""

    def __init__(self, speech: Speech, design: Design, spaces: Sequence[Space]) -> None:
        self.speech, self._design, self._spaces = speech, design, spaces
        self._near: dict[bool, tuple[Floats, Floats, Floats, Floats]] = {}

    def cues(self, voiceprint: Voiceprint, is_narrow: bool, with_words: bool = True) -> Floats:
        """A row of CUES for the whole phrase, and for each word. None if they do not compare."""
        channel = self._design.channel(is_narrow)
        if is_narrow not in self._near:
            self._near[is_narrow] = self._near_sounds(is_narrow)
        return kernels.trial_cues(
            self.speech.kernel_form, voiceprint.kernel_form, channel.search, channel.rules,
            self._near[is_narrow], with_words,
        )  # fmt: skip

    def _near_sounds(self, is_narrow: bool) -> tuple[Floats, Floats, Floats, Floats]:
        space, rules = self._spaces[is_narrow], self._design.channel(is_narrow).rules
        whole = space.metric, space.spectra, space.slopes, np.zeros_like(space.metric[0])
        votes, sounds, frames = kernels.vote_for_sounds(self.speech.kernel_form, rules, whole)
        near = np.argsort(-votes)[: max(LEAST_SOUNDS, math.ceil(SOUNDS_PER_FRAME * frames))]
        shares = np.full(len(sounds), 1 / len(sounds), np.float32)
        shares[near] -= 1 / len(near)
        return space.metric, space.spectra.take(near, axis=1), space.slopes[near], shares @ sounds
