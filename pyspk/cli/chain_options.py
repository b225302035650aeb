"""The options by which training steps choose their feature chain."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspk.arrays import Utterances
from pyspk.cli import arguments
from pyspk.errors import InputError
from pyspk.features.chain import FeatureChain
from pyspk.features.cmvn import Normalisation
from pyspk.features.splicing import Splice
from pyspk.features.store import normalise, read_description, read_features
from pyspk.kaldi.data_dir import DataDir

KALDI_CONTEXT = 4  # of a side that --splice-opts leaves out
MAX_CONTEXT = 50


def add_normalisation_options(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--cmvn-scope",
        choices=("speaker", "utterance"),
        help=f"whose statistics normalise an utterance (default: {default})",
    )
    parser.add_argument(
        "--cmvn-opts",
        type=_cmvn_options,
        help='--norm-means, --norm-vars and --skip-dims of apply-cmvn, as in "--norm-vars=true"',
    )


def add_splice_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--splice-opts",
        type=_splice_options,
        default=Splice(6, 6).kaldi_options(),
        help="the neighbours that join each frame",
    )


def usual_normalisation(data: Path) -> Normalisation:
    """Kaldi's, or none for features that steps/apply_vts.sh has centred."""
    return Normalisation(norm_means=not read_description(DataDir(data)).get("centred"))


def chosen_normalisation(args: Namespace, base: Normalisation) -> Normalisation:
    if args.cmvn_scope and args.cmvn_opts is None and not base.norm_means:
        base = replace(base, norm_means=True)  # asking for a scope is asking for normalisation
    if args.cmvn_opts is not None:
        base = Normalisation(base.scope, **args.cmvn_opts)
    if base.norm_vars and not base.norm_means:
        raise InputError("--norm-vars=true needs --norm-means=true")
    return replace(base, scope=args.cmvn_scope or base.scope)


def new_chain(data: DataDir, normalisation: Normalisation) -> tuple[FeatureChain, Utterances]:
    """A chain without ICA for the features of `data`, and their normalised statics."""
    features = read_features(data)
    chain = FeatureChain(read_description(data), features.dim, normalisation)
    return chain, normalise(data, features, normalisation)


def _cmvn_options(text: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for option in text.split():
        name, _, value = option.partition("=")
        if name in ("--norm-means", "--norm-vars"):
            options[name[2:].replace("-", "_")] = arguments.boolean(value or "true")
        elif name == "--skip-dims":
            options["skip_dims"] = tuple(map(arguments.count, value.split(":")))
        else:
            raise ArgumentTypeError(f"{name} is not supported")
    return options


def _splice_options(text: str) -> Splice:
    context = {"--left-context": KALDI_CONTEXT, "--right-context": KALDI_CONTEXT}
    for option in text.split():
        name, _, value = option.partition("=")
        if name not in context:
            raise ArgumentTypeError(f"{name} is not supported")
        context[name] = arguments.count(value)
    if max(context.values()) > MAX_CONTEXT:
        raise ArgumentTypeError(f"a context is at most {MAX_CONTEXT} frames")
    return Splice(*context.values())
