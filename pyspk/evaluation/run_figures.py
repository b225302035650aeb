"""What the report draws from a run's own directories: segments, convergence and times."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pyspk.adaptation.ica import TRACE_FILE
from pyspk.arrays import Floats
from pyspk.errors import concerning
from pyspk.evaluation.blocks import Picture
from pyspk.evaluation.drawing import panels
from pyspk.features.audio import Audio
from pyspk.features.audio_source import apply_to_audio, recordings_of
from pyspk.features.source import DEFAULT_FRAME_SHIFT
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.stream import parse_number
from pyspk.kaldi.table import read_archive
from pyspk.kaldi.text import read_keyed, read_text
from pyspk.output import is_present
from pyspk.records import read_record
from pyspk.skipping import Skipped
from pyspk.verification.enrolled import BOUNDARIES, RECORD, takes_by_model
from pyspk.verification.methods import METHODS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DRAWN = 3


def read_convergence(directories: Iterable[Path], exp: Path) -> dict[str, list[list[float]]]:
    traces = {}
    for directory in directories:
        if is_present(path := directory / TRACE_FILE) and (rows := read_keyed(path, fields=1)):
            with concerning(path):
                trace = [[parse_number(float, word) for word in row] for row in rows.items()]
            traces[os.path.relpath(directory, exp)] = trace
    return traces


def read_segmentations(
    enrolment: Path, model_dirs: Mapping[str, Path]
) -> tuple[str, dict[str, Audio], dict[str, dict[str, Floats]]] | None:
    """The first of the models with the most takes, those takes, and their boundaries by method."""
    data = DataDir(enrolment)
    model, keys = max(takes_by_model(data).items(), key=lambda pair: len(pair[1][:TAKES_DRAWN]))
    keys, boundaries, drawn = keys[:TAKES_DRAWN], {}, set()
    for name, method in METHODS.items():
        if name in model_dirs and method.segment not in drawn:
            drawn.add(method.segment)  # the energy weight changes no boundary
            record = read_record(model_dirs[name] / RECORD, "steps/enroll.sh", features=dict)
            shift = record["features"].get("frame_shift", 1000 * DEFAULT_FRAME_SHIFT) / 1000
            frames = dict(read_archive(model_dirs[name] / BOUNDARIES))
            if frames.keys() >= set(keys):
                boundaries[name] = {key: frames[key] * shift for key in keys}
    if not boundaries:
        return None
    takes = apply_to_audio(lambda _, audio: audio, -1, recordings_of(data, keys))
    return model, dict(Skipped().sift(takes)), boundaries


def time_figure(stages: Path) -> Iterator[Picture]:
    """run.sh writes a stage's N.title as it begins, and N.json as it ends."""
    seconds = {
        f"{title.stem}: {read_text(title).strip()}": end.stat().st_mtime - title.stat().st_mtime
        for title in sorted(stages.glob("*.title"))
        if (end := title.with_suffix(".json")).exists()
    }

    def draw(figure: "Figure") -> None:
        (axes,) = panels(figure, [""], "Seconds", "")
        bars = axes.barh(list(seconds), list(seconds.values()))
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.invert_yaxis()
        axes.grid(False, axis="y")

    caption = (
        f"Of each stage's latest run: {sum(seconds.values()):.0f} s in all. Steps that were up to "
        "date took no time, and a first run also compiles the kernels."
    )
    if seconds:
        yield Picture("time", "Time by stage", caption, 0.7 + 0.27 * len(seconds), draw)
