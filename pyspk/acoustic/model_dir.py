"""Model directories, ours or Kaldi's."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.acoustic import speaker_spread
from pyspk.acoustic.affine import identity
from pyspk.acoustic.graph import GraphCompiler
from pyspk.acoustic.speaker_spread import SpeakerSpread
from pyspk.arrays import Floats
from pyspk.errors import InputError, listing
from pyspk.features.chain import FeatureChain
from pyspk.features.chain_files import RECORD, read_model_chain, write_model_chain
from pyspk.features.provenance import read_description
from pyspk.features.source import FeatureSource
from pyspk.kaldi import data_tools
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import Lang
from pyspk.kaldi.model import AcousticModel, Mixtures, encode_model, read_model
from pyspk.kaldi.table import read_archive, read_by_job
from pyspk.kaldi.text import format_symbols, read_symbols
from pyspk.kaldi.tree import Tree, encode_tree, read_tree
from pyspk.output import Output, digest, is_present

SAMPLED_UTTERANCES = 20
LEAST_FRAMES_PER_DIMENSION = 10  # to judge a variance by
MAX_VARIANCE_RATIO = 16  # ICA or --norm-vars changes it by a hundred, and loud noise by a few


@dataclass(frozen=True)
class ModelDir:
    model: AcousticModel
    tree: Tree
    chain: FeatureChain
    phones: Mapping[str, int]
    # Where `model` was trained on each speaker's own transform: its twin for speakers with none.
    speaker_independent: AcousticModel | None = None
    spread: SpeakerSpread | None = None

    @classmethod
    def read(cls, directory: Path, name: str = "final.mdl") -> Self:
        if not is_present(directory / name):
            raise InputError(f"{directory} is not a model directory: it has no {name}")
        model = read_model(directory / name)
        tree = read_tree(directory / "tree")
        chain = read_model_chain(directory, model.mixtures.dim, _states_digest(tree, model))
        twin_file = directory / "final.alimdl"
        twin = read_model(twin_file) if name == "final.mdl" and is_present(twin_file) else None
        if twin and twin.mixtures.means.shape != model.mixtures.means.shape:
            raise InputError(f"{twin_file} has other Gaussians than final.mdl")
        spread = None
        if is_present(directory / RECORD) and is_present(directory / speaker_spread.FILE_NAME):
            spread = SpeakerSpread.read(directory, model.mixtures.dim)
        elif twin:
            spread = _spread_in_kaldis_training(directory, model.mixtures)
        phones = (
            read_symbols(directory / "phones.txt") if is_present(directory / "phones.txt") else {}
        )
        return cls(model, tree, chain, phones, twin, spread)

    def write(self, output: Output, folder: Path = Path()) -> None:
        output.write(folder / "final.mdl", encode_model(self.model))
        output.write(folder / "tree", encode_tree(self.tree))
        optional = ("phones.txt", "final.alimdl", "final.occs", speaker_spread.FILE_NAME)
        output.supersede(str(folder / name) for name in optional)
        supersede_job_files(output, folder)
        if self.phones:
            output.write(folder / "phones.txt", format_symbols(self.phones))
        if self.spread:
            self.spread.write(output, folder)
        if self.speaker_independent:
            output.write(folder / "final.alimdl", encode_model(self.speaker_independent))
        write_model_chain(output, self.chain, self.states_digest(), folder)

    def open(self, data: DataDir) -> FeatureSource:
        """The features of `data`, which are refused if they do not suit the model."""
        source = self.chain.open(data)
        # Without both records, their scale is all there is to go by.
        if not all("kind" in each for each in (self.chain.source or {}, read_description(data))):
            sample = source.subset(data_tools.spread(source.keys, SAMPLED_UTTERANCES)).read()
            ratio = _variance_ratio(self.chain.finish(sample).frames, self.unadapted.mixtures)
            if not 1 / MAX_VARIANCE_RATIO < ratio < MAX_VARIANCE_RATIO:
                raise InputError(
                    f"{data.path}: the features have {ratio:.2g} times the variance that the model "
                    "expects. Make them by the same steps as its training features, ICA included"
                )
        return source

    @property
    def unadapted(self) -> AcousticModel:
        return self.speaker_independent or self.model

    @property
    def usual_transform(self) -> Floats:
        """What final.mdl expects of a speaker who has no fMLLR, when it has to serve them."""
        if self.speaker_independent and self.spread and not self.chain.trained_on_w_smooth:
            return self.spread.mean
        return identity(self.chain.output_dim)

    def base(self, has_fmllr: bool, has_w_smooth: bool) -> AcousticModel:
        """final.mdl is for speakers with the kind of transform that it was trained with."""
        fits = has_fmllr or (has_w_smooth and self.chain.trained_on_w_smooth)
        return self.model if fits else self.unadapted

    def compiler(self, lang: Lang) -> GraphCompiler:
        self.check_phones(lang)
        return GraphCompiler(lang, self.tree, self.model.transitions)

    def check_phones(self, lang: Lang) -> None:
        """Kaldi's older model directories have no phones.txt to check."""
        differing = {phone for phone, _ in self.phones.items() ^ lang.phones.items()}
        if self.phones and (real := sorted(p for p in differing if not p.startswith("#"))):
            raise InputError(f"the model and the lang directory differ in phones: {listing(real)}")

    def states_digest(self) -> str:
        """Equal for models that can share a graph."""
        return _states_digest(self.tree, self.model)

    def means_digest(self) -> str:
        """Equal for models that can share speaker transforms."""
        return digest(self.model.mixtures.means.astype(np.float32).tobytes())


def supersede_job_files(output: Output, folder: Path = Path()) -> None:
    """Kaldi's scripts would take what its jobs left here, such as ali.2.gz, for part of ours."""
    for pattern in ("ali.[0-9]*.gz", "fsts.[0-9]*.gz", "trans.[0-9]*"):
        output.supersede(
            str(folder / path.name) for path in (output.directory / folder).glob(pattern)
        )


def read_transforms(directory: Path, dim: int) -> dict[str, Floats]:
    """Each speaker's D x (D + 1) matrix, from `trans.JOB`."""
    if not is_present(directory / "trans.1"):
        raise InputError(f"{directory} holds no transforms: it has no trans.1")
    return _as_transforms(read_by_job(directory, "trans.{}"), directory, dim)


def _as_transforms(found: Mapping[str, Floats], directory: Path, dim: int) -> dict[str, Floats]:
    for name, matrix in found.items():
        if matrix.shape not in ((dim, dim), (dim, dim + 1)) or not np.isfinite(matrix).all():
            raise InputError(f"{directory}: the transform of {name} does not fit {dim} dimensions")
    return {name: np.pad(m, ((0, 0), (0, dim + 1 - m.shape[1]))) for name, m in found.items()}


def _states_digest(tree: Tree, model: AcousticModel) -> str:
    return digest([encode_tree(tree), list(model.transitions.first_id)])


def _variance_ratio(frames: Floats, mixtures: Mixtures) -> float:
    """In a typical direction, since LDA spreads the energy, which ICA spares, over every axis."""
    moving = frames[1:][(frames[1:] != frames[:-1]).any(axis=1)]
    if len(moving) < LEAST_FRAMES_PER_DIMENSION * mixtures.dim:
        return 1.0
    expected = mixtures.variances.mean(axis=0) + mixtures.means.var(axis=0)
    covariance = np.atleast_2d(np.cov(moving / np.sqrt(expected), rowvar=False))
    return float(np.median(np.linalg.eigvalsh(covariance)))


def _spread_in_kaldis_training(directory: Path, mixtures: Mixtures) -> SpeakerSpread | None:
    """From whichever of its transforms the directory still has."""
    files = (directory / f"trans.{job}" for job in itertools.count(1))
    found = dict(
        entry for path in itertools.takewhile(is_present, files) for entry in read_archive(path)
    )
    transforms = _as_transforms(found, directory, mixtures.dim).values()
    # Kaldi gives the identity to a speaker with too little speech.
    speakers = [(m, np.inf) for m in transforms if not np.array_equal(m, identity(mixtures.dim))]
    return (
        SpeakerSpread.learn(mixtures, speakers[: speaker_spread.MAX_SPEAKERS]) if speakers else None
    )
