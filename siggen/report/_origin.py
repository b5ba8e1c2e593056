"""The sections on where the data came from: the signal's scorecard, and the provenance."""

from collections.abc import Iterator, Mapping
from typing import Any

from siggen import design
from siggen.core import progress
from siggen.core.excitation import MOST_ORDER
from siggen.core.signal import Signal
from siggen.core.text import percent
from siggen.report._subject import MOST_ROWS, NO_DATA, Block, Subject, Table, is_ode, picture

LONGEST_CELL = 500  # characters
MOST_JUDGED = 2000  # samples of a signal that is weighed against 190 classical ones
_DEEPEST = 6


def scorecard(subject: Subject) -> Iterator[Block]:
    if subject.runs:
        signal, whose = (
            subject.runs[-1].signal,
            "The last run's signal" if len(subject.runs) > 1 else "The signal",
        )
    elif subject.records:
        data = subject.longest
        signal, whose = Signal(data.u, data.rate, data.hold or "linear"), "The recorded input"
    else:
        yield NO_DATA
        return
    if not (signal.values != signal.values[0]).any():
        yield f"{whose} is constant, so it has no spectrum and excites nothing but a step."
        return
    fit, values = subject.fit, signal.values
    judged = is_ode(fit) and subject.runs and len(signal) <= MOST_JUDGED
    with progress.listening(None):
        card = design.scorecard(signal, fit.model, noise=fit.noise) if judged else design.scorecard(signal)
    spans = (
        f"{low:.4g} to {high:.4g}" for low, high in zip(values.min(axis=0), values.max(axis=0), strict=True)
    )
    rows = [
        ["Kind", str(signal.recipe.get("kind", "not designed by siggen"))],
        ["Length", f"{len(signal):,} samples at {signal.rate:g} Hz: {signal.duration:.4g} s"],
        ["Range", ", ".join(spans)],
        ["Crest factor", ", ".join(f"{crest:.3g}" for crest in card.crest)],
        ["Persistently exciting of order", f"{card.order}{' or more' * (card.order == MOST_ORDER)}"],
        ["90% of the power", "{:.3g} to {:.3g} Hz".format(*card.band)],
    ]
    if card.relative:
        expected = (f"{name} {percent(share) or 'not determined'}" for name, share in card.relative.items())
        rows.append(["Expected std errors, over the prior", ", ".join(expected)])
    if card.advantage is not None:
        rows.append(
            ["Information", f"{card.advantage:.3g} times the best classical signal's ({card.classical})"]
        )
    yield Table((), rows, (0, 1))
    yield from card.remarks
    yield picture(card.plot(), f"{whose} and its spectrum.")


def provenance(subject: Subject) -> Iterator[Block]:
    runs = subject.runs
    if str(subject.setting("bench")).startswith("sim"):
        yield "The instruments and the plant were simulated."
    if len(runs) > 1:
        rows = [
            [
                run.folder.name if run.folder else "",
                str(run.provenance.get("started", "")),
                str(run.signal.recipe.get("kind", "")),
                f"{run.signal.duration:.4g}",
                "complete" if run.complete else "cut off",
            ]
            for run in runs[:MOST_ROWS]
        ]
        yield Table(["run", "started", "signal", "seconds", "state"], rows, (0, 1, 2, 4))
        yield "The settings below are those of the first run."
    facts: dict[str, Any] = {"data": list(subject.sources) or None, "analysis": subject.options}
    if runs:
        first = runs[0]
        facts |= {
            "run": "complete" if first.complete else "cut off",
            "started": None,  # keeps its place before the end
            **first.provenance,
            "signal": first.signal.recipe,
        }
    if rows := [[name, text[:LONGEST_CELL]] for name, text in _flat(facts)][:MOST_ROWS]:
        yield Table((), rows, (0, 1))
    else:
        yield "Nothing is known about where the data came from."


def _flat(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A row for each entry, and one for each part of an entry that has several levels."""
    for name, value in facts.items():
        if isinstance(value, list | tuple) and value and all(isinstance(item, Mapping) for item in value):
            value = value[0] if len(value) == 1 else dict(enumerate(value, 1))
        if name == "setup" and isinstance(value, Mapping) and not prefix:
            yield from _flat(value, "setup: ")
        elif text := _text(value):
            yield f"{prefix}{name}", text


def _text(value: Any, depth: int = 0) -> str:
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, Mapping):
        text = ", ".join(f"{key} = {said}" for key, item in value.items() if (said := _text(item, depth + 1)))
        return f"({text})" if depth and text else text
    if isinstance(value, list | tuple):
        text = ", ".join(_text(item, depth + 1) or "none" for item in value[:LONGEST_CELL])
        return f"[{text}]" if depth and len(value) > 1 else text
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
