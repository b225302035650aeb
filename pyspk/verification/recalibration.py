"""Calibrating a background model anew, on a folder of the user's own recordings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyspk.errors import InputError, concerning
from pyspk.features.recordings import load
from pyspk.parallel import progress
from pyspk.verification.background import Background
from pyspk.verification.calibration import Calibration
from pyspk.verification.design import Design
from pyspk.verification.enrolment import analyse_take, screen
from pyspk.verification.speech import MAX_SECONDS, Speech
from pyspk.verification.trial_plan import IMPOSTOR, TARGET, WRONG_PHRASE, Label, plan_trials
from pyspk.verification.voiceprint import Voiceprint

LAYOUT = "<speaker>/<phrase>/<take>"
LEAST_SPEAKERS, LEAST_TRUE_TRIALS, LEAST_IMPOSTOR_TRIALS = 3, 20, 100
MAX_PHRASES, RIVALS_PER_ENROLMENT = 500, 20
TAKE_COUNTS = (3, 3)


@dataclass(frozen=True)
class CalibrationReport:
    """The trials that a calibration rests on, and their errors at the verifier's threshold."""

    true_trials: int
    impostor_trials: int
    wrong_phrase_trials: int
    threshold: float
    false_rejection_rate: float


def calibrate_on_folder(
    background: Background, folder: Path, false_accept_rate: float
) -> tuple[Calibration, CalibrationReport]:
    labels, takes = _read_folder(folder, background.design)
    if len({label.speaker for label in labels}) < LEAST_SPEAKERS:
        raise InputError(
            f"{folder} needs recordings of {LEAST_SPEAKERS} speakers or more, as {LAYOUT}"
        )

    scores: dict[int, list[float]] = {TARGET: [], IMPOSTOR: [], WRONG_PHRASE: []}
    random = np.random.default_rng(0)
    with concerning(folder):
        plan = list(plan_trials(labels, TAKE_COUNTS, RIVALS_PER_ENROLMENT, MAX_PHRASES, random))
        for enrolment in progress(plan, "scoring", len(plan)):
            voiceprint = Voiceprint.build([takes[i] for i in enrolment.takes], background.design)
            for kind, index in enrolment.tests:
                scores[kind].append(background.raw_score(voiceprint, takes[index]))
        targets, impostors, wrong_phrases = map(np.array, scores.values())
        if len(targets) < LEAST_TRUE_TRIALS or len(impostors) < LEAST_IMPOSTOR_TRIALS:
            raise InputError(
                f"gives {len(targets)} true and {len(impostors)} impostor trials, and needs "
                f"{LEAST_TRUE_TRIALS} and {LEAST_IMPOSTOR_TRIALS}; record more speakers saying "
                "the same phrases"
            )
        calibration = Calibration.fit(targets, [s for s in (impostors, wrong_phrases) if len(s)])
    threshold = calibration.threshold(false_accept_rate)
    rejected = float(np.mean(calibration.scale * targets + calibration.offset <= threshold))
    report = CalibrationReport(
        len(targets), len(impostors), len(wrong_phrases), threshold, rejected
    )
    return calibration, report


def _read_folder(folder: Path, design: Design) -> tuple[list[Label], list[Speech]]:
    patterns = ("/".join(["[!.]*"] * depth) for depth in range(1, 5))  # rglob skips linked folders
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    labels, takes = {}, dict[str, Speech | str]()
    for path in progress(paths, "reading", len(paths)):
        name, parts = str(path), path.relative_to(folder).parts
        if len(parts) != 3:
            takes[name] = f"is not at {LAYOUT}"
            continue
        labels[name] = Label(*parts[:2])
        try:
            takes[name] = analyse_take(load(path, MAX_SECONDS), design)
        except InputError as error:
            takes[name] = f"is unreadable ({error})"
    usable, _ = screen(takes, labels, design)
    return [labels[name] for name in usable], list(usable.values())
