"""Prepares a user's own recordings: finds them, hears each, and splits them for both tasks."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from folder_checks import Heard, copies_among, examine
from folder_data_dir import from_data_dir, is_data_dir
from folder_files import AUDIO_SUFFIXES, Found, Take, by_pattern, name_in, walk
from folder_splits import model_ids, split_for_recognition, split_for_verification
from folder_table import by_table, find_table
from folder_words import choose_vocabulary, spelt_alike, users_lexicon
from preparation import Preparation
from settings import PLAN

from pyspk import skipping
from pyspk.errors import InputError, listing
from pyspk.kaldi.data_dir import DataContents
from pyspk.output import is_present
from pyspk.records import format_record
from pyspk.skipping import Skipped

MOST_MISNAMED, FEW = 0.2, 3  # a share, and a number that is never too many
LEFT_OUT = "left_out"


def find(preparation: Preparation) -> Found:
    corpus, settings = preparation.corpus, preparation.settings
    ours = [preparation.data.resolve(), preparation.exp.resolve()]
    if any(corpus.is_relative_to(folder) for folder in ours):
        raise InputError(f"{corpus} lies where this recipe writes; give another --work")
    if not (settings.pattern or settings.table) and is_data_dir(corpus):
        return from_data_dir(corpus, preparation.called_from)
    files = list(walk(corpus, ours))
    table = corpus / settings.table if settings.table else None
    if not settings.pattern and (table := table or find_table(corpus, files)):
        found = by_table(corpus, files, table)
    else:
        found = by_pattern(corpus, files, settings.pattern)
        misnamed, total = len(found.left_out), len(found.left_out) + len(found.takes)
        if misnamed > max(FEW, MOST_MISNAMED * total) and not settings.skip_bad:
            raise InputError(
                f"{misnamed} of {total} recordings would be left out: "
                f"{listing(map(' '.join, sorted(found.left_out.items())))}. Mend the names or "
                f"the --pattern, or give {skipping.OPTION} true to go on without them"
            )
    used = {Path(take.entry) for take in found.takes} | {table, corpus / "lexicon.txt"}
    others = [path for path in files if not (AUDIO_SUFFIXES.search(path.name) or path in used)]
    strays = {name_in(corpus, p): "does not have the extension of an audio file" for p in others}
    return dataclasses.replace(found, left_out={**strays, **found.left_out})


def data_directory(
    takes: Sequence[Take], heard: Mapping[str, Heard], text: Mapping[str, str]
) -> DataContents:
    tables = {"utt2spk": {t.id: t.speaker for t in takes}, "utt2model": model_ids(takes)}
    tables["text"] = dict(text)
    if any(heard[t.id].is_trimmed or any(t.segment[1:]) or t.segment.channel == 0 for t in takes):
        tables["segments"] = {t.id: t.segment.part(*heard[t.id][:2], digits=7) for t in takes}
        tables["wav.scp"] = {take.segment.recording: take.entry for take in takes}
    else:
        tables["wav.scp"] = {take.id: take.entry for take in takes}
    return DataContents(tables, {})


def inventory(origin: str, takes: Sequence[Take], heard: Mapping[str, Heard]) -> str:
    minutes = sum(heard[take.id].end - heard[take.id].start for take in takes) / 60
    rates = sorted({heard[take.id].rate for take in takes})
    speakers, phrases = sorted({t.speaker for t in takes}), sorted({t.phrase for t in takes} - {""})
    counts = Counter((take.speaker, take.phrase) for take in takes).values()
    quoted, extremes = [f"“{phrase[:40]}”" for phrase in phrases], {min(counts), max(counts)}
    return (
        f"Found {len(takes):,} recordings {origin}: {minutes:,.1f} minutes, "
        f"at {listing(rates)} Hz. Speakers ({len(speakers)}): {listing(speakers)}. "
        f"Phrases ({len(phrases):,}): {listing(quoted) or 'none'}. "
        f"Takes of a phrase by one speaker: {' to '.join(map(str, sorted(extremes)))}."
    )


def prepare(preparation: Preparation) -> None:
    settings, found = preparation.settings, find(preparation)
    path = Path(settings.lexicon or preparation.corpus / "lexicon.txt").absolute()
    lexicon = (
        users_lexicon(path) if settings.folds and (settings.lexicon or is_present(path)) else {}
    )
    takes, respelt = spelt_alike(found.takes, lexicon)
    if not takes:
        raise InputError(f"no recording is left: {listing(map(' '.join, found.left_out.items()))}")
    heard = examine(takes, lexicon, preparation, skipped := Skipped(settings.skip_bad))
    copies = copies_among([take for take in takes if take.id in heard], heard)
    takes = [take for take in takes if take.id in heard and take.name not in copies]
    if not takes:
        raise InputError(f"no recording is left: {listing(map(' '.join, copies.items()))}")

    labelled = [take for take in takes if take.phrase] or takes
    short = [t for t in labelled if heard[t.id].may_be_passphrase]
    vocabulary = choose_vocabulary(labelled, lexicon, not settings.word_loop)
    recognition = split_for_recognition(labelled, vocabulary, settings)
    verification = split_for_verification(short, settings)

    summary = [inventory(found.origin, takes, heard)]
    if respelt:
        summary.append(f"Spelt like the rest: {listing(map(' as '.join, respelt.items()))}.")
    left_out = {
        _printable(name): reason
        for name, reason in sorted({**found.left_out, **copies, **skipped.reasons}.items())
    }
    lines = [f"{name}\t{' '.join(reason.split())}\n" for name, reason in left_out.items()]
    if left_out:
        where = Path(*preparation.data.parts[-2:], "local", LEFT_OUT)  # within the work directory
        summary.append(f"Left out ({len(left_out):,}; {where} says why): {listing(left_out)}.")
    if blank := [
        _printable(take.name) for take in takes if not take.phrase and labelled is not takes
    ]:
        summary.append(f"In neither task, for want of a transcript: {listing(blank)}.")
    if too_long := [_printable(t.name) for t in labelled if not heard[t.id].may_be_passphrase]:
        summary.append(f"Too long for a passphrase: {listing(too_long)}.")
    summary += [recognition.summary, verification.summary]
    if not (recognition.files or verification.files):
        raise InputError("\n".join(["these recordings allow neither task.", *summary]))

    files = {
        PLAN: format_record({**recognition.settings, **verification.settings}),
        LEFT_OUT: "".join(lines),
        "summary.txt": "".join(f"{line}\n" for line in summary),
    }
    text = {
        t.id: t.phrase if isinstance(vocabulary, str) else vocabulary.transcript(t) for t in takes
    }
    preparation.write(
        {**files, **recognition.files, **verification.files}, data_directory(takes, heard, text)
    )


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


if __name__ == "__main__":
    Preparation(__doc__).run(prepare)
