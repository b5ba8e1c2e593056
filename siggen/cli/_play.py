"""``siggen play``: play a stored signal on a bench, and keep the run."""

import argparse

from siggen.cli._output import Result
from siggen.cli._reading import add_reading_arguments, reading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("signal", metavar="SIGNAL", help="a file of samples, or a run whose signal is played")
    parser.add_argument("--bench", required=True, metavar="B", help="a bench file, sim:PLANT or replay:RUN")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder for the run")
    parser.add_argument("--periods", type=int, default=1, metavar="N", help="play it N times without a gap")
    add_reading_arguments(parser, data=False)


def run(args: argparse.Namespace) -> Result:
    from siggen import storage, workflow

    signal = storage.read_signal(args.signal, **reading_options(args))
    with workflow.connect(args.bench) as bench:
        stored = bench.play(signal, out=args.out, periods=args.periods)
    played = stored.signal
    summary = f"Played {len(played)} samples at {played.rate:g} Hz; the run is in {args.out}."
    fields = {"folder": stored.folder, "samples": len(played), "rate": played.rate, "flags": stored.flags}
    return Result("\n".join([summary, *stored.flags]), fields | {"complete": stored.complete})
