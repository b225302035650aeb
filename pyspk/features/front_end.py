"""The features of one utterance, made as a model's training data had them made."""

from pathlib import Path

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.audio import FULL_SCALE, Audio
from pyspk.features.chain import FeatureChain
from pyspk.features.mfcc import MfccOptions, compute_mfcc
from pyspk.features.provenance import PROCESSING_STEPS
from pyspk.features.recordings import Recording, load
from pyspk.features.vts_dir import VtsDir

Speech = Recording | Floats  # or its features


class FrontEnd:
    def __init__(self, chain: FeatureChain, vts_dir: Path | None) -> None:
        self._source, self._dim = chain.source or {}, chain.dim
        self._vts = VtsDir.read(vts_dir) if vts_dir else None
        if self._vts and not self._vts.applied.items() <= self._source.items():
            raise InputError(f"the model's training features were not compensated by {vts_dir}")

    def features(self, speech: Speech) -> Floats:
        if not isinstance(speech, np.ndarray):
            return self._from_audio(speech)
        matrix = np.asarray(speech, np.float32)
        if matrix.shape[1:] != (self._dim,) or not len(matrix) or not np.isfinite(matrix).all():
            raise InputError(
                f"expected (samples, rate), or finite features of the shape (frames, {self._dim}), "
                f"not {matrix.shape}"
            )
        return matrix

    def _from_audio(self, recording: Recording) -> Floats:
        steps = self._source.keys() & set(PROCESSING_STEPS)
        if self._source.get("kind") != MfccOptions.kind or steps - {"vts", "centred"}:
            raise InputError("this model's features are not plain MFCCs; pass features, not audio")
        if steps and not self._vts:
            raise InputError("this model takes features compensated for noise; give vts_dir")
        audio = load(recording)
        if isinstance(recording, tuple) and np.asarray(recording[0]).dtype.kind == "f":
            audio = Audio(audio.samples * FULL_SCALE, audio.rate)
        cepstra = compute_mfcc(audio, MfccOptions.described(self._source))
        return self._vts.apply(cepstra) if self._vts else cepstra
