"""Validating, repairing, splitting and combining data directories."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspk.errors import InputError, listing
from pyspk.kaldi.data_dir import (
    DataContents,
    DataDir,
    Table,
    group_by_value,
    key_kind,
    parse_segment,
    read_data_table,
    read_unkeyed_files,
    table_names,
)
from pyspk.kaldi.text import read_keyed, read_lines

log = logging.getLogger(__name__)


def validate(data: DataDir, required: Sequence[str]) -> None:
    """Checks all that Kaldi's tools rely on, including the order that ours do not need."""
    for name in dict.fromkeys([*required, *table_names(data.path), "spk2utt"]):
        table = data.table(name)
        keys = [line.split(None, 1)[0] for _, line in read_lines(data.path / name)]
        if unused := [key for key in keys if key not in table]:
            raise InputError(
                f"{data.path / name} has {listing(unused)}, which segments lacks; "
                "utils/fix_data_dir.sh drops them"
            )
        for earlier, later in itertools.pairwise(keys):
            if earlier >= later:
                raise InputError(
                    f"{data.path / name} is not sorted and unique: {later} follows {earlier}; "
                    "utils/fix_data_dir.sh mends that"
                )
    data.segments()
    for speaker, utterances in data.table("spk2utt").items():
        if utterances.split() != data.spk2utt[speaker]:
            raise InputError(
                f"{data.path / 'spk2utt'} and utt2spk disagree about {speaker}; "
                "utils/fix_data_dir.sh rebuilds spk2utt"
            )
    check_speaker_order(data.utt2spk)


def misordered(utt2spk: Mapping[str, str]) -> list[str]:
    """Two lines that sort one way by utterance and the other way by speaker, if there are any."""
    for earlier, later in itertools.pairwise(sorted(utt2spk.items())):
        if earlier[1] > later[1]:
            return [" ".join(earlier), " ".join(later)]
    return []


def check_speaker_order(utt2spk: Mapping[str, str]) -> None:
    if lines := misordered(utt2spk):
        raise InputError(
            "utt2spk sorts differently by utterance and by speaker, which Kaldi cannot use:\n"
            f"  {lines[0]}\n  {lines[1]}\n"
            "Begin each utterance id with its speaker id and a hyphen; "
            "utils/prefix_utterance_ids.sh makes a copy like that."
        )


def ids_by_speaker(utt2spk: Mapping[str, str]) -> dict[str, str]:
    """For each utterance, a new id that sorts as its speaker does."""
    # A hyphen would not do between `ann` and `ann-lee`, where only `!` sorts early enough.
    for separator in "-!":
        ids = {key: f"{speaker}{separator}{key}" for key, speaker in utt2spk.items()}
        renamed = {ids[key]: speaker for key, speaker in utt2spk.items()}
        if len(renamed) == len(ids) and not misordered(renamed):
            return ids
    raise InputError("no ids sort as these speakers do; take the `!` out of the speakers' ids")


def with_ids_by_speaker(contents: DataContents) -> DataContents:
    ids = ids_by_speaker(contents.tables["utt2spk"])
    kinds = {"utterance"} if "segments" in contents.tables else {"utterance", "recording"}
    tables = {
        name: {ids[key]: value for key, value in table.items()}
        if key_kind(name) in kinds
        else table
        for name, table in contents.tables.items()
    }
    return DataContents(tables, contents.files)


def repair(directory: Path, max_loss: float) -> tuple[DataContents, dict[str, str]]:
    """Keeps the utterances that every table covers. Also returns why each other one went."""
    tables = {name: read_data_table(directory, name) for name in table_names(directory)}
    if "utt2spk" not in tables:
        speakers = read_keyed(directory / "spk2utt")
        tables["utt2spk"] = {key: name for name, keys in speakers.items() for key in keys.split()}
    segments = {key: parse_segment(key, line) for key, line in tables.get("segments", {}).items()}
    by_utterance = {"utterance"} if segments else {"utterance", "recording"}
    everything = {key for name in tables if key_kind(name) in by_utterance for key in tables[name]}

    dropped = {}
    for utterance in sorted(everything):
        keys = {
            "utterance": utterance,
            "speaker": tables["utt2spk"].get(utterance),
            "recording": segments[utterance].recording if utterance in segments else utterance,
        }
        lacking = [name for name in tables if keys[key_kind(name) or ""] not in tables[name]]
        if lacking:
            dropped[utterance] = f"not in {', '.join(lacking)}"
    if len(dropped) == len(everything) or len(dropped) > max_loss * len(everything):
        causes = [f"{why}: {listing(keys)}" for why, keys in group_by_value(dropped).items()]
        summary = f"{directory}: repair would drop {len(dropped)} of {len(everything)} utterances"
        advice = "Nothing was changed. Mend those files, or raise --max-loss."
        raise InputError("\n  ".join([summary, *causes, advice]))
    contents = DataContents(tables, read_unkeyed_files(directory)).subset(everything - set(dropped))
    check_speaker_order(contents.tables["utt2spk"])
    return contents, dropped


def split_evenly(groups: Sequence[Sequence[str]], parts: int) -> list[list[str]]:
    """Cuts groups of utterances into consecutive parts of about equal size, none empty."""
    remaining = sum(map(len, groups))
    result: list[list[str]] = [[]]
    for index, group in enumerate(groups):
        current, parts_to_come = result[-1], parts - len(result)
        fair_share = (len(current) + remaining) / (parts_to_come + 1)
        is_full = len(current) + len(group) / 2 > fair_share
        if current and parts_to_come and (is_full or len(groups) - index == parts_to_come):
            result.append([])
        result[-1] += group
        remaining -= len(group)
    return result


def spread(keys: Sequence[str], count: int) -> list[str]:
    """`count` of the keys, evenly spaced."""
    count = min(count, len(keys))
    return [keys[(2 * index + 1) * len(keys) // (2 * count)] for index in range(count)]


def combine(sources: Sequence[DataDir]) -> DataContents:
    parts = [source.contents() for source in sources]
    if any("segments" in part.tables for part in parts):
        for part in parts:
            whole = {key: f"{key} 0 -1" for key in part.tables["utt2spk"]}
            part.tables.setdefault("segments", whole)

    tables = {}
    for name in sorted({name for part in parts for name in part.tables}):
        lacking = [
            s.path for s, part in zip(sources, parts, strict=True) if name not in part.tables
        ]
        if lacking:
            log.warning("leaving out %s, which %s lacks", name, listing(lacking))
            continue
        merged, conflicts = _merge([part.tables[name] for part in parts], name == "utt2spk")
        if conflicts and name == "cmvn.scp":
            log.warning("leaving out cmvn.scp: it must be recomputed for %s", listing(conflicts))
        elif conflicts:
            raise InputError(f"{name}: several directories have {listing(conflicts)}")
        else:
            tables[name] = merged

    return DataContents(tables, parts[0].files if "feats.scp" in tables else {})


def _merge(tables: Sequence[Table], forbid_repeats: bool) -> tuple[Table, list[str]]:
    merged: Table = {}
    conflicts = []
    for table in tables:
        for key, value in table.items():
            if key in merged and (forbid_repeats or merged[key] != value):
                conflicts.append(key)
            merged[key] = value
    return merged, conflicts
