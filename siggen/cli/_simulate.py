"""``siggen simulate``: serve simulated instruments on this computer until Ctrl-C."""

import argparse
import sys
import time
from contextlib import suppress

from siggen.cli._output import Result, emit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    plant = "a built-in plant or 'cable', with options as in 'lag?via=serial&noise=0' (default: duffing)"
    parser.add_argument("plant", nargs="?", default="duffing", metavar="PLANT", help=plant)
    parser.add_argument("--port", type=int, default=0, help="the source's port; the recorder takes the next")
    parser.add_argument("--out", metavar="FILE", help="write the bench file that reaches the instruments")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")


def run(args: argparse.Namespace) -> Result:
    from siggen import simulators

    with simulators.serve(args.plant, args.port, args.out) as rig, suppress(KeyboardInterrupt):
        places = {
            side: rig.document[side].get("address") or rig.document[side]["port"]
            for side in ("source", "recorder")
        }
        lines = [f"{side:8}  {place}" for side, place in places.items()]
        lines += [
            f"The bench file is {args.out}." if args.out else "--out FILE writes a bench file.",
            "Ctrl-C stops.",
        ]
        emit(Result("\n".join(lines), places | {"bench": rig.document}), args.json)
        sys.stdout.flush()
        deadline = time.monotonic() + args.seconds
        while time.monotonic() < deadline:
            time.sleep(0.1)
    raise SystemExit(0)  # its one result was printed when it began
