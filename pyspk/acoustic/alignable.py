"""Finding, before any work is done, the utterances that cannot be aligned with their words."""

import functools
from collections.abc import Iterator

from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import Lang
from pyspk.kaldi.table import read_locations
from pyspk.kaldi.topology import Hmm
from pyspk.skipping import Fault, Skipped


def alignable_part(data: DataDir, lang: Lang, skipped: Skipped) -> DataDir:
    """Unless skipping is allowed that is all of it, and alignment itself names the faults."""
    if not skipped.is_allowed:
        return data
    return data.part(key for key, _ in skipped.sift(_checked(data, lang)))


def _checked(data: DataDir, lang: Lang) -> Iterator[tuple[str, Fault | None]]:
    transcripts = data.transcripts()
    of_phone = {phone: _least_frames(hmm) for phone, hmm in lang.topology.items()}
    of_word = {
        word: min(sum(of_phone[phone] for phone in spelling) for spelling in spellings)
        for word, spellings in lang.pronunciations.items()
    }
    for key, frames in read_locations(data.table("feats.scp"), sizes_only=True):
        words = [lang.word_id(word) or lang.oov for word in transcripts[key]]
        needed = sum(of_word.get(word or 0, 0) for word in words) or of_phone[lang.optional_silence]
        if None in words:
            yield key, Fault(f"{transcripts[key][words.index(None)]} is not in the lexicon")
        elif len(frames) < needed:
            yield key, Fault(f"has {len(frames)} frames, and its transcript needs {needed}")
        else:
            yield key, None


@functools.cache
def _least_frames(hmm: Hmm) -> int:
    reached = {0}
    for frames in range(1, len(hmm)):
        reached = {target for state in reached for target, _ in hmm[state].transitions}
        if len(hmm) - 1 in reached:
            return frames
    return len(hmm)
