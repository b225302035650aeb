"""Commands that check and rearrange data directories."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from pyspk.cli import arguments
from pyspk.cli.command import Command
from pyspk.cli.step import Step, require_new_directory
from pyspk.errors import InputError, listing
from pyspk.features.provenance import describe
from pyspk.kaldi import data_tools
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import read_locations
from pyspk.kaldi.text import format_keyed, read_keyed, read_lines
from pyspk.output import Output, depend_on_unknown, is_present

log = logging.getLogger(__name__)

DROPPED = "dropped"


class ValidateDataDir(Command):
    """Checks that a data directory is complete, consistent and sorted.

    Example: utils/validate_data_dir.sh --no-feats data/train
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--no-feats", action="store_true", help="feats.scp may be missing")
        parser.add_argument("--no-text", action="store_true", help="text may be missing")
        parser.add_argument("--no-wav", action="store_true", help="wav.scp may be missing")
        parser.add_argument("data", type=arguments.directory)

    def execute(self, args: Namespace, command_line: str) -> None:
        waived = {"wav.scp": args.no_wav, "text": args.no_text, "feats.scp": args.no_feats}
        data = DataDir(args.data)
        data_tools.validate(data, [name for name in waived if not waived[name]])
        sizes = len(data.utt2spk), len(data.spk2utt)
        log.info("%s is valid: %d utterances of %d speakers", args.data, *sizes)


class FixDataDir(Step):
    """Sorts a data directory, and drops utterances that some of its files lack.

    Changed files are kept in data/.backup, and data/dropped says why each utterance went.

    Example: utils/fix_data_dir.sh data/train
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--max-loss", type=arguments.fraction, default=0.2, help="refuse to drop a larger share"
        )
        parser.add_argument("out", metavar="data", type=arguments.directory)

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()  # the user may have added a table
        contents, dropped = data_tools.repair(args.out, args.max_loss)
        if dropped:
            log.warning("dropped %s", listing(f"{key} ({why})" for key, why in dropped.items()))
            earlier = read_keyed(args.out / DROPPED) if is_present(args.out / DROPPED) else {}
            output.write(DROPPED, format_keyed(dropped | earlier))
            output.keep_as(DROPPED, DROPPED)
        output.keeps_older_backups = True  # they may be the only copy of what the user typed
        contents.write(output)
        kept = len(contents.tables["utt2spk"])
        return f"kept {kept} of {kept + len(dropped)} utterances"


class PrefixUtteranceIds(Step):
    """Copies a data directory, with each utterance id preceded by its speaker id and a hyphen.

    Ids such as 1_2 and 13_1 then sort as their speakers do, which Kaldi needs. Trials and
    other lists need the new ids too.

    Example: utils/prefix_utterance_ids.sh data/train data/train_sorted
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "data", out="out-data")

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()
        require_new_directory(output, args.data)
        data = DataDir(args.data)
        data_tools.with_ids_by_speaker(data.contents()).write(output)
        return f"{len(data.utt2spk)} utterances"


class SplitData(Step):
    """Splits a data directory by speaker, into data/splitN/1 to data/splitN/N.

    Example: utils/split_data.sh data/train 4
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--per-utt", action="store_true", help="by utterance, into splitNutt")
        parser.add_argument("data", type=arguments.directory)
        parser.add_argument("parts", metavar="N", type=arguments.positive_count)

    def directory(self, args: Namespace) -> Path:
        return args.data / f"split{args.parts}{'utt' * args.per_utt}"

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()
        data = DataDir(args.data)
        groups = [[key] for key in data.utt2spk] if args.per_utt else list(data.spk2utt.values())
        if args.parts > len(groups):
            unit = "utterances" if args.per_utt else "speakers"
            raise InputError(
                f"{args.data} has {len(groups)} {unit}: too few for {args.parts} parts"
            )
        contents = data.contents()
        for number, part in enumerate(data_tools.split_evenly(groups, args.parts), start=1):
            contents.subset(part).write(output, str(number))
        return f"{args.parts} parts"


class SubsetDataDir(Step):
    """Copies some utterances of a data directory: those in a list, or N of them.

    With no option, the N are spread evenly over the directory.

    Example: utils/subset_data_dir.sh --utt-list adapt.list data/all data/adapt
             utils/subset_data_dir.sh --per-spk data/train 10 data/train_small
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        rule = parser.add_mutually_exclusive_group()
        rule.add_argument("--utt-list", type=Path, help="a file with an utterance on each line")
        rule.add_argument("--spk-list", type=Path, help="a file with a speaker on each line")
        rule.add_argument("--first", action="store_true", help="the first N")
        rule.add_argument("--last", action="store_true", help="the last N")
        rule.add_argument("--shortest", action="store_true", help="the N with the fewest frames")
        rule.add_argument("--per-spk", action="store_true", help="N of each speaker")
        rule.add_argument("--speakers", action="store_true", help="whole speakers, to reach N")
        parser.add_argument("data", type=arguments.directory)
        parser.add_argument("count", metavar="N", nargs="?", type=arguments.positive_count)
        parser.add_argument("out", metavar="out-data", type=Path)

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()
        require_new_directory(output, args.data)
        data = DataDir(args.data)
        has_list = bool(args.utt_list or args.spk_list)
        if has_list == bool(args.count):
            raise InputError("give either a list or a number of utterances")
        chosen = set(self._listed(args, data) if has_list else self._counted(args, data))
        data.contents().subset(chosen).write(output)
        return f"{len(chosen)} of {len(data.utt2spk)} utterances"

    def _listed(self, args: Namespace, data: DataDir) -> list[str]:
        path = args.utt_list or args.spk_list
        groups = data.spk2utt if args.spk_list else {key: [key] for key in data.utt2spk}
        names = [line.split()[0] for _, line in read_lines(path)]
        if not names:
            raise InputError(f"{path} is empty")
        if unknown := [name for name in names if name not in groups]:
            raise InputError(f"{path} has {listing(unknown)}, which {data.path} lacks")
        return [key for name in names for key in groups[name]]

    def _counted(self, args: Namespace, data: DataDir) -> list[str]:
        keys, speakers, count = list(data.utt2spk), list(data.spk2utt.values()), args.count
        if args.per_spk:
            return [key for group in speakers for key in data_tools.spread(group, count)]
        if count > len(keys):
            raise InputError(f"{data.path} has only {len(keys)} utterances")
        if args.shortest:
            matrices = read_locations(data.table("feats.scp"), sizes_only=True)
            lengths = {key: len(frames) for key, frames in matrices}
            return sorted(keys, key=lengths.__getitem__)[:count]
        if args.speakers:
            chosen: list[str] = []
            for index in np.random.default_rng(0).permutation(len(speakers)):
                chosen += speakers[index] if len(chosen) < count else []
            return chosen
        if args.first or args.last:
            return keys[:count] if args.first else keys[-count:]
        return data_tools.spread(keys, count)


class CombineData(Step):
    """Merges data directories that have no utterance in common.

    Example: utils/combine_data.sh data/all data/train data/test
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("out", metavar="out-data", type=Path)
        parser.add_argument("sources", metavar="data", nargs="+", type=arguments.directory)

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()
        require_new_directory(output, *args.sources)
        contents = data_tools.combine([DataDir(path) for path in args.sources])
        describe(contents.tables.get("feats.scp", {}).values(), listing(args.sources))
        contents.write(output)
        return f"{len(contents.tables['utt2spk'])} utterances"
