"""Starts a run: saves its settings, checks the stages that it skips, and prints shell variables.

run.sh keeps a copy of the settings for each stage that it finishes. A skipped stage counts only
if its copy agrees with this run in every setting that bears on it.
"""

import argparse
import dataclasses
import logging
import shlex
from pathlib import Path
from typing import Any

from settings import Settings, merged_settings

from pyspk.errors import InputError, listing
from pyspk.output import Output
from pyspk.records import format_record, read_record

log = logging.getLogger("pyspk.recipe")

BUILDS_ON = {2: 1, 3: 2, 4: 3, 5: 4, 6: 5, 7: 2, 8: 7, 9: 1}
FIRST_USED_BY = {
    1: "corpus_dir layout lexicon word_states sample_rate conditions further_conditions background "
    "folds training_takes adaptation_take adaptation_words further_adaptation_words "
    "recognition_systems recognition_takes enrolment_takes verification_takes",
    2: "default_mfcc_config mfcc_config lpcc_config",
    4: "default_leaves default_gaussians leaves gaussians",
    5: "mllr_forms mllr_prior_frames",
    7: "verification_methods",
}
DECODING, VERIFICATION, REPORT = 6, 8, 9


def lineage(stage: int) -> list[int]:
    """The stages that lead up to `stage`, and then that one."""
    return [*lineage(BUILDS_ON[stage]), stage] if stage in BUILDS_ON else [stage]


def applicable_stages(settings: Settings) -> set[int]:
    needs = {3: settings.runs("paper")} | dict.fromkeys((4, 5, 6), bool(settings.fold_names))
    needs |= dict.fromkeys((7, 8), bool(settings.verification_methods))
    return {stage for stage in range(REPORT + 1) if needs.get(stage, True)}


def finished_with(exp: Path, stage: int) -> dict[str, Any]:
    path = exp / ".stages" / f"{stage}.json"
    return read_record(path, "run.sh") if path.exists() else {}


def fault_of(stage: int, values: dict[str, Any], exp: Path) -> str | None:
    """Why the outputs of a skipped stage cannot be used, if there is a reason."""
    if not (earlier := finished_with(exp, stage)):
        return f"stage {stage} has not finished in {exp}"
    names = [name for step in lineage(stage) for name in FIRST_USED_BY.get(step, "").split()]
    changed = [name for name in names if values[name] != earlier.get(name)]
    return f"stage {stage} ran with other {listing(changed)}" if changed else None


def shell_assignments(settings: Settings, reported: dict[int, bool]) -> str:
    names = (
        "layout lexicon word_states sample_rate default_mfcc_config mfcc_config lpcc_config "
        "default_leaves default_gaussians leaves gaussians credit background"
    )
    scalars = {name: getattr(settings, name) for name in names.split()}
    flags = {
        "recognises": bool(settings.fold_names),
        "runs_paper": settings.runs("paper"),
        "runs_default": settings.runs("default"),
        "verifies": bool(settings.verification_methods),
        "has_hypotheses": reported[DECODING],
        "has_scores": reported[VERIFICATION],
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
    for option in ("--config", "--corpus-dir", "--test-takes"):
        parser.add_argument(option, default="")
    parser.add_argument("corpus")
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("exp", type=Path)
    args = parser.parse_args()

    settings = merged_settings(args.corpus, args.config, args.test_takes)
    values = dataclasses.asdict(settings)
    # Only stage 1 reads the corpus, so later stages need not be told again where it was.
    inherited = finished_with(args.exp, 1).get("corpus_dir", "") if args.first > 1 else ""
    values["corpus_dir"] = str(Path(args.corpus_dir).resolve()) if args.corpus_dir else inherited

    applicable = applicable_stages(settings)
    running = applicable & set(range(args.first, args.last + 1))
    for stage in sorted(
        {step for last in running for step in lineage(last)} & applicable - running
    ):
        if fault := fault_of(stage, values, args.exp):
            raise InputError(f"{fault}; start from --stage {stage if stage > 1 else 0}")
    reported = dict.fromkeys((DECODING, VERIFICATION), False)
    for stage in sorted(reported.keys() & applicable):
        fault = None if stage in running else fault_of(stage, values, args.exp)
        reported[stage] = not fault
        if fault and REPORT in running:
            log.info("%s, so the report will leave it out", fault)

    with Output(args.exp, "settings", {}) as output:
        output.write("settings.json", format_record(values))
    print(shell_assignments(settings, reported))


if __name__ == "__main__":
    main()
