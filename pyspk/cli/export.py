"""Commands that hand adapted speakers to Kaldi's decoder."""

import logging
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.acoustic.model_dir import ModelDir, supersede_job_files
from pyspk.adaptation.adapt_dir import kaldi_transforms, read_speakers, write_transforms
from pyspk.adaptation.speaker import Speaker
from pyspk.cli import arguments
from pyspk.cli.step import Step
from pyspk.errors import InputError, listing
from pyspk.features.chain import FeatureChain
from pyspk.features.chain_files import read_chain, require_no_model
from pyspk.features.provenance import read_description
from pyspk.features.store import derive
from pyspk.kaldi.data_dir import DataContents, DataDir
from pyspk.output import Output

log = logging.getLogger(__name__)

DATA = "data"


class ExportTransforms(Step):
    """Writes speakers' feature transforms as trans.1, for the --transform-dir of Kaldi's scripts.

    Every speaker of `data` gets one. For a speaker who was not adapted it is the training
    speakers' average, or the identity if they had none. Adapt with --feature-only.

    Kaldi's scripts cannot normalise by utterance. For a model that does, out-dir/data holds the
    normalised features, and is the directory to decode.

    Example: steps/export_transforms.sh exp/tri/adapt data/test exp/tri/transforms
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "adapt-dir", "data", out="out-dir")

    def run(self, args: Namespace, output: Output) -> str:
        _require_room(output, args.data)
        data, chain = DataDir(args.data), read_chain(args.adapt_dir)
        transforms, unadapted = kaldi_transforms(args.adapt_dir, data.spk2utt)
        if unadapted:
            log.warning("no adaptation for %s: they get a neutral transform", listing(unadapted))
        write_transforms(output, "trans.1", transforms.items())
        supersede_job_files(output)
        output.write("num_jobs", "1\n")
        if normalised := _normalised_for_kaldi(output, data, chain, DATA):
            normalised.write(output, DATA)
            log.warning(
                "the model normalises by utterance, so give Kaldi %s in place of %s",
                args.out / DATA,
                args.data,
            )
        return f"transforms of {len(transforms)} speakers"


class ExportModels(Step):
    """Writes each speaker of `data` a model of their own, with every part of their adaptation.

    out-dir/<speaker> is a model directory as Kaldi's scripts expect one, and has the speaker's
    utterances in `data`. Its final.mat includes the feature transforms, so it takes no
    --transform-dir. The graph of model-dir serves them all.

    Example: steps/export_models.sh exp/tri exp/tri/adapt data/test exp/tri_speakers
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "model-dir", "adapt-dir", "data", out="out-dir")

    def run(self, args: Namespace, output: Output) -> str:
        _require_room(output, args.data)
        data, model_dir = DataDir(args.data), ModelDir.read(args.model_dir)
        speakers = read_speakers(args.adapt_dir, model_dir)
        if unadapted := sorted(data.spk2utt.keys() - speakers.keys()):
            log.warning("no adaptation for %s: they get the unadapted model", listing(unadapted))
        contents = _normalised_for_kaldi(output, data, model_dir.chain, "") or data.contents()
        for name, keys in data.spk2utt.items():
            # An id must not lead out of the directory, or into a hidden one.
            folder = Path(re.sub(r"^\.|[/%]", lambda unsafe: f"%{ord(unsafe[0]):02X}", name))
            speakers.get(name, Speaker()).own_model_dir(model_dir).write(output, folder)
            contents.subset(keys).write(output, str(folder / DATA))
        return f"models of {len(data.spk2utt)} speakers"


def _require_room(output: Output, data: Path) -> None:
    require_no_model(output)
    if data.resolve().is_relative_to(output.directory.resolve()):
        raise InputError(f"{data} lies in {output.directory}; write to another directory")


def _normalised_for_kaldi(
    output: Output, data: DataDir, chain: FeatureChain, folder: str
) -> DataContents | None:
    """Once every utterance is normalised, Kaldi's normalisation by speaker changes nothing."""
    source = chain.open(data)
    if not chain.normalisation.is_by("utterance"):
        return None
    entries = (entry for shard in source.shards() for entry in shard.read().items())
    return derive(output, data, entries, read_description(data), folder)
