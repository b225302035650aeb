"""The report's tables of the worst speakers and trials."""

from collections import Counter

import numpy as np

from pyspk.evaluation.blocks import Table
from pyspk.evaluation.results import Results, conditions_of
from pyspk.verification.enrolled_voiceprints import METHOD
from pyspk.verification.passphrase import REJECTED

ROWS = 5


def worst_recognised(results: Results) -> Table:
    system = min((cell[0] for cell in results.recognition), key=lambda s: (s != "default", s))
    own = [cell for cell in results.recognition if cell[0] == system]
    words, rows = max(cell[2] for cell in own), []
    for condition in conditions_of(cell for cell in own if cell[2] == words)[:2]:
        cell = system, condition, words
        errors = results.by_speaker[cell]
        for name in sorted(errors, key=lambda name: -errors[name].percent)[:ROWS]:
            mistakes = Counter(
                m[1:] for m in results.mistakes[cell] if results.speakers[m[0]] == name
            )
            for (said, heard), times in mistakes.most_common(1):
                figures = [str(times), f"{errors[name].percent:.1f}"]
                rows.append([condition, name, _short(said), _short(heard), *figures])
    caption = (
        f"With the system “{system}”, after {words} adaptation words; their commonest mistakes."
    )
    header = ["Condition", "Speaker", "Said", "Heard", "Times", "WER %"]
    return Table("The hardest speakers to recognise", caption, header, rows, text_columns=4)


def worst_verified(results: Results) -> Table:
    system, condition = _main_test(results)
    kind = results.kinds_of_trial[0]
    trials, pairs = results.trials[system, condition, kind], results.pairs[kind]
    threshold = results.thresholds.get(system, trials.equal_error_threshold())
    tests, rejected, accepted = Counter[str](), Counter[str](), Counter[str]()
    for trial, is_accepted in zip(pairs, (trials.scores > threshold).tolist(), strict=True):
        speaker = results.speakers.get(trial.utterance, trial.utterance)
        tests[speaker] += bool(trial.is_target)
        rejected[speaker] += bool(trial.is_target) and not is_accepted
        accepted[speaker] += not trial.is_target and is_accepted
    worst = sorted(+rejected, key=lambda name: -rejected[name] / tests[name])[:ROWS]
    own = "its own threshold" if system in results.thresholds else "the threshold of its EER"
    return Table(
        "The speakers who are rejected most",
        f"By the system “{system}” at {own}, on {condition} speech.",
        ["Speaker", "True trials", "Rejected %", f"Passed as {kind.replace('_', ' ')}"],
        [
            [n, f"{tests[n]}", f"{100 * rejected[n] / tests[n]:.1f}", f"{accepted[n]}"]
            for n in worst
        ],
    )


def worst_trials(results: Results) -> Table:
    (system, condition), rows = _main_test(results), []
    for kind in ("true", *results.kinds_of_trial):
        listed = results.kinds_of_trial[0] if kind == "true" else kind
        trials, sign = results.trials[system, condition, listed], 1 if kind == "true" else -1
        own = np.flatnonzero(trials.is_target == (kind == "true"))
        for index in own[np.argsort(sign * trials.scores[own], kind="stable")[:ROWS]]:
            score, (model, key, _) = trials.scores[index], results.pairs[listed][index]
            shown = f"{score:.2f}" if score > REJECTED else "rejected outright"
            rows.append([kind.replace("_", " "), model, key, shown])
    caption = (
        f"The lowest true scores of the system “{system}” on {condition} speech, and the highest "
        "of the others."
    )
    if system == METHOD:
        caption += (
            " To see why: pyspk plot trial --model-dir exp/CORPUS/passphrases/default "
            "--data data/CORPUS/clean --id MODEL TEST why.png"
        )
    return Table("The worst trials", caption, ["Trial", "Model", "Test", "Score"], rows, 3)


def _main_test(results: Results) -> tuple[str, str]:
    system = results.main_verifier
    return system, conditions_of(key for key in results.trials if key[0] == system)[0]


def _short(words: str) -> str:
    return f"{words[:45]}…" if len(words) > 46 else words or "nothing"
