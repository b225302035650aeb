"""The default verifier on what apps record, on long phrases, on junk, and in a large store."""

import argparse
import itertools
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from asc import ENROLMENT_TAKES, RATE, TEST_TAKES, Corpus, enrol, hear, measures, score

from pyspk import Verifier
from pyspk.arrays import Floats
from pyspk.features.audio import Audio, read_audio
from pyspk.features.noise import telephone_band
from pyspk.verification.background import Background
from pyspk.verification.store import Store

RANDOM = np.random.default_rng(0)
PAD = 12000  # 1.5 s
STORE_SIZE = 10_000
Phrase = tuple[str, ...]


def padded_and_tapped(samples: Floats) -> Floats:
    """Noise like the recording's own on each side, with a tap louder than the speech in each."""
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    quiet = frames[np.argsort(frames.var(axis=1))[:8]]
    shape = np.sqrt(np.mean(abs(np.fft.rfft(quiet * np.hanning(160))) ** 2, axis=0))
    gains = np.interp(np.linspace(0, 80, PAD + 1), np.arange(81), shape)
    room = np.fft.irfft(np.fft.rfft(RANDOM.normal(size=2 * PAD)) * gains)
    room *= quiet.std() / (room.std() or 1)
    for start in (RANDOM.integers(PAD - 1600), PAD + RANDOM.integers(PAD - 1600)):
        tap = RANDOM.normal(size=1600) * np.exp(-np.arange(1600) / RANDOM.uniform(30, 200))
        room[start : start + 1600] += 1.5 * abs(samples).max() * tap / abs(tap).max()
    return np.concatenate([room[:PAD], samples, room[PAD:]])


def report_trials(
    corpus: Corpus,
    background: Background,
    phrases: Sequence[Phrase],
    changes: dict[str, Callable[[Floats], Floats]],
) -> None:
    design, threshold = background.design, background.calibration.threshold(0.01)
    pairs = list(itertools.product(corpus.folds[1] + corpus.folds[2], phrases))

    def say(speaker: str, phrase: Phrase, take: int) -> Floats:
        return np.concatenate([corpus.take(speaker, word, take) for word in phrase])

    models = {pair: enrol([say(*pair, take) for take in ENROLMENT_TAKES], design) for pair in pairs}
    for name, change in changes.items():
        targets: list[float] = []
        impostors: list[float] = []
        for (speaker, phrase), take in itertools.product(pairs, TEST_TAKES):
            speech = hear(change(say(speaker, phrase, take)), design)
            for claimed in corpus.folds[1] + corpus.folds[2]:
                value = score(background, models[claimed, phrase], speech)
                (targets if claimed == speaker else impostors).append(value)
        print(name, {k: round(v, 2) for k, v in measures(targets, impostors, threshold).items()})

    def halved(samples: Floats, second: bool) -> Floats:
        speech = hear(samples, design)
        assert speech
        # By how far frames stand out, so that a faint tail does not pass for half of the phrase.
        heights = np.log1p(speech.spectra[speech.span].clip(0) / speech.floor).mean(axis=1)
        frame = int(np.searchsorted(heights.cumsum(), heights.sum() / 2))
        middle = (speech.first_frame + speech.span.start + frame + 1) * RATE // 100
        return samples[middle:] if second else samples[:middle]

    swell = np.hanning(RATE) ** 4
    fakes: dict[str, Callable[[str, Phrase], Floats]] = {
        "first half": lambda s, p: halved(say(s, p, 4), False),
        "second half": lambda s, p: halved(say(s, p, 5), True),
        "last word wrong": lambda s, p: say(
            s, (*p[:-1], corpus.words[corpus.words.index(p[-1]) - 9]), 4
        ),
        "steady noise": lambda *_: RANDOM.normal(size=RATE),
        "burst of noise": lambda *_: RANDOM.normal(size=RATE) * (swell + 0.01),
        "tone": lambda *_: np.sin(RANDOM.uniform(0.05, 3) * np.arange(RATE)) * swell,
    }
    for name, fake in fakes.items():
        scores = [score(background, models[pair], hear(fake(*pair), design)) for pair in pairs]
        print(f"  {name}: {sum(value > threshold for value in scores)} of {len(scores)} accepted")


def report_large_store(corpus: Corpus, directory: Path) -> None:
    """Fold 1 enrols, and fold 2 are strangers who say the same words.

    Ten speakers give only 400 voiceprints, so the store is filled with their other triples of
    takes, and with the same voices made higher and lower.
    """
    background = Background.read(directory)
    triples = list(itertools.combinations((1, 2, 3, 4), 3))
    rates = (8000, 7750, 8250, 7500, 8500, 7250, 8750)
    variants = itertools.product(rates, triples, corpus.folds[1], corpus.words)
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        store.create(background)
        with store.transaction(writes=True) as writing:
            for rate, triple, speaker, word in itertools.islice(variants, STORE_SIZE):
                takes = [
                    Audio(corpus.take(speaker, word, k), rate).resampled(RATE).samples
                    for k in triple
                ]
                writing.put(f"{speaker} {word} {rate} {triple}", enrol(takes, background.design))
        verifier, started = Verifier(scratch), time.perf_counter()
        for fold, name, count in ((2, "strangers", 100), (1, "members", 30)):
            attempts = [
                (corpus.folds[fold][n % 10], corpus.words[(n * 7 + n // 10) % 40])
                for n in range(count)
            ]
            results = [verifier.identify((corpus.take(*attempt, 5), RATE)) for attempt in attempts]
            right = sum(
                (r.id or "").split()[:2] == list(a) for r, a in zip(results, attempts, strict=True)
            )
            print(f"{count} {name}: {sum(map(bool, results))} accepted, {right} rightly")
        seconds = (time.perf_counter() - started) / 130
        print(f"{STORE_SIZE} ids: threshold {results[0].threshold:.1f}, {seconds:.1f} s a call")


def report_shared_microphone(an4: Path) -> None:
    """AN4's speakers spelling one word, each enrolled from that take, by the shipped background."""
    background, takes = Background.read(), []
    for transcription in sorted(an4.glob("etc/*.transcription")):
        for key in re.findall(
            r"^(?:<s> )?P I T T S B U R G H (?:</s> )?\((.+)\)", transcription.read_text(), re.M
        ):
            takes.append(
                (
                    key.split("-")[1],
                    read_audio(str(next(an4.rglob(f"{key}.*")))).resampled(RATE).samples,
                )
            )
    heard = [
        (speaker, hear(take, background.design), enrol([take], background.design))
        for speaker, take in takes
    ]
    scores = [
        score(background, a[2], b[1]) for a, b in itertools.permutations(heard, 2) if a[0] != b[0]
    ]
    accepted = np.mean(np.array(scores) > background.calibration.threshold(0.01))
    print(f"AN4, {len(takes)} takes: {accepted:.2%} of {len(scores)} impostor trials accepted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("words", "phrases", "store", "an4"))
    parser.add_argument("directory", type=Path, help="the work directory of an ASC run, or AN4")
    args = parser.parse_args()
    if args.part == "an4":
        return report_shared_microphone(args.directory)
    corpus, directory = Corpus(args.directory), args.directory / "exp/asc/background"
    if args.part == "store":
        return report_large_store(corpus, directory)
    background, words = Background.read(directory), corpus.words
    if args.part == "words":
        changes: dict[str, Callable[[Floats], Floats]] = {
            "as recorded": np.asarray,
            "padded and tapped": padded_and_tapped,
            "telephone band": lambda samples: telephone_band(samples, RATE),
        }
        return report_trials(corpus, background, [(word,) for word in words], changes)
    for length in (2, 4):
        phrases = [tuple(words[first : first + length]) for first in range(0, len(words), length)]
        report_trials(corpus, background, phrases, {f"{length} words": np.asarray})


if __name__ == "__main__":
    main()
