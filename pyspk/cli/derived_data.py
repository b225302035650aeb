"""Commands that make a new data directory from the audio or the features of another."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import numpy as np

from pyspk.arrays import Floats
from pyspk.cli import arguments
from pyspk.cli.step import SkippingStep, Step, require_new_directory
from pyspk.errors import InputError
from pyspk.features.audio import Audio, encode_wav, read_audio
from pyspk.features.audio_source import map_audio, recordings_of
from pyspk.features.digital_silence import DigitalSilence
from pyspk.features.endpoints import find_endpoints
from pyspk.features.noise import add_noise, generator_for
from pyspk.features.provenance import read_description
from pyspk.features.source import FeatureSource, read_frame_shift
from pyspk.features.store import derive
from pyspk.kaldi.data_dir import FEATURE_FILES, DataDir
from pyspk.output import Output
from pyspk.parallel import Workers

_RECORDING_FILES = ("wav.scp", "segments", "reco2dur", "reco2file_and_channel")
DEFAULT_FRAME_LENGTH = 25.0  # ms, for features that have no record


class AddNoise(SkippingStep):
    """Mixes white or recorded noise into every utterance, at a given SNR.

    The SNR is against the mean power of the whole utterance, after any resampling. The noise is
    seeded by the utterance id. The new directory holds one 16-bit WAV file for each utterance.

    Example: utils/add_noise.sh --snr 15 --sample-frequency 8000 data/test data/test_noisy
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--snr", type=arguments.real, default=15.0, help="in dB")
        parser.add_argument(
            "--noise", type=Path, help="a recording (default: white Gaussian noise)"
        )
        parser.add_argument(
            "--sample-frequency",
            type=arguments.positive_count,
            help="resample first, so that all the noise lies in the band that features cover",
        )
        arguments.add_directories(parser, "data", out="out-data")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        require_new_directory(output, args.data)
        data = DataDir(args.data)
        recording = read_audio(str(args.noise)) if args.noise else None
        if recording and not 0 < abs(recording.samples).sum() < math.inf:
            raise InputError(f"{args.noise} is silent, or holds samples that are not numbers")
        mix = _Mixer(args.snr, args.sample_frequency, recording)
        contents = data.contents(without=(*FEATURE_FILES, *_RECORDING_FILES))
        paths = contents.tables["wav.scp"] = {}
        mixed = self.skipped.sift(map_audio(mix, recordings_of(data), "mixing", workers))
        for index, (key, wav) in enumerate(mixed):
            # The number keeps ids apart that differ only in case, or after the cut.
            name = Path("wav", f"{index:06d}-{quote(key, safe='')[:100]}.wav")
            output.write(name, wav)
            paths[key] = str(output.directory / name)
        contents.subset(paths).write(output)
        output.supersede(FEATURE_FILES)
        return f"{len(paths)} utterances at {args.snr:g} dB"


@dataclass(frozen=True)
class _Mixer:
    snr: float
    rate: int | None
    recording: Audio | None
    _noise_at: dict[int, Floats] = field(default_factory=dict)

    def __call__(self, key: str, audio: Audio) -> bytes:
        audio.require_finite()
        audio = audio.downsampled(self.rate or audio.rate)
        if self.recording and audio.rate not in self._noise_at:
            self._noise_at[audio.rate] = self.recording.resampled(audio.rate).samples
        generator, noise = generator_for(key, "noise"), self._noise_at.get(audio.rate)
        return encode_wav(Audio(add_noise(audio.samples, self.snr, generator, noise), audio.rate))


class TrimToEndpoints(Step):
    """Cuts the features of each utterance down to its speech, found from log energy.

    Column 0 becomes the log energy relative to the utterance's peak; to keep it so, give --centre
    here or train with --cmvn-opts "--skip-dims=0". The new `segments` file says what was kept.

    Example: steps/trim_to_endpoints.sh data/train data/train_trimmed
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--threshold",
            type=arguments.fraction,
            default=0.3,
            help="speech starts this far from the noise floor to the peak",
        )
        parser.add_argument(
            "--margin", type=arguments.non_negative, default=0.12, help="seconds kept on each side"
        )
        arguments.add_switch(parser, "--centre", "subtract each utterance's mean from the cepstra")
        arguments.add_directories(parser, "data", out="out-data")

    def run(self, args: Namespace, output: Output) -> str:
        require_new_directory(output, args.data)
        data = DataDir(args.data)
        description, shift, originals = (
            read_description(data),
            read_frame_shift(data),
            data.segments(),
        )
        overhang = description.get("frame_length", DEFAULT_FRAME_LENGTH) / 1000 - shift
        segments, silence = {}, DigitalSilence.described(description)

        def trimmed() -> Iterator[tuple[str, Floats]]:
            for key, frames in FeatureSource.open(data).iterate():
                live, margin = silence.between(frames[:, 0]), round(args.margin / shift)
                kept = find_endpoints(frames[:, 0], args.threshold, margin, live)
                times = kept.start * shift, kept.stop * shift + overhang
                segments[key] = originals[key].part(*times, digits=4)
                frames[:, 0] -= frames[:, 0].max()
                frames = frames[kept]
                if args.centre:
                    frames[:, 1:] -= frames[:, 1:].mean(axis=0, dtype=np.float64).astype("f")
                yield key, frames

        applied = {"endpoints": f"threshold {args.threshold:g} and margin {args.margin:g}"}
        centred = {"centred": True} if args.centre else {}
        contents = derive(output, data, trimmed(), {**description, **applied, **centred})
        contents.tables["segments"] = segments
        for outdated in ("vad.scp", "utt2dur"):
            contents.tables.pop(outdated, None)
        contents.write(output)
        return f"kept {sum(map(int, contents.tables['utt2num_frames'].values()))} frames"
