"""The command that estimates speaker transforms."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyspk.acoustic.affine import FORMS
from pyspk.acoustic.alignable import alignable_part
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Aligner
from pyspk.adaptation.adapt_dir import write_speakers
from pyspk.adaptation.adapter import ALPHAS, Adapted, Adapter, Labeller, supervised, unsupervised
from pyspk.adaptation.estimator import Estimator, Plan
from pyspk.arrays import Floats
from pyspk.cli import arguments
from pyspk.cli.ica import read_ica_dir, warn_of_unused_alpha
from pyspk.cli.search_options import add_search_options, add_silence_boost, chosen_decoder
from pyspk.cli.step import SkippingStep
from pyspk.errors import InputError, concerning, listing
from pyspk.features.source import FeatureSource
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import Lang, read_lang
from pyspk.kaldi.text import format_keyed, format_rows
from pyspk.output import Output, is_present
from pyspk.parallel import Workers

log = logging.getLogger(__name__)


def _alpha(text: str) -> float | str:
    return text if text == "auto" else arguments.fraction(text)


def _map_frames(text: str) -> float | str:
    return text if text == "none" else arguments.positive(text)


class Adapt(SkippingStep):
    """Adapts a model to each speaker of a data directory, from one word of speech up.

    The model is ours or Kaldi's. In turn it estimates W_smooth (for a model with deltas that was
    trained with ICA, or with --ica-dir), fMLLR, MLLR and MAP. Each transform is shrunk towards the
    prior that training learned, the less the more speech there is. summary.txt says what each
    speaker got.

    It goes by the transcripts in data/text. With --graph-dir, or if there are no transcripts, it
    goes by what it recognises, and leaves out MLLR and MAP, which would learn its errors.

    Example: steps/adapt.sh data/adapt data/lang exp/tri exp/tri/adapt
             steps/decode.sh --adapt-dir exp/tri/adapt exp/tri/graph data/test exp/tri/decode
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add, forms = parser.add_argument, (*FORMS, "none")
        arguments.add_switch(parser, "--feature-only", "keep to what Kaldi's decoder can apply")
        add(
            "--graph-dir",
            type=arguments.directory,
            help="adapt unsupervised, with this graph (without transcripts: model-dir/graph)",
        )
        add(
            "--ica-dir",
            type=arguments.directory,
            help="for a model without ICA: give each speaker inv(W_SI) W_smooth",
        )
        add(
            "--alpha",
            type=_alpha,
            default="auto",
            help="0 is W_SI, 1 is W_SD; auto cross-validates on each speaker's adaptation speech",
        )
        add(
            "--fmllr",
            "--fmllr-update-type",
            choices=forms,
            default=Plan.fmllr,
            help="the transform of the features",
        )
        add(
            "--mllr",
            choices=forms,
            help=f"the transforms of the means (default: {Plan.mllr}; unsupervised, none)",
        )
        add(
            "--classes",
            type=arguments.positive_count,
            default=Plan.classes,
            help="the most regression classes of MLLR",
        )
        arguments.add_switch(parser, "--variances", "scale the variances of each class too")
        add(
            "--map-frames",
            type=_map_frames,
            help="the weight of each Gaussian's mean in MAP, or none "
            f"(default: {Plan.map_frames:g}; unsupervised, none)",
        )
        add(
            "--prior-frames",
            type=arguments.non_negative,
            help="in place of the learned prior, give the unadapted model the weight of so many "
            "frames; 0 is plain maximum likelihood",
        )
        add(
            "--passes",
            type=arguments.positive_count,
            default=Adapter.passes,
            help="each labels the frames with what the one before it estimated",
        )
        add_silence_boost(parser)
        add_search_options(parser)
        arguments.add_directories(parser, "data", "lang", "model-dir", out="adapt-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        data, lang = DataDir(args.data), read_lang(args.lang)
        model_dir = ModelDir.read(args.model_dir)
        model_dir.check_phones(lang)
        is_supervised = args.graph_dir is None and data.has("text")
        if is_supervised:
            data = alignable_part(data, lang, self.skipped)
        w_si = _w_si(args, model_dir, data)
        plan = _plan(args, w_si is not None, is_supervised)
        estimator = Estimator(model_dir, lang.context_independent, plan, w_si is not None)
        adapter = Adapter(estimator, args.passes)
        sources, groups = model_dir.open(data).speakers(), data.spk2utt
        labellers, manner = _labellers(args, data, lang, model_dir, is_supervised)
        alphas = ALPHAS if args.alpha == "auto" else [args.alpha]
        tasks = list(zip(sources, labellers, strict=True))
        results = workers.map(partial(_adapt_speaker, adapter, w_si, alphas), tasks, "adapting")
        adapted = dict(zip(groups, results, strict=True))
        if unused := [key for result in adapted.values() for key in result.unused]:
            log.warning("no words in them, so not used: %s", listing(unused))
            output.write("unused", format_rows([[key] for key in unused]))
        speakers = {name: result.speaker for name, result in adapted.items() if result.frames}
        if not speakers:
            raise InputError(f"{args.data}: no utterance has a word to adapt on")
        write_speakers(output, speakers, model_dir)
        if w_si is not None:
            output.write("alpha", format_keyed({n: f"{adapted[n].alpha:g}" for n in speakers}))
            if 0 not in alphas:
                warn_of_unused_alpha([name for name in speakers if adapted[name].alpha == 0])
        rows = [
            (name, len(groups[name]) - len(result.unused), result.frames, *_parts(result, plan))
            for name, result in adapted.items()
        ]
        header = "speaker utterances frames alpha fmllr mllr classes variances map_gaussians"
        output.write("summary.txt", format_rows([[header], *rows]))
        frames = sum(result.frames for result in adapted.values())
        return f"{len(speakers)} speakers on {frames} frames, {manner}"


def _adapt_speaker(
    adapter: Adapter,
    w_si: Floats | None,
    alphas: Sequence[float],
    task: tuple[FeatureSource, Labeller],
) -> Adapted:
    source, labeller = task
    speech = source.read()
    with concerning(source.origin):
        if w_si is None:
            return adapter.fit(speech, labeller)
        return adapter.fit_with_ica(speech, labeller, w_si, alphas)


def _w_si(args: Namespace, model_dir: ModelDir, data: DataDir) -> Floats | None:
    """What each speaker's W_SD starts from, if they are to have one."""
    chain = model_dir.chain
    wants_ica = args.ica_dir or args.alpha not in ("auto", 0)
    if chain.projection:
        if wants_ica:
            raise InputError(
                f"{args.model_dir} has a projection such as LDA, which mixes the cepstra, so it "
                "takes no W_smooth. Transform the data with steps/apply_ica.sh instead"
            )
        return None
    if args.ica_dir is None:
        if wants_ica and chain.w_si is None:
            raise InputError(f"{args.model_dir} was trained without --ica-dir, so give one here")
        return chain.w_si
    learned_on, w_si = read_ica_dir(args.ica_dir)
    FeatureSource.for_model(data, learned_on.source, learned_on.dim)
    if learned_on.normalisation.norm_vars != chain.normalisation.norm_vars:
        raise InputError(f"{args.ica_dir} and {args.model_dir} differ in --norm-vars")
    if chain.w_si is not None and not np.array_equal(chain.w_si, w_si):
        raise InputError(f"{args.model_dir} was trained with another W_SI than {args.ica_dir}")
    return w_si


def _plan(args: Namespace, has_ica: bool, is_supervised: bool) -> Plan:
    plan = Plan(classes=args.classes, prior_frames=args.prior_frames)
    if args.feature_only or not is_supervised:
        plan = plan.feature_only()
    chosen: dict[str, Any] = {
        name: None if value == "none" else value
        for name in ("fmllr", "mllr", "variances", "map_frames")
        if (value := getattr(args, name))
    }
    plan = replace(plan, **chosen)
    if args.feature_only and plan.changes_model:
        raise InputError("--mllr, --variances and --map-frames do not go with --feature-only")
    if not (has_ica or plan.fmllr or plan.changes_model):
        raise InputError("these options leave nothing to estimate")
    return plan


def _labellers(
    args: Namespace, data: DataDir, lang: Lang, model_dir: ModelDir, is_supervised: bool
) -> tuple[list[Labeller], str]:
    """What labels each speaker's utterances, and a word for how."""
    if is_supervised:
        aligner = Aligner(model_dir.compiler(lang), args.boost_silence)
        text = lang.encode_transcripts(data.transcripts())
        labellers = [supervised(aligner, [text[k] for k in keys]) for keys in data.spk2utt.values()]
        return labellers, "supervised"
    graph_dir = args.graph_dir or args.model_dir / "graph"
    if not is_present(graph_dir):
        raise InputError(f"{args.data} has no text; to adapt without it, give --graph-dir")
    labeller = unsupervised(chosen_decoder(args, graph_dir, model_dir)[0])
    return [labeller] * len(data.spk2utt), f"unsupervised with {graph_dir}"


def _parts(adapted: Adapted, plan: Plan) -> list[object]:
    speaker = adapted.speaker
    parts = [
        adapted.alpha is not None and f"{adapted.alpha:g}",
        speaker.feature_transform is not None and plan.fits_fmllr(adapted.frames) and plan.fmllr,
        speaker.mean_transforms is not None and plan.mllr,
        speaker.classes is not None and speaker.classes.max() + 1,
        speaker.variance_scales is not None and "scaled",
        speaker.mean_offsets is not None and speaker.mean_offsets.any(axis=1).sum(),
    ]
    return [part if part and adapted.frames else "-" for part in parts]
