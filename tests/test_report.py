"""report.html and its figures."""

import base64
import re
from statistics import NormalDist
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import fails, succeeds, write_files
from matplotlib.figure import Figure

from pyspk.evaluation.recognition_figures import recognition_figures
from pyspk.evaluation.results import collect_results
from pyspk.evaluation.run_figures import read_segmentations
from pyspk.evaluation.verification_figures import verification_figures
from pyspk.evaluation.worst import worst_trials
from pyspk.kaldi.table import read_archive

FIGURES = {
    "wer_by_words", "wer_by_alpha", "wer_by_speaker", "infomax", "det", "scores", "segments",
    "time",
}  # fmt: skip


def drawn(pictures, name):
    next(picture for picture in pictures if picture.name == name).draw(figure := Figure())
    return figure.axes


def test_the_page_needs_no_other_file_and_each_figure_is_one_too(demo):
    page, folder = (demo / "exp/demo/report.html").read_text(), demo / "exp/demo/figures"
    sources = re.findall(r'(?:src|href)="([^#].*?)"', page)
    embedded = {base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources}
    assert {path.stem for path in folder.iterdir()} == FIGURES
    assert embedded == {path.read_bytes() for path in folder.iterdir()}
    assert "Published (other corpus)" in page and "The worst trials" in page
    assert "4: train acoustic models" in (folder / "time.svg").read_text()
    assert not any(b"mathdefault" in content for content in embedded)


def test_curves_are_those_of_the_tables(demo, data):
    results = collect_results(
        demo / "exp/demo", data / "local/test_text", {}, data / "clean/utt2spk"
    )
    line = drawn(recognition_figures(results), "wer_by_alpha")[1].lines[0]
    names = ("si", "alpha0.25", "alpha0.5", "alpha0.75", "sd")
    expected = [results.recognition[f"ica_{name}_full", "noisy", 4].percent for name in names]
    assert line.get_xydata().T.tolist() == [[0, 0.25, 0.5, 0.75, 1], expected]
    trace = np.loadtxt(demo / "exp/demo/fold0/ica/convergence.txt")
    assert trace[-1, 1] <= 1e-4 < trace[0, 1] and trace[-1, 0] == len(trace) - 1


def test_the_segments_drawn_are_the_models_own(demo, data):
    models = {name: demo / "exp/demo/passphrases" / name for name in ("kmeans", "level_building")}
    _, takes, boundaries = read_segmentations(data / "audio/enroll", models)
    assert len(takes) == 3
    for name, directory in models.items():
        frames = dict(read_archive(directory / "boundaries.ark"))
        assert all(boundaries[name][key] == pytest.approx(frames[key] / 100) for key in takes)


def test_gaussian_scores_give_a_straight_det_curve_and_their_extremes_are_the_worst(tmp_path):
    scores = np.random.default_rng(0).normal([2, 0], 1, (5000, 2)).ravel()
    files = {
        "trials": "".join(f"m u{n} {'non' * (n % 2)}target\n" for n in range(len(scores))),
        "verification/x/clean.scores": "".join(f"m u{n} {s}\n" for n, s in enumerate(scores)),
    }
    results = collect_results(
        write_files(tmp_path, files), None, {"any": tmp_path / "trials"}, None
    )
    accepts, misses = drawn(verification_figures(results), "det")[0].lines[0].get_data()
    shown = np.minimum(accepts, misses) > NormalDist().inv_cdf(0.01)
    assert shown.sum() > 50 and (accepts + misses)[shown] == pytest.approx(-2, abs=0.15)
    rows = worst_trials(results).rows
    assert (rows[0][2], rows[5][2]) == (
        f"u{2 * scores[::2].argmin()}",
        f"u{2 * scores[1::2].argmax() + 1}",
    )


def test_ids_and_transcripts_stay_text(tmp_path):
    speaker, word = "<i>$\\bad{$|한", "<script>alert(1)</script>"
    files = {"text": f"u {word}\n", "utt2spk": f"u {speaker}\n"}
    files |= {f"exp/recognition/{name}_full/clean_5.hyp": "u no\n" for name in ("mfcc", "default")}
    write_files(tmp_path, files)
    succeeds("report", "--text", "text", "--utt2spk", "utt2spk", "--note", f"[a](b) {word}", "exp")
    page = (tmp_path / "exp/report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt;</td>" in page
    assert "<script" not in page and "<i>" not in page
    assert speaker in ElementTree.parse("exp/figures/wer_by_speaker.svg").getroot().itertext()
    assert not re.search(r"(?<!\\)[<\[]", (tmp_path / "exp/RESULTS.md").read_text())


@pytest.mark.parametrize("systems", [["ica_mine"], ["mfcc_mine", "mine", "ica_si_full"]])
def test_systems_of_any_name_are_drawn_apart(tmp_path, systems):
    files = {f"recognition/{name}/clean_{n}.hyp": "u no\n" for name in systems for n in (0, 5)}
    results = collect_results(
        write_files(tmp_path, files | {"text": "u yes"}), tmp_path / "text", {}, None
    )
    lines = drawn(recognition_figures(results), "wer_by_words")[0].lines
    assert len({line.get_color() for line in lines}) == sum("mine" in name for name in systems)
    assert "give --text" in fails("report", ".")
