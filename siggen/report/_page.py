"""Put the sections together as one HTML page."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path

import jinja2

from siggen.core import __version__, progress
from siggen.core.errors import SiggenError
from siggen.report import _dynamics, _evidence, _origin, _summary
from siggen.report._subject import Block, Subject

MOST_FINDINGS = 40
LONGEST_FINDING = 4000  # characters


@dataclass(frozen=True, repr=False)
class Report:
    """The page's `html`, its `verdict` in one sentence, and the `path` that it was written to, if any."""

    html: str
    verdict: str
    path: Path | None = None

    def __repr__(self) -> str:
        return f"Report({self.verdict!r}, {self.path or 'not written'})"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def write(subject: Subject) -> Report:
    """The report on `subject`. It loads nothing, runs no script, and escapes every text that it is given."""
    verdict = _summary.verdict(subject)
    sections = {
        "Parameters": _summary.parameters(subject),
        "Measured and simulated output": _evidence.response(subject),
        "Residual tests": _evidence.residuals(subject),
        "Frequency response": _dynamics.bode(subject),
        "Poles and zeros": _dynamics.roots(subject),
        "Parameter correlations": _evidence.correlations(subject),
        "The signal's scorecard": _origin.scorecard(subject),
        "Precision against bench time": _evidence.precision(subject, verdict.trusted),
        "Provenance": _origin.provenance(subject),
    }
    filled = {}
    for done, (title, blocks) in enumerate(sections.items()):
        progress.report("Writing the report", done / len(sections))
        filled[title] = list(_guarded(blocks))
    findings = [text[:LONGEST_FINDING] for text in _summary.findings(subject)]
    if len(findings) > MOST_FINDINGS:
        findings[MOST_FINDINGS:] = [f"There are {len(findings) - MOST_FINDINGS} more notes and flags."]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        title=subject.title,
        verdict=verdict,
        findings=findings,
        sections=filled,
        written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        version=__version__,
    )
    return Report(page, verdict.headline)


def _guarded(blocks: Iterator[Block]) -> Iterator[Block]:
    """A section that cannot be made says why, and costs no other."""
    try:
        yield from blocks
    except SiggenError as error:
        yield f"This could not be made. {error}"
