"""``siggen design``: write a signal to a file, and say what it is worth."""

import argparse
from typing import Any

from siggen import design, storage, workflow
from siggen.cli._output import Result
from siggen.cli._settings import add_settings

_RANGE: dict[str, Any] = {"type": float, "nargs": 2, "metavar": ("LOW", "HIGH")}
_OPTIONS: dict[str, dict[str, Any]] = {
    "seed": {"type": int, "metavar": "N", "help": "one seed gives one signal"},
    "band": {**_RANGE, "help": "limit the signal to this band in Hz, as for a sound card"},
    "periods": {"type": int, "metavar": "N", "help": "play the samples this many times"},
    "operating_point": {"type": float, "metavar": "U", "help": "the input at which the plant rests"},
    "ramp": {"type": float, "metavar": "S", "help": "seconds of smooth fade in and out"},
    "slew": {"type": float, "metavar": "X", "help": "the fastest change, a second"},
    "mean": {**_RANGE, "help": "the range of the mean"},
    "rms": {"type": float, "metavar": "X", "help": "the greatest RMS"},
    "window": {"type": float, "metavar": "S", "help": "the seconds over which the RMS is taken"},
    "keep": {**_RANGE, "help": "keep the model's output in this range over its whole prior"},
    "clock": {"type": int, "metavar": "N", "help": "prbs, aprbs: samples a bit"},
    "focus": {"type": float, "metavar": "X", "help": "invariant: 0 is the paper's measure (100)"},
    "criterion": {"metavar": "NAME", "help": "optimal: D, A, E, trace, relative or joint"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kind",
        metavar="KIND",
        help="invariant, optimal, prbs, aprbs, multisine, chirp, noise, steps, doublet, "
        "multistep or stepped_sine",
    )
    parser.add_argument("--samples", type=int, required=True, metavar="N")
    parser.add_argument("--rate", type=float, required=True, metavar="HZ")
    parser.add_argument("--limits", required=True, **_RANGE)
    parser.add_argument("--out", required=True, metavar="FILE", help="a .csv, .wav, .npz, .mat or .h5 file")
    parser.add_argument("--model", metavar="M", help="a built-in plant or FILE.py:NAME")
    for name, settings in _OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **settings)
    add_settings(parser, "any other option of the kind, as in --set phases=schroeder")
    parser.add_argument(
        "--noise", type=float, metavar="STD", help="of the output, for the expected errors (1)"
    )
    parser.add_argument(
        "--precision", type=float, default=0.01, metavar="F", help="for the time needed (0.01)"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the signal and its spectrum (PNG, SVG or PDF)")


def run(args: argparse.Namespace) -> Result:
    options = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}
    model = args.model and workflow.resolve_model(args.model)
    signal = workflow.make_signal(
        args.kind, args.samples, args.rate, args.limits, model, **options | dict(args.settings)
    )
    storage.write_signal(signal, args.out)
    card = design.scorecard(
        signal, None if isinstance(model, str) else model, noise=args.noise, precision=args.precision
    )
    if args.plot:
        card.plot(args.plot)
    fields = {"file": args.out, "samples": len(signal), "rate": signal.rate, "hold": signal.hold}
    return Result(f"{card}\nWrote {args.out}", {**fields, "recipe": signal.recipe, **card.to_dict()})
