"""Front-end settings, under the names and defaults of Kaldi's option files."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pyspk.errors import InputError, concerning, suggestion
from pyspk.kaldi.text import read_options, split_option

WINDOW_TYPES = ("povey", "hamming", "hanning", "rectangular", "sine", "blackman")
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
# They say how audio is read, or even out speakers. So they need not match a model's.
_INPUT_OPTIONS = (
    *("allow_downsample", "allow_upsample", "channel", "dither"),
    *("vtln_warp", "vtln_low", "vtln_high"),
)


@dataclass(frozen=True)
class Options:
    """Settings that an option file can give, as `--field-name=value`."""

    # Options of Kaldi's that can have only one value here.
    fixed: ClassVar[Mapping[str, object]] = {}

    @classmethod
    def read(cls, path: Path | None) -> Self:
        kinds: dict[str, object] = {field.name: field.type for field in dataclasses.fields(cls)}
        kinds |= {name: type(value) for name, value in cls.fixed.items()}
        values = {}
        for number, option in read_options(path) if path else ():
            with concerning(f"{path}:{number}"):
                name, value = _parse_option(option, kinds)
                if name not in cls.fixed:
                    values[name] = value
                elif value != cls.fixed[name]:
                    raise InputError(f"{option} is not supported")
        with concerning(path):
            return cls(**values)

    def format(self) -> str:
        values = dataclasses.asdict(self).items()
        return "".join(f"{_spelling(k)}={str(v).lower()}\n" for k, v in values)

    @staticmethod
    def require(condition: bool, message: str) -> None:
        if not condition:
            raise InputError(message)


@dataclass(frozen=True)
class VadOptions(Options):
    vad_energy_threshold: float = 5.0
    vad_energy_mean_scale: float = 0.5
    vad_frames_context: int = 0
    vad_proportion_threshold: float = 0.6

    def __post_init__(self) -> None:
        self.require(self.vad_frames_context >= 0, "--vad-frames-context cannot be negative")
        self.require(0 < self.vad_proportion_threshold < 1, "--vad-proportion-threshold is 0 to 1")


@dataclass(frozen=True)
class FrameOptions(Options):
    kind: ClassVar[str]

    sample_frequency: int = 16000
    frame_length: float = 25.0  # ms
    frame_shift: float = 10.0  # ms
    dither: float = 1.0
    preemphasis_coefficient: float = 0.97
    remove_dc_offset: bool = True
    window_type: str = "povey"
    blackman_coeff: float = 0.42
    snip_edges: bool = True
    raw_energy: bool = True
    energy_floor: float = 0.0
    allow_downsample: bool = True  # Kaldi's default is false
    allow_upsample: bool = False
    channel: int = -1

    def __post_init__(self) -> None:
        self.require(self.sample_frequency > 0, "--sample-frequency must be positive")
        self.require(self.window_samples >= 2, "--frame-length must span two samples or more")
        self.require(self.shift_samples >= 1, "--frame-shift must span one sample or more")
        self.require(0 <= self.preemphasis_coefficient <= 1, "--preemphasis-coefficient is 0 to 1")
        self.require(self.window_type in WINDOW_TYPES, f"--window-type is one of {WINDOW_TYPES}")

    @property
    def window_samples(self) -> int:
        return int(self.sample_frequency * self.frame_length / 1000)

    @property
    def shift_samples(self) -> int:
        return int(self.sample_frequency * self.frame_shift / 1000)

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> Self:
        """The inverse of `describe`."""
        kinds = {field.name: field.type for field in dataclasses.fields(cls)}
        known = kinds.keys() & description.keys()
        with concerning("the record of the features"):
            return cls(**dict(_parse_option(f"--{n}={description[n]}", kinds) for n in known))

    def describe(self) -> dict[str, Any]:
        """What a model must have been trained on to take these features."""
        values = dataclasses.asdict(self)
        return {"kind": self.kind} | {k: v for k, v in values.items() if k not in _INPUT_OPTIONS}


def parse_options(text: str, **kinds: type) -> dict[str, Any]:
    """The values in a line of options, such as that of `cmvn_opts`."""
    return dict(_parse_option(option, kinds) for option in text.split())


def _parse_option(option: str, kinds: Mapping[str, object]) -> tuple[str, Any]:
    name, text = split_option(option)
    with concerning(spelt := _spelling(name)):
        if name not in kinds:
            raise InputError(f"not a supported option{suggestion(spelt, map(_spelling, kinds))}")
        return name, _parse(text, kinds[name])


def _spelling(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parse(text: str, kind: object) -> object:
    if kind is str:
        return text
    if kind is bool:
        if text.lower() not in _BOOLEANS:
            raise InputError(f"expected true or false, found {text!r}")
        return _BOOLEANS[text.lower()]
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise InputError(f"expected a {'whole ' * (kind is int)}number, found {text!r}")
    return int(number) if kind is int else number
