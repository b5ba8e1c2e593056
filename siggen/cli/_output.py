"""Results on standard output, progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from siggen.core import progress
from siggen.core.text import as_builtin


class Result(NamedTuple):
    """What a command found: `text` for people, `fields` for ``--json``, and the exit `status`."""

    text: str
    fields: dict[str, Any]
    status: int = 0


def emit(result: Result, as_json: bool) -> None:
    if as_json:
        import msgspec  # writes NaN as null, so that the output is valid JSON

        print(msgspec.json.encode(result.fields, enc_hook=as_builtin).decode())
    elif result.text:
        print(result.text)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Draw a bar for the current task on a terminal; elsewhere, name each task once."""
    named: set[str] = set()
    bars: list[Any] = []

    def name(task: str, share: float | None) -> None:
        if task not in named:
            named.add(task)
            print(f"{task} ...", file=sys.stderr, flush=True)

    def draw(task: str, share: float | None) -> None:
        from rich.console import Console
        from rich.progress import Progress

        if not bars:
            bars.append(stack.enter_context(Progress(console=Console(stderr=True), transient=True)))
        bar = bars[0]
        if not bar.tasks or bar.tasks[0].fields["name"] != task:
            for old in bar.task_ids:
                bar.remove_task(old)
            bar.add_task(task.replace("[", r"\["), total=None, name=task)
        if share is not None:
            bar.update(bar.task_ids[0], total=1, completed=share)

    with ExitStack() as stack, progress.listening(draw if sys.stderr.isatty() else name):
        yield
