"""The runs and files that patterns and folders stand for, whatever the shell did with them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.storage import _layout as layout

_NO_DATA = {
    ".png",
    ".svg",
    ".pdf",
    ".html",
    ".json",
    ".journal",
    ".toml",
    ".py",
    ".pyc",
    ".md",
    ".db",
    ".ini",
}


def find_runs(places: Place | Iterable[Place]) -> list[Path]:
    """Each run or file once, in the order given, and within a pattern or a folder as people count.

    A folder that is no run stands for the runs below it or, if there are none, for its data files. A name
    that matches nothing is kept, so that it is reported.
    """
    found: dict[str, Path] = {}
    for place in [places] if isinstance(places, str | os.PathLike) else places:
        text = os.path.expanduser(place)  # noqa: PTH111
        matches = [] if os.path.lexists(text) else glob.glob(text, recursive=True)  # noqa: PTH207
        for match in sorted(map(Path, matches), key=_counted) or [Path(text)]:
            below = list(_walk(match))
            paths = [path for path in below if path.is_dir()] or [path for path in below if _is_data(path)]
            for path in paths or [match] * (not matches or match.is_dir()):
                if not journal_of(path).exists():  # the table of a batch, which the shell's *.csv takes in
                    found.setdefault(os.path.normcase(os.path.abspath(path)), path)  # noqa: PTH100
    if not found:
        raise InputError("There is no run or data file among those named; check the names.")
    return list(found.values())


def journal_of(table: Place) -> Path:
    """The file in which a batch keeps the finished rows of its `table`."""
    return Path(f"{os.fspath(table)}.journal")


def stamp(path: Path) -> Any:
    """What changes when the run or the file at `path` is written anew."""
    try:
        parts = [path / layout.HEADER, *path.glob("*.npy"), *path.glob("*.bin")] if path.is_dir() else [path]
        return sorted((part.name, (state := part.stat()).st_size, state.st_mtime_ns) for part in parts)
    except OSError:
        return None


def _walk(path: Path) -> Iterator[Path]:
    """Runs and files. A run that has lost its header is still one, so that it gets its row."""
    if not path.is_dir() or any((path / name).exists() for name in (layout.HEADER, "signal.npy")):
        yield path
        return
    for entry in sorted(path.iterdir(), key=_counted):
        circular = entry.is_symlink() and path.resolve().is_relative_to(entry.resolve())
        if not entry.name.startswith(".") and not circular:
            yield from _walk(entry)


def _is_data(path: Path) -> bool:
    """Pictures, stored fits and Excel's lock files lie among data files, and are none."""
    return path.suffix.lower() not in _NO_DATA and not path.name.startswith("~$")


def _counted(path: Path) -> list[Any]:
    """Sorts unit-9 before unit-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", str(path)))]
