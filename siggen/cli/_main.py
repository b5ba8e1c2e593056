"""Parse the arguments, run one command, and turn its errors into an exit status.

Command NAME lives in ``_NAME.py``, which has ``add_arguments(parser)`` and ``run(args) -> Result``.
Only the module of the command that is called is imported, and it imports the library inside ``run``.
"""

import argparse
import atexit
import gc
import importlib
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from siggen.cli._output import Result, emit, showing_progress
from siggen.core.errors import InputError, SiggenError

COMMANDS = {
    "run": "design, play, fit and report; with no arguments, on a simulated bench",
    "design": "write a signal to a file",
    "play": "play a signal and record the response",
    "fit": "fit a model to runs or to your own files",
    "show": "say what siggen reads in a file or a run",
    "campaign": "design, play and fit in rounds until the precision asked for is reached",
    "init": "write a commented experiment file",
    "report": "write a self-contained HTML report of a run, a fit or a campaign",
    "study": "simulate a design many times, and compare the fits with their error bars",
    "replay": "redo a run's analysis, or play it again and compare",
    "export": "write a run or a signal in another format",
    "simulate": "serve simulated instruments on this computer",
    "devices": "list sound cards, serial ports and instruments",
    "check": "measure a bench that has a cable in place of the plant",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -1e-3 for a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'.")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="siggen", description="Design an excitation, play it, and identify the plant.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    called = COMMANDS.keys() & argv[:1]
    for name in called or COMMANDS:
        command = commands.add_parser(name, help=COMMANDS[name], description=COMMANDS[name])
        if called:
            module = importlib.import_module(f"siggen.cli._{name}")
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print one JSON object")
            command.set_defaults(action=module.run)
    return parser.parse_args(argv or ["--help"])


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 when done, 2 for input refused before anything was played, and 1 for a fault on the way."""
    words = sys.argv[1:] if argv is None else list(argv)
    if argv is None:  # the process is ours, and most of its objects are libraries' and live to its end
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    try:
        args = _parse(words)
        with showing_progress():
            result = args.action(args)
        emit(result, args.json)
    except (SiggenError, OSError, KeyboardInterrupt) as error:
        lines = [str(error) or "interrupted", *getattr(error, "__notes__", ())]
        print("siggen: " + "\n".join(lines), file=sys.stderr)
        if "--json" in words:
            emit(Result("", {"error": " ".join(lines)}), as_json=True)
        return getattr(error, "exit_status", 1)
    return result.status
