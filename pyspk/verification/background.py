"""The background model: what the default verifier knows before anyone enrols."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, offsets_of
from pyspk.errors import InputError, concerning
from pyspk.kaldi.stream import Buffer, open_object
from pyspk.kaldi.table import decode_archive, encode_entry
from pyspk.output import is_present
from pyspk.records import require_version
from pyspk.verification.calibration import Calibration
from pyspk.verification.comparison import CUES, lacks_low_bands
from pyspk.verification.design import METRICS, Channel, Design
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.speech import Speech
from pyspk.verification.voiceprint import Voiceprint

FORMAT_VERSION = 1
FILE_NAME = "background.ark"
SIZE_STEP = 16  # the kernels take bands and cepstra in whole vectors
LARGEST = 1e9  # number in the file; what training gives is a few hundred at most
BANDS = ("wide", "narrow")
SHIPPED = Path(__file__).parent / "shipped"
RIVALS = ("impostor", "wrong_phrase", "partial")  # what a true trial is told apart from
VOICE, PHRASE, PART = range(len(RIVALS))
# Speech under 60% of the usual length may be hurried or may be half of the phrase. Its ratio is
# held below the default threshold, and above what plain mismatches get.
DOUBTFUL_SHORTFALL, INCONCLUSIVE = -math.log(0.6), 1.0
# One take cannot show how alike a speaker's takes are. Without this, strangers on the same close
# microphone pass several times too often.
ONE_TAKE_CAUTION = 2.0
WORD_ALLOWANCE = 2.0  # one word need only be plausible, where the whole must be convincing


@dataclass(frozen=True)
class Space:
    """A metric in which one speaker's takes differ equally every way, and other people's sounds."""

    metric: Floats  # (2 bands, dim); it keeps log energies and slopes apart
    spectra: Floats  # (1, sounds, bands): a codebook, in the form of a voiceprint's states
    slopes: Floats  # (sounds, bands)

    def fits(self, design: Design) -> bool:
        """The kernels check no sizes."""
        sizes, sounds = (design.bands, design.cepstra, design.alignment_cepstra), len(self.slopes)
        return (
            all(0 < size <= design.bands and size % SIZE_STEP == 0 for size in sizes)
            and self.metric.shape == (2 * design.bands, 2 * design.cepstra)
            and self.spectra.shape[1:] == self.slopes.shape == (max(sounds, 1), design.bands)
        )

    def cues(
        self, voiceprint: Voiceprint, speech: Speech, channel: Channel, with_words: bool = True
    ) -> Floats:
        """A row of CUES for the whole phrase, and for each word. None if they do not compare."""
        return kernels.trial_cues(
            speech.kernel_form, voiceprint.kernel_form, channel.search, channel.rules,
            (self.metric, self.spectra, self.slopes), with_words,
        )  # fmt: skip


@dataclass(frozen=True)
class Fusion:
    """Turns cues into a score. The first axis is for one take or several, the second for RIVALS."""

    weights: Floats  # (2, rivals, cues)
    caps: Floats  # the most that each cue may add, so that no freak value buys an acceptance
    biases: Floats  # (2, rivals)

    def ratios(self, cues: Floats, has_several_takes: bool) -> Floats:
        """(..., rivals) log-likelihood ratios from (..., cues)."""
        which = int(has_several_takes)
        terms = np.minimum(cues[..., None, :] * self.weights[which], self.caps[which])
        return terms.sum(axis=-1) + self.biases[which]


def against_all(ratios: Floats) -> Floats:
    """Just under the least of the ratios: a true trial must beat every rival."""
    return -np.logaddexp.reduce(-ratios, axis=-1)


@dataclass(frozen=True)
class Background:
    design: Design
    spaces: Sequence[Space]  # for the wide band, and for the narrow
    fusions: Sequence[Fusion]
    calibration: Calibration

    def all_ratios(self, trials: Iterable[tuple[Voiceprint, Speech]]) -> Floats:
        """For each trial, a log-likelihood ratio against each of RIVALS."""
        measured, kinds = [], []
        for voiceprint, speech in trials:
            is_narrow = lacks_low_bands(voiceprint, speech)
            channel = self.design.channel(is_narrow)
            measured.append(self.spaces[is_narrow].cues(voiceprint, speech, channel))
            kinds.append(2 * is_narrow + (voiceprint.num_takes > 1))
        ratios = np.full((len(measured), len(RIVALS)), -np.inf)
        for kind in set(kinds):
            chosen = [n for n, cues in enumerate(measured) if kinds[n] == kind and len(cues)]
            if chosen:
                ratios[chosen] = self._fused([measured[n] for n in chosen], *divmod(kind, 2))
        return ratios

    def _fused(self, measured: Sequence[Floats], is_narrow: int, has_several_takes: int) -> Floats:
        cues, firsts = np.concatenate(measured), offsets_of(list(map(len, measured)))[:-1]
        of_rows = self.fusions[is_narrow].ratios(cues, bool(has_several_takes))
        ratios = of_rows[firsts]
        # In a long phrase, one wrong word would be lost in the average.
        worst_word = np.minimum.reduceat(of_rows[:, PHRASE], firsts)
        ratios[:, PHRASE] = np.minimum(ratios[:, PHRASE], worst_word + WORD_ALLOWANCE)
        is_doubtful = cues[firsts, CUES.index("shortfall")] > DOUBTFUL_SHORTFALL
        most = min(INCONCLUSIVE, self.calibration.default_raw_threshold)
        np.minimum(ratios[:, PART], most, out=ratios[:, PART], where=is_doubtful)
        ratios[:, VOICE] -= ONE_TAKE_CAUTION * (not has_several_takes)
        return ratios

    def scores(self, trials: Iterable[tuple[Voiceprint, Speech]]) -> Floats:
        """For each, the log-likelihood ratio that it is the voiceprint's speaker and phrase."""
        raw = against_all(self.all_ratios(trials))
        return np.where(
            np.isfinite(raw), self.calibration.scale * raw + self.calibration.offset, REJECTED
        )

    def ratios(self, voiceprint: Voiceprint, speech: Speech) -> Floats:
        return self.all_ratios([(voiceprint, speech)])[0]

    def raw_score(self, voiceprint: Voiceprint, speech: Speech) -> float:
        """Before calibration, which a user may have changed."""
        score = float(against_all(self.ratios(voiceprint, speech)))
        return score if math.isfinite(score) else REJECTED

    def score(self, voiceprint: Voiceprint, speech: Speech) -> float:
        return float(self.scores([(voiceprint, speech)])[0])

    def encode(self) -> bytes:
        """A Kaldi archive of matrices, in which a setting is 1 x 1."""
        settings = dataclasses.asdict(self.design) | {"metric": METRICS.index(self.design.metric)}
        precise = {"version": FORMAT_VERSION} | _named("design", settings)
        precise |= _named("calibration", dataclasses.asdict(self.calibration))
        entries = {name: np.array(value, np.float64, ndmin=2) for name, value in precise.items()}
        for band, space, fusion in zip(BANDS, self.spaces, self.fusions, strict=True):
            for name, array in _named(band, vars(space) | vars(fusion)).items():
                entries[name] = array.reshape(-1, array.shape[-1]).astype(np.float32)
        return b"".join(itertools.starmap(encode_entry, entries.items()))

    @classmethod
    def decode(cls, content: Buffer) -> Self:
        with concerning("not a background model, or a damaged one"):
            entries = decode_archive(content)
        try:
            if not all((abs(entry) < LARGEST).all() for entry in entries.values()):
                raise ValueError("it holds a number that is NaN or infinite, or far too large")
            require_version(int(entries["version"].item()), FORMAT_VERSION)
            return cls._from_entries(entries)
        except (LookupError, ValueError) as error:
            raise InputError(f"not a background model, or a damaged one: {error}") from None

    @classmethod
    def _from_entries(cls, entries: Mapping[str, Floats]) -> Self:
        def part(prefix: str, kind: type[Any]) -> list[Floats]:
            return [entries[f"{prefix}.{field.name}"] for field in dataclasses.fields(kind)]

        settings: list[Any] = [
            METRICS[int(value.item())] if isinstance(usual, str) else type(usual)(value.item())
            for usual, value in zip(
                dataclasses.astuple(Design()), part("design", Design), strict=True
            )
        ]
        (scale,), (offset,), rates, thresholds = (
            row.ravel().tolist() for row in part("calibration", Calibration)
        )
        spaces, fusions, by_rival = [], [], (2, len(RIVALS), len(CUES))
        for band in BANDS:
            metric, spectra, slopes = (each.astype(np.float32) for each in part(band, Space))
            weights, caps, biases = part(band, Fusion)
            biases = biases.reshape(by_rival[:2])
            spaces.append(Space(metric, spectra[None], slopes))
            fusions.append(Fusion(weights.reshape(by_rival), caps.reshape(by_rival), biases))
        calibration, design = Calibration(scale, offset, rates, thresholds), Design(*settings)
        if not all(space.fits(design) for space in spaces):
            raise ValueError("its sizes do not fit together")
        is_falling = bool((np.diff([1, *rates, 0]) < 0).all())
        if not (scale > 1 / LARGEST and is_falling and len(rates) == len(thresholds) > 0):
            raise ValueError("its calibration is not usable")
        if not _is_usable(design):
            raise ValueError("a setting is out of range")
        return cls(design, spaces, fusions, calibration)

    @classmethod
    def read(cls, directory: Path | None = None) -> Self:
        """The one in `directory`, or else the shipped one."""
        path = (directory or SHIPPED) / FILE_NAME
        if not is_present(path):
            raise InputError(f"{path} is missing; steps/train_background.sh makes it")
        with open_object(path) as reader:
            return cls.decode(reader.buffer)


def _is_usable(design: Design) -> bool:
    """These settings decide how much memory a recording takes, and that its floor is above 0."""
    return (
        all(isinstance(value, str) or value >= 0 for value in dataclasses.astuple(design))
        and 4000 <= design.sample_rate <= 192000
        and 1 <= design.frame_length <= 1000
        and design.dynamic_range <= 200
        and design.audible > 0
        and not 0 < design.frames_per_state < 1
    )


def _named(prefix: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in fields.items()}
