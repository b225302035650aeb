"""The options by which training steps choose their feature chain."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from pyspk.cli import arguments
from pyspk.features.chain import FeatureChain
from pyspk.features.cmvn import Normalisation
from pyspk.features.provenance import read_description
from pyspk.features.source import FeatureSource
from pyspk.kaldi.data_dir import DataDir


def add_normalisation_options(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--cmvn-scope",
        choices=("speaker", "utterance"),
        help=f"whose statistics normalise an utterance (default: {default})",
    )
    parser.add_argument(
        "--cmvn-opts",
        type=arguments.parsed_by(Normalisation.parse),
        help='--norm-means, --norm-vars and --skip-dims of apply-cmvn, as in "--norm-vars=true"',
    )


def usual_normalisation(data: DataDir) -> Normalisation:
    """Kaldi's, or none for features whose utterances are centred already."""
    return Normalisation(norm_means=not read_description(data).get("centred"))


def chosen_normalisation(args: Namespace, base: Normalisation) -> Normalisation:
    scope = args.cmvn_scope or base.scope
    if args.cmvn_opts is not None:
        return replace(args.cmvn_opts, scope=scope)
    # Asking for a scope is asking for normalisation.
    return replace(base, scope=scope, norm_means=base.norm_means or bool(args.cmvn_scope))


def new_chain(data: DataDir, normalisation: Normalisation) -> FeatureChain:
    """One without ICA, for the features of `data`."""
    return FeatureChain(read_description(data), FeatureSource.open(data).dim, normalisation)
