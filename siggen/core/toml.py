"""Read the TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.text import encoding_of

LARGEST = 2**20  # bytes


def read_toml(path: Place, kind: str) -> dict[str, Any]:
    """The tables of a file in any usual encoding. `kind` names the file in errors."""
    try:
        with Path(path).open("rb") as file:
            raw = file.read(LARGEST + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    if len(raw) > LARGEST:
        raise InputError(f"{path} is larger than 1 MB, so it is no {kind}.")
    encoding = encoding_of(raw)
    if encoding is None:
        raise InputError(f"{path} is not text, so it is no {kind}.")
    try:
        return tomllib.loads("\n".join(raw.decode(encoding, "replace").replace("\xa0", " ").splitlines()))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"In the {kind} {path}: {error}") from None
