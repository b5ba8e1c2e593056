"""Checksums, and JSON documents that carry their version and their own checksum."""

import json
import zlib
from pathlib import Path
from typing import Any

from siggen.core.errors import InputError, StorageError
from siggen.core.files import replacing
from siggen.core.text import as_builtin

CHUNK = 1 << 22  # bytes handled at a time, so that memory does not grow with a file
LARGEST_DOCUMENT = 1 << 26


def plain(value: Any) -> Any:
    """`value` in JSON's types. Arrays become lists, NaN becomes null, and unknown objects their text."""
    import msgspec

    return json.loads(msgspec.json.encode(value, enc_hook=as_builtin))


def crc32(path: Path, start: int = 0, stop: int | None = None, running: int = 0) -> int:
    """The CRC-32 of a file's bytes from `start` to `stop`, carrying on from `running`."""
    stop = path.stat().st_size if stop is None else stop
    with path.open("rb") as file:
        file.seek(start)
        for at in range(start, stop, CHUNK):
            running = zlib.crc32(file.read(min(CHUNK, stop - at)), running)
    return running


def fingerprint(path: Path) -> dict[str, int]:
    return {"bytes": path.stat().st_size, "crc32": crc32(path)}


def _digest(document: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(document, sort_keys=True, separators=(",", ":")).encode())


def write_document(
    path: Path, kind: str, version: int, content: dict[str, Any], parents: bool = False
) -> None:
    """Replace `path` by `content` as JSON, with its format's name `kind`, its version and a checksum."""
    document = plain({"format": kind, "version": version, **content})
    text = json.dumps({**document, "crc32": _digest(document)}, indent=1).encode() + b"\n"
    if len(text) > LARGEST_DOCUMENT:
        raise StorageError(f"Cannot write {path}: it would pass the limit of {LARGEST_DOCUMENT >> 20} MiB.")
    with replacing(path, parents) as partial:
        partial.write_bytes(text)


def read_document(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """What `write_document` stored. Damage, and a version above `newest`, are refused by name."""
    if path.stat().st_size > LARGEST_DOCUMENT:
        raise StorageError(f"{path} is damaged: it is larger than the limit of {LARGEST_DOCUMENT >> 20} MiB.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise StorageError(f"{path} is damaged: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != kind:
        raise StorageError(f"{path} is damaged or another program's: its format is not {kind!r}.")
    version = document.get("version")
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{path} is in version {version} of its format, and this siggen reads up to {newest}; "
            "upgrade siggen."
        )
    if document.pop("crc32", None) != _digest(document):
        raise StorageError(f"{path} is damaged or was edited: its checksum differs. Restore it from a copy.")
    return document
