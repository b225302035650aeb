"""Model and alignment directories."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.acoustic import speaker_spread
from pyspk.acoustic.affine import identity
from pyspk.acoustic.graph import GraphCompiler
from pyspk.acoustic.speaker_spread import SpeakerSpread
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.errors import InputError, listing
from pyspk.features.chain import FeatureChain
from pyspk.kaldi.lang import Lang
from pyspk.kaldi.model import AcousticModel, encode_model, read_model
from pyspk.kaldi.stream import parse_number
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.kaldi.text import format_symbols, read_symbols, read_text
from pyspk.kaldi.tree import Tree, encode_tree, read_tree
from pyspk.output import Output, digest, is_present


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
    def read(cls, directory: Path) -> Self:
        if not is_present(directory / "final.mdl"):
            raise InputError(f"{directory} is not a model directory: it has no final.mdl")
        model, chain = read_model(directory / "final.mdl"), FeatureChain.read(directory)
        if chain.output_dim != (dim := model.mixtures.dim):
            raise InputError(f"{directory}: features have {chain.output_dim} dimensions, not {dim}")
        twin_file = directory / "final.alimdl"
        twin = read_model(twin_file) if is_present(twin_file) else None
        if twin and twin.mixtures.means.shape != model.mixtures.means.shape:
            raise InputError(f"{twin_file} has other Gaussians than final.mdl")
        has_spread = is_present(directory / speaker_spread.FILE_NAME)
        spread = SpeakerSpread.read(directory, dim) if has_spread else None
        tree, phones = read_tree(directory / "tree"), read_symbols(directory / "phones.txt")
        return cls(model, tree, chain, phones, twin, spread)

    def write(self, output: Output) -> None:
        output.write("final.mdl", encode_model(self.model))
        output.write("tree", encode_tree(self.tree))
        output.write("phones.txt", format_symbols(self.phones))
        output.supersede(["final.alimdl", speaker_spread.FILE_NAME])
        if self.spread:
            self.spread.write(output)
        if self.speaker_independent:
            output.write("final.alimdl", encode_model(self.speaker_independent))
        self.chain.write_for_model(output)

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
        differing = {phone for phone, _ in self.phones.items() ^ lang.phones.items()}
        if real := sorted(phone for phone in differing if not phone.startswith("#")):
            raise InputError(f"the model and the lang directory differ in phones: {listing(real)}")

    def states_digest(self) -> str:
        """Equal for models that can share a graph."""
        return digest([encode_tree(self.tree), list(self.model.transitions.first_id)])

    def means_digest(self) -> str:
        """Equal for models that can share speaker transforms."""
        return digest(self.model.mixtures.means.astype(np.float32).tobytes())


def write_alignments(output: Output, utterances: Utterances, alignment: Ints) -> None:
    parts = np.split(alignment, utterances.offsets[1:-1])
    write_archive(output, "ali.1.gz", zip(utterances.keys, parts, strict=True))
    output.write("num_jobs", "1\n")


def read_alignments(directory: Path, model: AcousticModel, utterances: Utterances) -> Ints:
    """One transition-id for each row of `utterances.frames`."""
    if not is_present(directory / "num_jobs"):
        raise InputError(f"{directory} holds no alignments; steps/align_si.sh makes them")
    jobs = range(1, parse_number(int, read_text(directory / "num_jobs")) + 1)
    found = dict(entry for job in jobs for entry in read_archive(directory / f"ali.{job}.gz"))
    if missing := [key for key in utterances.keys if key not in found]:
        raise InputError(f"{directory} has no alignment of {listing(missing)}")
    for key, length in zip(utterances.keys, utterances.lengths, strict=True):
        if found[key].shape != (length,):
            raise InputError(
                f"{directory}: {key} has {length} frames, but {len(found[key])} aligned"
            )
    alignment = np.concatenate([found[key] for key in utterances.keys])
    transitions = model.transitions
    if alignment.dtype.kind != "i" or not 0 < alignment.min() <= alignment.max() < len(
        transitions.pdf
    ):
        raise InputError(f"{directory}: the alignments do not belong to its final.mdl")
    if not np.isin(utterances.offsets[:-1], transitions.phone_starts(alignment)).all():
        raise InputError(f"{directory}: an alignment begins or ends in the middle of a phone")
    return alignment
