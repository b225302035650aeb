"""Starts a run: saves its settings, checks the stages that it skips, and prints shell variables.

For each stage that it finishes, run.sh keeps a copy of the settings and a ledger of the files. A
skipped stage counts only if those files, and every setting that bears on it, are still the same.
"""

import argparse
import dataclasses
import functools
import logging
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any

from settings import PLAN, Settings, merged_settings

from pyspk import ledger
from pyspk.errors import InputError, listing
from pyspk.output import Output, lock
from pyspk.records import format_record, read_record

log = logging.getLogger("pyspk.recipe")

BUILDS_ON = {2: 1, 3: 2, 4: 3, 5: 4, 6: 5, 7: 2, 8: 7, 9: 1}
FIRST_USED_BY = {
    1: "corpus_dir layout pattern table lexicon word_states word_loop sample_rate conditions "
    "further_conditions background folds training_takes adaptation_take adaptation_words "
    "further_adaptation_words recognition_systems recognition_takes enrolment_takes "
    "verification_takes",
    2: "default_mfcc_config mfcc_config lpcc_config",
    4: "default_leaves default_gaussians leaves gaussians",
    5: "mllr_forms mllr_prior_frames",
    7: "verification_methods",
}
DECODING, VERIFICATION, REPORT = 6, 8, 9
TASKS = {DECODING: "Recognition", VERIFICATION: "Verification"}
LOCK_DESCRIPTOR = 9  # run.sh keeps it open, and with it the lock, until all its steps have ended


def lineage(stage: int) -> list[int]:
    """The stages that lead up to `stage`, and then that one."""
    return [*lineage(BUILDS_ON[stage]), stage] if stage in BUILDS_ON else [stage]


def applicable_stages(settings: Settings) -> set[int]:
    needs = {3: settings.runs("paper")} | dict.fromkeys((4, 5, 6), bool(settings.fold_names))
    needs |= dict.fromkeys((7, 8), bool(settings.verification_methods))
    return {stage for stage in range(REPORT + 1) if needs.get(stage, True)}


def finished_with(exp: Path, stage: int) -> dict[str, Any]:
    """The settings as they were asked for, before any plan."""
    path = exp / ".stages" / f"{stage}.json"
    saved = read_record(path, "run.sh") if path.exists() else {}
    return saved | saved.get("asked", {})


def fault_of(stage: int, asked: dict[str, Any], exp: Path) -> str | None:
    """Why the outputs of a skipped stage cannot be used, if there is a reason."""
    if not (earlier := finished_with(exp, stage)):
        return f"stage {stage} has not finished in {exp}"
    names = [name for step in lineage(stage) for name in FIRST_USED_BY.get(step, "").split()]
    if changed := [name for name in names if asked[name] != earlier.get(name, asked[name])]:
        return f"stage {stage} ran with other {listing(changed)}"
    change = ledger.what_changed(exp / ".stages" / str(stage))
    return change and f"stage {stage} is out of date: {change}"


def check_skipped_stages(
    running: Collection[int], applicable: set[int], asked: dict[str, Any], exp: Path
) -> dict[int, str]:
    """Returns why the report must leave out the results of a task, by its last stage."""

    @functools.cache
    def advice(stage: int) -> str | None:
        if stage in BUILDS_ON and (earlier := advice(BUILDS_ON[stage])):
            return earlier
        is_skipped = stage > 0 and stage in applicable and stage not in running
        fault = is_skipped and fault_of(stage, asked, exp)
        return f"{fault}; start from --stage {stage if stage > 1 else 0}" if fault else None

    for stage in sorted(running):
        if needed := advice(stage):
            raise InputError(needed)
    tasks = [stage for stage in TASKS if stage in applicable]
    lacking = {stage: needed for stage in tasks if REPORT in running and (needed := advice(stage))}
    if lacking and len(lacking) == len(tasks):
        raise InputError(f"there is nothing to report: {lacking[min(lacking)]}")
    return {
        stage: f"{TASKS[stage]} is left out of the report, because {needed}."
        for stage, needed in lacking.items()
    }


def noise_notes(settings: Settings) -> list[str]:
    return [
        f"“{name}” adds {noise.get('noise', 'white noise')} at an SNR of {noise['snr']:g} dB."
        for name, noise in settings.all_conditions.items()
        if name != "clean"
    ]


def shell_assignments(settings: Settings, omissions: dict[int, str]) -> str:
    names = (
        "layout lexicon word_states sample_rate default_mfcc_config mfcc_config lpcc_config "
        "default_leaves default_gaussians leaves gaussians credit background"
    )
    scalars = {name: getattr(settings, name) for name in names.split()}
    scalars["remarks"] = " ".join([*noise_notes(settings), *omissions.values()])
    flags = {
        "skips_bad": settings.skip_bad,
        "word_loop": settings.word_loop,
        "recognises": bool(settings.fold_names),
        "runs_paper": settings.runs("paper"),
        "runs_default": settings.runs("default"),
        "verifies": bool(settings.verification_methods),
        "has_hypotheses": bool(settings.fold_names) and DECODING not in omissions,
        "has_scores": bool(settings.verification_methods) and VERIFICATION not in omissions,
    }
    scalars |= {name: str(flag).lower() for name, flag in flags.items()}
    arrays: dict[str, list[Any]] = {
        "conditions": list(settings.conditions),
        "all_conditions": list(settings.all_conditions),
        "snrs": [noise.get("snr", "") for noise in settings.all_conditions.values()],
        "folds": settings.fold_names,
        "adaptation_words": settings.adaptation_words,
        "verification_methods": settings.verification_methods,
    }
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in scalars.items()]
    lines += [f"{name}=({shlex.join(map(str, items))})" for name, items in arrays.items()]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--config", "--corpus-dir", "--test-takes", "--pattern", "--skip-bad"):
        parser.add_argument(option, default="")
    parser.add_argument("--planned", action="store_true", help="stage 1 has just made its plan")
    parser.add_argument("corpus")
    for name, kind in (("first", int), ("last", int), ("data", Path), ("exp", Path)):
        parser.add_argument(name, type=kind)
    args = parser.parse_args()
    lock(LOCK_DESCRIPTOR, args.exp)

    # Only stage 1 reads the corpus, so later stages need not be told again where and how it is.
    inherited = finished_with(args.exp, 1) if args.first > 1 else {}
    args.pattern = args.pattern or inherited.get("pattern", "")
    settings = merged_settings(args.corpus, args.config, vars(args))
    corpus_dir = args.corpus_dir and str(Path(args.corpus_dir).resolve())
    asked = dataclasses.asdict(settings)
    asked["corpus_dir"] = corpus_dir or inherited.get("corpus_dir", "")
    if settings.layout == "folder" and args.first <= 1 and not corpus_dir:
        raise InputError("--corpus folder needs --corpus-dir, the folder of your recordings")

    plan_file = args.data / "local" / PLAN
    is_planned = (args.planned or inherited) and plan_file.exists()
    plan = read_record(plan_file, "stage 1") if is_planned else {}
    settings = dataclasses.replace(settings, **plan)
    applicable = applicable_stages(settings)
    running = applicable & set(range(args.first, args.last + 1))
    omissions = check_skipped_stages(running, applicable, asked, args.exp)
    for omission in omissions.values():
        log.warning("%s", omission)

    with Output(args.exp, "settings", {}) as output:
        saved = asked | plan | {"asked": {name: asked[name] for name in plan}}
        output.write("settings.json", format_record(saved))
    print(shell_assignments(settings, omissions))


if __name__ == "__main__":
    main()
