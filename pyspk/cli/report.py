"""The command that writes a recipe's report."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyspk.cli import arguments
from pyspk.cli.step import Step
from pyspk.errors import listing
from pyspk.evaluation import worst
from pyspk.evaluation.blocks import Block, Picture, Table
from pyspk.evaluation.drawing import picture
from pyspk.evaluation.recognition_figures import convergence_figure, recognition_figures
from pyspk.evaluation.render import as_html, as_markdown
from pyspk.evaluation.results import Results, collect_results
from pyspk.evaluation.run_figures import read_convergence, read_segmentations, time_figure
from pyspk.evaluation.tables import recognition_tables, verification_tables
from pyspk.evaluation.verification_figures import segmentation_figure, verification_figures
from pyspk.kaldi.text import read_keyed
from pyspk.output import Output, depend_on_unknown, is_present
from pyspk.records import format_record


class Report(Step):
    """Scores a recipe's outputs, and writes RESULTS.md, results.json, report.html and figures/.

    It reads exp-dir/recognition/<system>/<condition>_<adaptation words>.hyp and
    exp-dir/verification/<system>/<condition>.scores. A `threshold` file beside the scores marks
    them as calibrated.

    Example: steps/report.sh --text data/test/text --trials impostor data/trials exp/asc
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add, directory = parser.add_argument, arguments.directory
        add("--text", type=Path, help="the transcripts of all test utterances")
        add(
            "--trials",
            nargs=2,
            metavar=("KIND", "FILE"),
            action="append",
            help="a list of labelled trials and its name; may be repeated",
        )
        add("--utt2spk", type=Path, help="of the tests, for results by speaker")
        add("--note", action="append", help="a paragraph to open with")
        add(
            "--left-out",
            nargs="+",
            metavar=("WHAT", "FILE"),
            action="append",
            help="names, in a note, the utterances in whichever of these lists exist",
        )
        add("--ica-dir", type=directory, action="append", help="to draw how it converged")
        add(
            "--enrolment",
            type=directory,
            help="the data of exp-dir/passphrases/<method>, to draw its segments",
        )
        add("--stages", type=directory, help="where run.sh marks its stages, to draw their times")
        add("out", metavar="exp-dir", type=directory)

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()  # systems may have been added
        trial_lists = {kind: Path(path) for kind, path in args.trials or ()}
        results = collect_results(args.out, args.text, trial_lists, args.utt2spk)
        title, notes = (
            f"Results on {output.directory.name}",
            [*(args.note or ()), *_left_out(args.left_out or ())],
        )
        recognition, verification = [*recognition_tables(results)], [*verification_tables(results)]
        sections: dict[str, list[Block]] = {
            "Recognition": list(_recognition(args, results, recognition)),
            "Verification": list(_verification(args, results, verification)),
            "The run": list(time_figure(args.stages)) if args.stages else [],
        }
        pictures = [b for blocks in sections.values() for b in blocks if isinstance(b, Picture)]
        files = {each.name: picture(each.draw, each.height) for each in pictures}
        for name, content in files.items():
            output.write(f"figures/{name}.svg", content)
        output.write("RESULTS.md", as_markdown(title, notes, recognition + verification))
        output.write("report.html", as_html(title, notes, sections, files))
        output.write("results.json", format_record({"notes": notes, **results.as_json()}))
        return f"wrote RESULTS.md, results.json, and report.html with {len(files)} figures"


def _left_out(lists: Iterable[list[str]]) -> list[str]:
    keys: dict[str, set[str]] = {}
    for what, *files in lists:
        for path in filter(is_present, map(Path, files)):
            keys.setdefault(what, set()).update(read_keyed(path, allow_empty=True))
    return [f"{what} ({len(own):,}): {listing(sorted(own))}." for what, own in keys.items() if own]


def _recognition(args: Namespace, results: Results, tables: list[Table]) -> Iterator[Block]:
    if not tables:
        return
    figures = list(recognition_figures(results))
    yield from figures[:1]
    yield from tables
    yield from figures[1:]
    if traces := read_convergence(args.ica_dir or (), args.out):
        yield convergence_figure(traces)
    if results.speakers:
        yield worst.worst_recognised(results)


def _verification(args: Namespace, results: Results, tables: list[Table]) -> Iterator[Block]:
    if not tables:
        return
    yield from verification_figures(results)
    yield from tables
    models = {system: args.out / "passphrases" / system for system, _, _ in results.trials}
    if args.enrolment and (found := read_segmentations(args.enrolment, models)):
        yield segmentation_figure(*found)
    if results.speakers:
        yield worst.worst_verified(results)
    yield worst.worst_trials(results)
