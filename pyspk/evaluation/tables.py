"""The tables of the report: ours, beside the two papers'."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pyspk.evaluation.blocks import Table
from pyspk.evaluation.results import Results, conditions_of, is_published

# Park and Kim (2002): error reduction over MFCC with MLLR, %, matched and mismatched.
PUBLISHED_REDUCTION = {
    "ica_si": {"clean": 17.9, "noisy": 19.1},
    "ica_sd": {"clean": 12.0, "noisy": 0.0},
    "ica_oracle": {"clean": 35.4, "noisy": 35.9},  # the paper chose alpha on the test speech
}
# Kim and Kim (2003): EER %, and the mean log-likelihood of true trials.
PUBLISHED_VERIFICATION = {
    "kmeans": (1.92, -16.14),
    "level_building": (2.20, -16.29),
    "level_building_dtw": (1.44, -15.98),
    "energy_weighted": (1.35, None),
}
_CALIBRATED_COLUMNS = {  # each measure's title and decimals
    "eer_percent": ("EER %", 2),
    "min_dcf": ("minDCF", 2),
    "actual_dcf": ("Actual DCF", 2),
    "cllr": ("Cllr", 2),
    "false_accept_percent": ("False accepts %", 2),
    "false_reject_percent": ("False rejects %", 1),
}
FEW_TESTS = 200
_ABOUT = {
    "default_feature_only": " This adapts the features alone, as Kaldi's decoder can take them.",
    "default_unadapted": " This is the first pass, before unsupervised adaptation.",
}
_RECOGNITION_ORDER = ("mfcc", "ica_si", "ica_alpha", "ica_sd", "ica_smooth", "ica_oracle")


def recognition_tables(results: Results) -> Iterator[Table]:
    paper = [cell for cell in results.recognition if is_published(cell[0])]
    for system in sorted({cell[0] for cell in results.recognition.keys() - paper}):
        yield _system_table(results, system)
    if paper:
        of_paper = replace(results, recognition={cell: results.recognition[cell] for cell in paper})
        yield _word_error_table(of_paper)
        yield _error_reduction_table(of_paper)


def verification_tables(results: Results) -> Iterator[Table]:
    calibrated = [key for key, figures in results.verification.items() if "cllr" in figures]
    for condition in conditions_of(results.verification.keys() - calibrated):
        yield _verification_table(results, condition)
    for system in dict.fromkeys(system for system, _, _ in calibrated):
        yield _calibrated_table(results, system)


def _system_table(results: Results, system: str) -> Table:
    own = {cell: errors for cell, errors in results.recognition.items() if cell[0] == system}
    rows = []
    for cell in sorted(own, key=lambda cell: (conditions_of(own).index(cell[1]), cell[2])):
        errors, spread = own[cell], results.spread(cell)
        worst = _number(spread.get("worst_speaker_percent"), 1)
        rows.append([
            f"{cell[1]}, {cell[2]} word{'s' * (cell[2] != 1)}",
            _number(errors.percent, 2),
            _range(spread.get("interval")),
            _range(spread.get("change_interval")),
            f"{worst} ({spread['worst_speaker']})" if spread else worst,
            f"{errors.insertions} / {errors.deletions} / {errors.substitutions}",
        ])  # fmt: skip
    return Table(
        f"Recognition: {system}",
        f"On {errors.words:,} test words, by condition and transcribed adaptation words. Intervals "
        "are 95%, from a bootstrap over speakers; the change is in points against 0 words."
        + _ABOUT.get(system, "")
        + _caution(errors.words),
        ["Test", "WER %", "Interval", "Change", "Worst speaker", "Ins / del / sub"],
        rows,
    )


def _word_error_table(results: Results) -> Table:
    conditions = conditions_of(results.recognition)
    amounts = sorted({words for _, _, words in results.recognition})
    percent = {key: errors.percent for key, errors in results.recognition.items()}

    def cell(system: str, words: int) -> str:
        return " / ".join(_number(percent.get((system, c, words)), 2) for c in conditions)

    tests = max(errors.words for errors in results.recognition.values())
    return Table(
        "Word error rate of the published recogniser",
        f"WER %, {' / '.join(conditions)}, on {tests:,} test words, by the number of adaptation "
        "words. ica_si, ica_sd and ica_smooth use W_SI, W_SD and W_smooth; full and diag are the "
        "form of MLLR; sat trains on each speaker's own W_SD. Oracle rows choose each speaker's "
        "alpha on the test speech: they are bounds." + _caution(tests),
        ["System", *(f"{words} words" for words in amounts)],
        [[system, *(cell(system, n) for n in amounts)] for system in _recognisers(results)],
    )


def _error_reduction_table(results: Results) -> Table:
    conditions = conditions_of(results.recognition)
    words = max(words for _, _, words in results.recognition)
    rows = []
    for system in _recognisers(results):
        if not system.startswith(("mfcc", "ica_alpha")):
            ours = [_number(results.error_reduction(system, c, words), 1) for c in conditions]
            published = PUBLISHED_REDUCTION.get(system.rpartition("_")[0], {})
            theirs = " / ".join(_number(value, 1) for value in published.values())
            rows.append([system, *ours, theirs or "-"])
    return Table(
        "Error reduction over MFCC",
        f"The percentage of MFCC's errors that a system removes, with the same form of MLLR and "
        f"{words} adaptation words; below 0 it is worse. The published figures (Park and Kim, "
        "2002) come from another corpus.",
        ["System", *conditions, "Published (other corpus), clean / noisy"],
        rows,
    )


def _verification_table(results: Results, condition: str) -> Table:
    kinds = results.kinds_of_trial
    systems = {system for system, tested, _ in results.verification if tested == condition}
    rows, unscored = [], 0
    for system in sorted(systems, key=lambda name: (_rank(name, PUBLISHED_VERIFICATION), name)):
        figures = [results.verification[system, condition, kind] for kind in kinds]
        unscored = max(unscored, figures[0]["unscored_targets"])
        published = PUBLISHED_VERIFICATION.get(system, (None, None))
        rows.append([
            system,
            " / ".join(_number(figure['eer_percent'], 2) for figure in figures),
            " / ".join(_number(figure['min_dcf'], 3) for figure in figures),
            _number(None if "cllr" in figures[0] else figures[0]["mean_target_score"], 2),
            *([" / ".join(_number(x, 2) for x in published)] if condition == "clean" else []),
        ])  # fmt: skip
    names = [kind.replace("_", " ") for kind in kinds]
    counts = [f"{f['nontargets']:,} {name}" for f, name in zip(figures, names, strict=True)]
    caption = f"{figures[0]['targets']:,} true trials against {' / '.join(counts)} trials."
    caption += _caution(figures[0]["targets"])
    header = ["System", "EER %", "minDCF", "True log-likelihood"]
    if unscored:
        caption += f" The mean leaves out up to {unscored} true trials that were rejected outright."
    if condition == "clean":
        caption += " The published figures (Kim and Kim, 2003) come from another corpus."
        header.append("Published (other corpus) EER / log-likelihood")
    return Table(f"Verification, {condition}", caption, header, rows)


def _calibrated_table(results: Results, system: str) -> Table:
    own = {key: figures for key, figures in results.verification.items() if key[0] == system}
    rows = []
    for condition in conditions_of(own):
        for kind in [kind for _, tested, kind in own if tested == condition]:
            figures, cells = own[system, condition, kind], []
            for name, (_, decimals) in _CALIBRATED_COLUMNS.items():
                bounds = _bounds(figures.get("intervals", {}).get(name), decimals)
                cells.append(
                    _number(figures[name], decimals) + (f" ({'-'.join(bounds)})" if bounds else "")
                )
            rows.append([f"{condition}, {kind.replace('_', ' ')}", *cells])
    return Table(
        f"Calibrated verification: {system}",
        "Accepts and rejects are at the system's own threshold. Both DCFs assume 1% true trials, "
        "and the actual one the threshold that follows from that, log 99. Any brackets hold 95% "
        "intervals from a bootstrap over speakers." + _caution(figures["targets"]),
        ["Trials", *(title for title, _ in _CALIBRATED_COLUMNS.values())],
        rows,
    )


def _recognisers(results: Results) -> list[str]:
    def order(name: str) -> tuple[bool, bool, int, str]:
        parts = name.split("_")
        families = [family for family in _RECOGNITION_ORDER if name.startswith(family)]
        return "diag" in parts, "sat" in parts, _rank("".join(families), _RECOGNITION_ORDER), name

    return sorted({system for system, _, _ in results.recognition}, key=order)


def _caution(tests: int) -> str:
    return " So few tests give only a rough idea." if tests < FEW_TESTS else ""


def _bounds(interval: Sequence[float] | None, decimals: int) -> list[str]:
    """Resampling shows no spread where there are no errors, though there is some."""
    has_width = interval and interval[0] < interval[1]
    return [_number(bound, decimals) for bound in interval or () if has_width]


def _rank(name: str, order: Iterable[str]) -> int:
    return [*order, name].index(name)


def _range(bounds: Sequence[float] | None) -> str:
    return " to ".join(_bounds(bounds, 2)) or "-"


def _number(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
