"""Commands that estimate speaker transforms and hand them to Kaldi."""

import logging
from argparse import ArgumentParser, Namespace

from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Aligner
from pyspk.adaptation.adapt_dir import read_speakers, write_speakers, write_transforms
from pyspk.adaptation.mllr import FORMS, PRIOR_FRAMES, MeanRegression
from pyspk.adaptation.speaker import ALPHAS, Adapter, Speaker
from pyspk.cli import arguments
from pyspk.cli.command import Step
from pyspk.cli.ica import warn_of_unused_alpha
from pyspk.errors import InputError, concerning, listing
from pyspk.features.chain import FeatureChain
from pyspk.features.store import speaker_indices
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import read_lang
from pyspk.output import Output
from pyspk.parallel import progress, thread_map

log = logging.getLogger(__name__)


def _alpha(text: str) -> float | str:
    return text if text == "auto" else arguments.fraction(text)


class Adapt(Step):
    """Adapts a model to each speaker of a transcribed data directory.

    With a model that was trained with --ica-dir, a speaker gets the feature transform W_smooth
    (ica.ark). MLLR then transforms the model's means (mean_transforms.ark).

    Example: steps/adapt.sh data/adapt data/lang exp/tri exp/tri/adapt
             steps/decode.sh --adapt-dir exp/tri/adapt exp/tri/graph data/test exp/tri/decode
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--alpha",
            type=_alpha,
            default="auto",
            help="0 is W_SI, 1 is W_SD; auto cross-validates on each speaker's adaptation speech",
        )
        parser.add_argument(
            "--mllr",
            choices=(*FORMS, "none"),
            default="full",
            help="the form of the mean transform",
        )
        parser.add_argument(
            "--prior-frames",
            type=arguments.non_negative,
            default=PRIOR_FRAMES,
            help="the weight of the unadapted means in MLLR; 0 is plain maximum likelihood",
        )
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", "lang", "model-dir", out="adapt-dir")

    def run(self, args: Namespace, output: Output) -> str:
        data, lang, model_dir = (
            DataDir(args.data),
            read_lang(args.lang),
            ModelDir.read(args.model_dir),
        )
        model, chain, uses_mllr = model_dir.model, model_dir.chain, args.mllr != "none"
        if chain.w_si is None and (args.alpha not in ("auto", 0) or not uses_mllr):
            raise InputError(
                f"{args.model_dir} was trained without --ica-dir, so only MLLR can adapt it"
            )
        regression = (
            MeanRegression(model.mixtures, args.mllr, args.prior_frames) if uses_mllr else None
        )
        adapter = Adapter(model, chain, Aligner(model_dir.compiler(lang)), regression)
        transcripts, statics = lang.encode_transcripts(data.transcripts()), chain.read_statics(data)
        groups = speaker_indices(data, statics)
        alphas = ALPHAS if args.alpha == "auto" else [args.alpha]

        def adapt(indices: list[int]) -> Speaker:
            with concerning(args.data):
                return adapter.adapt(
                    statics.select(indices), [transcripts[i] for i in indices], alphas
                )

        adapted = progress(thread_map(adapt, groups.values(), args.nj), "adapting", len(groups))
        speakers = dict(zip(groups, adapted, strict=True))
        if 0 not in alphas:
            warn_of_unused_alpha([name for name in speakers if speakers[name].alpha == 0])
        write_speakers(output, speakers, model_dir)
        lines, lengths = ["speaker utterances frames alpha mllr"], statics.lengths
        for name, indices in groups.items():
            alpha = "-" if speakers[name].alpha is None else f"{speakers[name].alpha:g}"
            lines.append(f"{name} {len(indices)} {lengths[indices].sum()} {alpha} {args.mllr}")
        output.write("summary.txt", "\n".join(lines) + "\n")
        return f"{len(speakers)} speakers on {len(statics.frames)} frames"


class ExportTransforms(Step):
    """Writes speakers' feature transforms as trans.1, for the --transform-dir of Kaldi's scripts.

    Every speaker of `data` gets one; for a speaker who was not adapted it is the identity. Mean
    transforms cannot be exported, so adapt with --mllr none.

    Example: steps/export_transforms.sh exp/tri/adapt data/test exp/tri/transforms
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "adapt-dir", "data", out="out-dir")

    def run(self, args: Namespace, output: Output) -> str:
        speakers, names = read_speakers(args.adapt_dir), DataDir(args.data).spk2utt
        if any(speaker.mean_transform is not None for speaker in speakers.values()):
            raise InputError(
                f"{args.adapt_dir} also transforms the means, which a feature transform cannot "
                "carry; run steps/adapt.sh with --mllr none"
            )
        if unadapted := [name for name in names if name not in speakers]:
            log.warning("no adaptation for %s: they get the identity", listing(unadapted))
        chain = FeatureChain.read(args.adapt_dir)
        transforms = [
            (n, chain.kaldi_transform(speakers.get(n, Speaker()).w_smooth)) for n in names
        ]
        write_transforms(output, "trans.1", transforms)
        output.write("num_jobs", "1\n")
        return f"transforms of {len(names)} speakers"
