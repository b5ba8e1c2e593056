"""Writes that survive a crash, and that name the file when they fail."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from siggen.core.errors import StorageError

Place = str | os.PathLike[str]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in any failure of the file system."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path, parents: bool = False) -> Iterator[Path]:
    """Give a temporary name to write to. `path` then appears whole, or stays as it was.

    With `parents`, the folders that lead to it are made first.
    """
    partial = path.with_name(f".{threading.get_native_id()}.{path.stem}{path.suffix.lower()}")
    with writing(path):
        if parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
