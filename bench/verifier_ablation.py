"""What each part of the default verifier is worth, on the two folds that it was developed on.

Each fold trains the background for the other. Prints EER %, impostor / wrong phrase.
"""

import argparse
import itertools
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from asc import ENROLMENT_TAKES, RATE, TEST_TAKES, Corpus, enrol, hear, measures, score

from pyspk.features.audio import Audio
from pyspk.features.noise import add_noise, generator_for
from pyspk.verification.background import Background
from pyspk.verification.background_training import fit_fusions, measure_trials
from pyspk.verification.comparison import CUES
from pyspk.verification.design import Design
from pyspk.verification.trial_plan import Label

DESIGNS = {
    "The whole system": Design(),
    "A state for every 2 frames": Design(frames_per_state=2, stay_cost=0.05),
    "A state for every 4 frames": Design(frames_per_state=4, stay_cost=0),
    "A state for every peak of the variation": Design(frames_per_state=0, stay_cost=0),
    "Euclidean distance": Design(metric="euclidean"),
    "Diagonal distance": Design(metric="diagonal"),
    "No shared noise floor": Design(matches_floors=False),
    "Equal weights for all frames": Design(audible=1e-6),
}
OMISSIONS = {
    "Without rarity": ("rarity",),
    "Without scatter": ("scatter",),
    "Without the timing cues": ("shortfall", "rhythm"),
    "Without any phrase cue": tuple(set(CUES) - {"nearest", "rarity", "takes"}),
}


def error_rates(corpus: Corpus, background: Background, speakers: Sequence[str]) -> list[float]:
    design, words, rates = background.design, corpus.words, []
    pairs = list(itertools.product(speakers, words))
    models = {
        pair: enrol([corpus.take(*pair, k) for k in ENROLMENT_TAKES], design) for pair in pairs
    }
    for is_noisy in (False, True):
        targets, impostors, wrong_phrases = [], [], []
        for (speaker, word), take in itertools.product(pairs, TEST_TAKES):
            samples, key = corpus.take(speaker, word, take), f"{speaker}-{word}-{take:02d}"
            speech = hear(
                add_noise(samples, 15, generator_for(key, "noise")) if is_noisy else samples, design
            )
            others = [
                words[(words.index(word) + step) % len(words)] for step in range(1, len(words), 4)
            ]
            targets.append(score(background, models[speaker, word], speech))
            impostors += [
                score(background, models[s, word], speech) for s in speakers if s != speaker
            ]
            wrong_phrases += [score(background, models[speaker, other], speech) for other in others]
        rates += [
            measures(targets, rivals, 0)["eer_percent"] for rivals in (impostors, wrong_phrases)
        ]
    return rates


def rows_for(name: str, work: Path) -> list[str]:
    corpus = Corpus(work)
    variants = {name: (), **(OMISSIONS if DESIGNS[name] == Design() else {})}
    rates: dict[str, list[list[float]]] = {variant: [] for variant in variants}
    for trained, tested in itertools.permutations(corpus.folds[:2]):
        takes = list(itertools.product(trained, corpus.words, range(1, 6)))
        recordings = [Audio(corpus.take(*take), RATE) for take in takes]
        measured = measure_trials(recordings, [Label(*take[:2]) for take in takes], DESIGNS[name])
        for variant, without in variants.items():
            rates[variant].append(error_rates(corpus, fit_fusions(measured, without), tested))
    return [
        "| {} | {:.2f} / {:.2f} | {:.2f} / {:.2f} |".format(v, *np.mean(rates[v], axis=0))
        for v in variants
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the work directory of an ASC run")
    work = parser.parse_args().work
    print("| | Clean | Noisy |\n|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for rows in pool.map(rows_for, DESIGNS, itertools.repeat(work)):
            print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
