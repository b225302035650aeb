"""How near the main kernels come to what one core can do, and whether they use vectors.

`python -m races.limits DATA MODEL-DIR LANG MODELS` prints the table. It must compile them anew,
because numba keeps no assembly of what it has cached.
"""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from pyspk import kernels
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Aligner
from pyspk.arrays import Utterances, offsets_of
from pyspk.features.audio import read_audio
from pyspk.features.mfcc import MfccOptions, compute_mfcc
from pyspk.kaldi.batches import encode_batch
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import read_lang
from pyspk.kernels.simd import WIDE, splat_wide, total
from pyspk.verification.enrolled_voiceprints import EnrolledVoiceprints
from pyspk.verification.speech import analyse
from races.kernels import seconds_of
from races.recognition import kaldi_model
from races.timing import print_header, print_row
from races.verification import our_models
from races.workshop import Workshop

# x86's arithmetic on floats: "p" is for a whole vector, and "s" for one number.
_ARITHMETIC = re.compile(r"\bv?(?:fn?m(?:add|sub)\d+|add|sub|mul|div|min|max|sqrt)([ps])[sd]\b")


class Load(NamedTuple):
    kernel: str
    run: Callable[[], Any]
    operations: float = 0  # the least that the method needs; a multiply-add is one
    moved: float = 0  # bytes written, for a kernel that is bound by memory


def limits(shop: Workshop) -> None:
    lang, model = f"{shop.recipe('asc')}/lang", kaldi_model(shop, "asc")
    given = f"{shop.data('asc', 'train')} {model} {lang} {our_models(shop)}"
    shop.time(f"NUMBA_CACHE_DIR=ours python -m races.limits {given} >ours/table", "ours")
    print(Path("ours/table").read_text(), end="")


def _multiply_adds(count: int, x: np.float32) -> float:
    first, second, third = splat_wide(x), splat_wide(x + 1), splat_wide(x + 2)
    for _ in range(count):
        first, second, third = first * x + x, second * x + x, third * x + x
    return total(first + second + third)


def _recogniser_loads(data: DataDir, model_dir: ModelDir, lang_dir: Path) -> dict[str, Load]:
    statics, lang = model_dir.open(data).shards()[0].read(), read_lang(lang_dir)
    features, model = model_dir.chain.finish(statics), model_dir.model
    frames, form, mixtures = features.frames, model.mixtures.kernel_form, model.mixtures
    (count, dim), sizes = frames.shape, np.diff(mixtures.starts)
    aligner, text = Aligner(model_dir.compiler(lang)), lang.encode_transcripts(data.transcripts())
    align = partial(
        aligner.try_align, model, features, aligner.graphs([text[k] for k in features.keys])
    )
    pdfs = model.transitions.pdf[align()[0]]
    met, entries = sizes[pdfs].sum(), (dim + 1) * (dim + 2) / 2
    visited = sum(len(own) * sizes[np.unique(own)].sum() for _, own in features.split(pdfs))
    precisions, matrix = (1 / mixtures.variances).astype("f"), np.ones((13 * statics.dim, 40), "f")
    return {
        "Scoring Gaussians": Load(
            "score_mixtures", partial(kernels.score_mixtures, frames[:512], form),
            512 * 2 * mixtures.means.size,
        ),
        "Alignment, counting only its Gaussians": Load("best_paths", align, 2 * dim * visited),
        "Statistics of Gaussians": Load(
            "gaussian_moments", partial(kernels.gaussian_moments, frames, pdfs, form), 4 * dim * met
        ),
        "Statistics of transforms": Load(
            "transform_moments",
            partial(kernels.transform_moments, frames, frames, pdfs, form, precisions),
            (2 * dim + entries) * met + entries * (count + dim * sizes[np.unique(pdfs)].sum()),
        ),
        "Splicing and projection": Load(
            "project_spliced",
            partial(kernels.project_spliced, statics.frames, statics.offsets, 6, 13, matrix),
            count * 13 * statics.dim * 40,
        ),
        "Infomax, 39 dimensions": Load(
            "infomax_moments", partial(kernels.infomax_moments, frames, np.eye(dim) / 10),
            count * (2 * dim * dim + 12 * dim),
        ),
    }  # fmt: skip


def _other_loads(
    data: DataDir, statics: Utterances, enrolled: EnrolledVoiceprints
) -> dict[str, Load]:
    audio, design = (
        read_audio(next(iter(data.table("wav.scp").values()))),
        enrolled.background.design,
    )
    options, frames = MfccOptions(sample_frequency=audio.rate, dither=0), statics.frames
    fft, offsets = options.fft_length, offsets_of([80] * 100)
    speech, space = analyse(audio, design), enrolled.background.spaces[0]
    voiceprint = enrolled.voiceprints[data.table("utt2model")[next(iter(data.utt2spk))]]
    heard, states, sounds = map(len, (speech.spectra, voiceprint.slopes, space.slopes))
    spoken = speech.span.stop - speech.span.start
    products = (
        1024 * (heard + states) + 32 * heard * states  # for the alignment
        + 2048 * (spoken + states + sounds) + 1024 * 3 * states + 64 * spoken * (states + sounds)
    )  # fmt: skip
    plain, packed = (encode_batch(statics, compresses) for compresses in (False, True))

    def reading(content: Any, starts: list[int]) -> Callable[[], Any]:
        data_bytes = np.frombuffer(content.tobytes(), np.uint8)
        return partial(kernels.read_matrices, data_bytes, np.array(starts), frames.size)

    loglikes = np.tile(frames[:8000], 2)[:, :16].copy()
    return {
        "MFCC": Load(
            "mel_features",
            partial(compute_mfcc, audio, options),
            98 * (5 * options.window_samples + 1.5 * fft * np.log2(fft) + 6 * fft + 24 * 25),
        ),
        "DTW": Load(
            "dtw_costs",
            partial(kernels.dtw_costs, frames, offsets),
            4950 * 80 * 80 * (2 * statics.dim + 4),
        ),
        "Passphrase Viterbi": Load(
            "align_left_to_right",
            partial(kernels.align_left_to_right, loglikes, offsets),
            3 * loglikes.size,
        ),
        "One trial's cues": Load(
            "trial_cues", partial(space.cues, voiceprint, speech, design.wide), products
        ),
        "Reading plain matrices": Load("read_matrices", reading(*plain[1:]), moved=frames.nbytes),
        "Reading compressed matrices": Load(
            "read_matrices", reading(*packed[1:]), moved=frames.nbytes
        ),
    }


def main(data_dir: str, model: str, lang: str, models: str) -> None:
    data, model_dir = DataDir(Path(data_dir)), ModelDir.read(Path(model))
    statics = model_dir.open(data).shards()[0].read()
    loads = _recogniser_loads(data, model_dir, Path(lang))
    loads |= _other_loads(data, statics, EnrolledVoiceprints.read(Path(models)))
    spin, copy = numba.njit(_multiply_adds), np.empty_like(statics.frames)
    arithmetic = 3 * WIDE * 10**7 / seconds_of(partial(spin, 10**7, np.float32(0.5)))[0]
    memory = copy.nbytes / seconds_of(partial(np.copyto, copy, statics.frames))[0]
    print_header("Kernel", "Bound by", "Share of the limit", "Arithmetic instructions on vectors")
    for title, load in loads.items():
        load.run()
        share = (load.operations / arithmetic + load.moved / memory) / seconds_of(load.run)[0]
        (assembly,) = getattr(kernels, load.kernel).inspect_asm().values()
        kinds = _ARITHMETIC.findall(assembly)
        limit = f"{memory / 1e9:.0f} GB/s" if load.moved else f"{arithmetic / 1e9:.0f} G op/s"
        print_row(title, limit, f"{share:.0%}", f"{kinds.count('p')} of {len(kinds)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
