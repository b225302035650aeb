"""Commands that serve a whole recipe."""

import argparse
import runpy
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.cli import arguments
from pyspk.cli.command import Command
from pyspk.cli.logs import start_log_file
from pyspk.cli.step import Step
from pyspk.evaluation.render import as_html, as_markdown
from pyspk.evaluation.results import collect_results
from pyspk.evaluation.tables import report_tables
from pyspk.output import Output, depend_on_unknown
from pyspk.records import format_record


class Report(Step):
    """Scores a recipe's outputs, and writes RESULTS.md, results.json and report.html.

    It reads exp-dir/recognition/<system>/<condition>_<adaptation words>.hyp and
    exp-dir/verification/<system>/<condition>.scores. A `threshold` file beside the scores marks
    them as calibrated.

    Example: steps/report.sh --text data/test/text --trials impostor data/trials exp/asc
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--text", type=Path, help="the transcripts of all test utterances")
        parser.add_argument(
            "--trials",
            nargs=2,
            metavar=("KIND", "FILE"),
            action="append",
            help="a list of labelled trials and its name; may be repeated",
        )
        parser.add_argument("--utt2spk", type=Path, help="of the tests, for intervals by speaker")
        parser.add_argument("--note", action="append", help="a paragraph to open with")
        parser.add_argument("out", metavar="exp-dir", type=arguments.directory)

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()  # systems may have been added
        trial_lists = {kind: Path(path) for kind, path in args.trials or ()}
        results = collect_results(args.out, args.text, trial_lists, args.utt2spk)
        notes = args.note or []
        document = f"Results on {output.directory.name}", notes, list(report_tables(results))
        output.write("RESULTS.md", as_markdown(*document))
        output.write("report.html", as_html(*document))
        output.write("results.json", format_record({"notes": notes, **results.as_json()}))
        return "wrote RESULTS.md, results.json and report.html"


class Run(Command):
    """Runs a recipe's Python script where pyspk is installed, with its handling of errors.

    Example: pyspk run local/prepare_data.py --help
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--log-dir", type=Path, help="keeps the messages of all runs")
        parser.add_argument("script", type=Path)
        parser.add_argument("arguments", nargs=argparse.REMAINDER)

    def label(self, args: Namespace) -> str:
        return str(args.script)

    def execute(self, args: Namespace, command_line: str) -> None:
        if args.log_dir:
            start_log_file(args.log_dir / f"{args.script.stem}.log", command_line, append=True)
        sys.argv = [str(args.script), *args.arguments]
        sys.path.insert(0, str(args.script.resolve().parent))
        runpy.run_path(str(args.script), run_name="__main__")
