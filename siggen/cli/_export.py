"""``siggen export``: write a run, a signal or a file in another format."""

import argparse

from siggen.cli._output import Result
from siggen.cli._reading import add_reading_arguments, reading_options
from siggen.core.errors import InputError

_OUT = "the file to write: .csv, .wav, .mat, .npz or .h5"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a run's folder, a signal, or any file that siggen reads"
    )
    parser.add_argument("file", metavar="FILE", nargs="?", help=_OUT)
    parser.add_argument("--out", metavar="FILE", help="the same as FILE")
    parser.add_argument(
        "--part",
        choices=("data", "signal", "played", "recording", "run"),
        help="input and output on one grid (the default), the signal as designed or as played, the raw "
        "recording, or the whole run as a new folder",
    )
    parser.add_argument("--salvage", action="store_true", help="write what is intact of a damaged run")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> Result:
    from siggen import storage

    if bool(args.file) == bool(args.out):
        raise InputError(f"Name {_OUT}, once.")
    out = args.file or args.out
    written, notes = storage.export(args.source, out, args.part, args.salvage, **reading_options(args))
    return Result(
        "\n".join([f"Wrote {out}: {written}", *notes]), {"out": out, "written": written, "notes": notes}
    )
