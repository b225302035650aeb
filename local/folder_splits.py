"""Splitting a user's recordings for each task, as far as their speakers and takes allow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from folder_files import Take, id_parts
from folder_words import Vocabulary
from preparation import fold_files, id_list, trial_files
from settings import NUM_FOLDS, Settings

from pyspk.errors import InputError, listing
from pyspk.kaldi.data_tools import spread
from pyspk.kaldi.text import format_keyed, format_rows
from pyspk.kaldi.trials import Trial
from pyspk.verification.background_training import LEAST_SPEAKERS

Key = TypeVar("Key", str, tuple[str, str])

PHONE_STATES = 3
ENROLMENT_TAKES = 3
MOST_RIVALS = 200  # of each kind, for one model


@dataclass(frozen=True)
class Split:
    summary: str
    settings: Mapping[str, Any]  # those that the data decides
    files: Mapping[str, str] = field(default_factory=dict)


def grouped(takes: Sequence[Take], key: Callable[[Take], Key]) -> dict[Key, list[Take]]:
    groups: dict[Key, list[Take]] = {}
    for take in takes:
        groups.setdefault(key(take), []).append(take)
    return dict(sorted(groups.items()))


def model_ids(takes: Sequence[Take]) -> dict[str, str]:
    """By take: `speaker-phrase`."""
    speakers, phrases = id_parts({t.speaker for t in takes}), id_parts({t.phrase for t in takes})
    return {t.id: f"{speakers[t.speaker]}-{phrases[t.phrase]}".removesuffix("-") for t in takes}


def split_for_recognition(
    takes: Sequence[Take], vocabulary: Vocabulary | str, settings: Settings
) -> Split:
    by_speaker = grouped(takes, lambda take: take.speaker)
    # One recording cannot both adapt and test.
    testable = [name for name, own in by_speaker.items() if len(own) > 1] or list(by_speaker)
    count = min(NUM_FOLDS, len(testable))
    tested = {k: testable[k::count] for k in settings.folds if k < count}
    if len(by_speaker) < 2:
        vocabulary = "it needs two speakers, one to train on and one to test"
    elif not tested:
        vocabulary = f"the setting `folds` names no fold from 0 to {count - 1}"
    if isinstance(vocabulary, str):
        return Split(f"Recognition is skipped: {vocabulary}.", {"folds": []})

    most = max(settings.all_adaptation_words)
    pools = {name: _adaptation_pool(own, most) for name, own in by_speaker.items()}
    most = max(len(pools[name]) for names in tested.values() for name in names)
    amounts = sorted({min(amount, most) for amount in settings.adaptation_words})
    further = sorted({min(amount, most) for amount in settings.further_adaptation_words})
    everything = sorted({*amounts, *further})
    files, references = {"recognition.list": id_list(take.id for take in takes)}, dict[str, str]()
    for fold, names in tested.items():
        adapting = [[take.id for take in pools[name][:most]] for name in names]
        spent = {key for keys in adapting for key in keys}
        tests = [take for name in names for take in by_speaker[name] if take.id not in spent]
        train = [take.id for name in by_speaker.keys() - names for take in by_speaker[name]]
        files |= fold_files(fold, train, adapting, [take.id for take in tests], everything)
        references |= {take.id: vocabulary.transcript(take) for take in tests}
    lexicon = vocabulary.lexicon
    rows = [(word, *phones) for word in sorted(lexicon) for phones in lexicon[word]]
    files |= {"test_text": format_keyed(references), "dict/lexicon.txt": format_rows(rows)}

    decided: dict[str, Any] = {
        "folds": list(tested),
        "adaptation_words": amounts,
        "further_adaptation_words": further,
        "word_loop": not vocabulary.is_of_phrases,
        "word_states": settings.word_states if vocabulary.has_whole_words else PHONE_STATES,
    }
    sentences = [f"Recognition hears {vocabulary.description}."]
    sentences += [f"Fold {k} tests {listing(names)}." for k, names in tested.items()]
    sentences.append(
        f"Each trains on the other speakers. A speaker adapts on the first take of up to "
        f"{most} phrases, and is tested on the other recordings: {len(references):,} in all."
    )
    if lone := sorted(by_speaker.keys() - testable):
        sentences.append(f"With one recording each, these only train: {listing(lone)}.")
    if not vocabulary.is_of_phrases and settings.runs("paper"):
        decided["recognition_systems"] = ["default"]
        sentences.append("The published recogniser is skipped: it is for a closed set of phrases.")
    return Split(" ".join(sentences), decided, files)


def _adaptation_pool(takes: Sequence[Take], most: int) -> list[Take]:
    """The first take of each phrase, as long as half of the speaker's takes remain to test."""
    firsts = [own[0] for own in grouped(takes, lambda take: take.phrase).values()]
    return firsts[: min(most, len(takes) // 2)]


def split_for_verification(takes: Sequence[Take], settings: Settings) -> Split:
    def skipped(reason: str) -> Split:
        return Split(f"Verification is skipped: {reason}.", {"verification_methods": []})

    speakers, model_of = sorted({take.speaker for take in takes}), model_ids(takes)
    held_out = set(speakers[::NUM_FOLDS] if settings.background == "held_out" else ())
    if held_out and len(held_out) < LEAST_SPEAKERS:
        raise InputError(
            f"`background: held_out` trains on every third speaker, and needs {LEAST_SPEAKERS} "
            f"of those, not {len(held_out)}"
        )
    groups = grouped(
        [take for take in takes if take.speaker not in held_out], lambda t: (t.speaker, t.phrase)
    )
    enrolled = {k: own[: min(ENROLMENT_TAKES, len(own) - 1)] for k, own in groups.items()}
    phrases = {phrase for (_, phrase), own in enrolled.items() if own}
    if not phrases:
        return skipped("no speaker says a short phrase twice, once to enrol and once to test")
    tests = [t for k, own in groups.items() if k[1] in phrases for t in own[len(enrolled[k]) :]]
    models = {model_of[own[0].id]: own for own in enrolled.values() if own}

    def trials(kin: Callable[[Take], str]) -> list[Trial]:
        """Each model against its own tests, and against the others that share its `kin`."""
        pools, found = {k: [t.id for t in own] for k, own in grouped(tests, kin).items()}, []
        for model, (take, *_) in models.items():
            found += [Trial(model, key, True) for key in pools[kin(take)] if model_of[key] == model]
            rivals = [key for key in pools[kin(take)] if model_of[key] != model]
            found += [Trial(model, key, False) for key in spread(rivals, MOST_RIVALS)]
        return found

    kinds = {"impostor": trials(lambda t: t.phrase), "wrong_phrase": trials(lambda t: t.speaker)}
    rivals = {kind: sum(not trial.is_target for trial in kinds[kind]) for kind in kinds}
    if not rivals["impostor"]:
        speaker_of = {take.id: take.speaker for take in takes}
        kinds["stranger"] = [
            trial
            for trial in trials(lambda take: "")
            if trial.is_target or speaker_of[trial.utterance] != models[trial.model][0].speaker
        ]
        rivals["stranger"] = sum(not trial.is_target for trial in kinds["stranger"])
    if not (kinds := {kind: kinds[kind] for kind in kinds if rivals[kind]}):
        return skipped("only one phrase of one speaker is repeated, so nothing is to be rejected")

    files = trial_files(kinds) | {
        "background.list": id_list(take.id for take in takes if take.speaker in held_out),
        "enroll.list": id_list(take.id for own in models.values() for take in own),
        "verify.list": id_list(take.id for take in tests),
    }
    true = sum(model_of[take.id] in models for take in tests)
    against = listing(f"{rivals[kind]:,} {kind.replace('_', '-')}" for kind in kinds)
    sentences = [
        f"Verification enrols {len(models):,} passphrases on their first {ENROLMENT_TAKES} takes, "
        f"and tests on the rest: {true:,} true trials, against {against} trials."
    ]
    if few := [model for model, own in models.items() if len(own) < ENROLMENT_TAKES]:
        sentences.append(f"To leave one to test, fewer takes enrol {listing(few)}.")
    if lone := sum(not own for own in enrolled.values()):
        sentences.append(f"Phrases that their speaker says only once are not enrolled: {lone:,}.")
    if "stranger" in kinds:
        sentences.append(
            "No one says another's phrase, so strangers say their own: an easier test."
        )
    if phrases == {""}:
        sentences.append("Without transcripts, all recordings are taken to be of one phrase.")
    if held_out:
        sentences.append(f"The background is trained on {listing(sorted(held_out))}.")
    if not settings.verification_methods:
        sentences = ["Verification is skipped: the setting `verification_methods` is empty."]
    return Split(" ".join(sentences), {}, files)
