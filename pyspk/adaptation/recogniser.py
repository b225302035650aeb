"""The Python interface: recognise one utterance at a time, and adapt as they come."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.acoustic.graph_dir import GraphDir
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import ACOUSTIC_SCALE, DECODING_BEAM, Aligner, Decoder
from pyspk.acoustic.statistics import TransformStatistics
from pyspk.adaptation.adapt_dir import write_speakers
from pyspk.adaptation.adapter import Adapter, Labeller, supervised, unsupervised
from pyspk.adaptation.estimator import Estimator, Plan
from pyspk.adaptation.speaker import Speaker
from pyspk.arrays import Floats, Utterances
from pyspk.errors import InputError
from pyspk.features.cmvn import apply_cmvn, cmvn_statistics
from pyspk.features.front_end import FrontEnd, Speech
from pyspk.kaldi.lang import read_lang
from pyspk.output import Output

Directory = str | os.PathLike[str]


class Recogniser:
    """A model directory with its lang directory and its graph, by default `model_dir/graph`.

    Speech is an audio file or its bytes, a pair (samples, rate), or a (frames, dim) matrix like
    those of the training data's feats.scp. Float samples run from -1 to 1. For audio, a model
    that was trained on compensated features needs `vts_dir`.
    """

    def __init__(
        self,
        model_dir: Directory,
        lang_dir: Directory,
        graph_dir: Directory | None = None,
        *,
        vts_dir: Directory | None = None,
        plan: Plan | None = None,
        acwt: float = ACOUSTIC_SCALE,
        beam: float = DECODING_BEAM,
        word_ins_penalty: float = 0.0,
    ) -> None:
        self._model_dir, self._lang = ModelDir.read(Path(model_dir)), read_lang(Path(lang_dir))
        graph_dir = Path(graph_dir or Path(model_dir, "graph"))
        self._graph_dir = GraphDir.read(graph_dir, self._model_dir, word_ins_penalty)
        self._decoder = Decoder(self._graph_dir.graph, acwt, beam)
        self._compiler = self._model_dir.compiler(self._lang)
        self._front_end = FrontEnd(self._model_dir.chain, Path(vts_dir) if vts_dir else None)
        estimator = Estimator(self._model_dir, self._lang.context_independent, plan or Plan())
        self._adapter = Adapter(estimator)

    def recognise(self, speech: Speech) -> list[str]:
        """The words of an unknown speaker."""
        return self.new_speaker().recognise(speech)

    def new_speaker(self) -> "AdaptedSpeaker":
        return AdaptedSpeaker(self)

    def save(self, adapt_dir: Directory, speakers: Mapping[str, "AdaptedSpeaker"]) -> None:
        """Writes the speakers' transforms, for steps/decode.sh and steps/export_transforms.sh."""
        if not speakers:
            raise InputError("there are no speakers to save")
        for name, speaker in speakers.items():
            if name.split() != [name]:
                raise InputError(f"a speaker's name must be one word, not {name!r}")
            if speaker._recogniser is not self or not speaker.frames:
                raise InputError(f"{name} was not adapted by this recogniser")
        with Output(Path(adapt_dir), "adapt", {}) as output:
            write_speakers(output, {k: s.transforms for k, s in speakers.items()}, self._model_dir)

    def _labeller(self, words: str | Sequence[str] | None) -> Labeller:
        if words is None:
            return unsupervised(self._decoder)
        text = {"the utterance": words.split() if isinstance(words, str) else words}
        return supervised(Aligner(self._compiler), [*self._lang.encode_transcripts(text).values()])


class AdaptedSpeaker:
    """Keeps sums, not utterances, so adding one takes as long after an hour as at the start."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._statistics: TransformStatistics | None = None
        self._cmvn: Floats = np.zeros((2, recogniser._model_dir.chain.dim + 1))
        self.transforms = Speaker()
        self._mixtures = recogniser._model_dir.unadapted.mixtures

    @property
    def frames(self) -> int:
        """How many frames the transforms rest on."""
        return round(self._statistics.frames) if self._statistics else 0

    def add(self, speech: Speech, words: str | Sequence[str] | None = None) -> Self:
        """Adapts to one more utterance. Without `words`, it goes by what it recognises."""
        recogniser = self._recogniser
        features, cmvn = self._features(speech)
        added, _ = recogniser._adapter.gather(
            self.transforms, features, recogniser._labeller(words)
        )
        if not added.frames:
            raise InputError("the utterance has no word to adapt on")
        statistics = self._statistics + added if self._statistics else added
        self.transforms = recogniser._adapter.estimator.estimate(statistics)
        self._mixtures = self.transforms.model(recogniser._model_dir).mixtures
        self._statistics, self._cmvn = statistics, cmvn
        return self

    def recognise(self, speech: Speech) -> list[str]:
        """The words; there are none if the utterance is too short for any."""
        features = self.transforms.transform(self._features(speech)[0])
        (hypothesis,) = self._recogniser._decoder.decode(self._mixtures, features).values()
        names = self._recogniser._graph_dir.words
        return [names[word] for word in hypothesis.words] if hypothesis else []

    def _features(self, speech: Speech) -> tuple[Utterances, Floats]:
        """Normalisation by speaker pools this utterance with those that were added."""
        chain = self._recogniser._model_dir.chain
        statics = Utterances.stack({"the utterance": self._recogniser._front_end.features(speech)})
        (cmvn,) = cmvn_statistics(statics)
        if chain.normalisation.scope == "speaker":
            cmvn += self._cmvn
        if chain.normalisation.norm_means:
            statics = apply_cmvn(statics, cmvn[None], chain.normalisation)
        return chain.finish(statics), cmvn
