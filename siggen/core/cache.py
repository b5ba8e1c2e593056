"""Keep what took long to compute for the next process, in the user's cache folder or in SIGGEN_CACHE.

Whatever goes wrong here costs that computation again, and nothing else.
"""

import contextlib
import gzip
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs

from siggen.core.files import replacing

T = TypeVar("T")

MOST_ENTRIES = 1000  # of about 50 kB; the least recently used go first


def remembered(
    identity: str, make: Callable[[], T], encode: Callable[[T], bytes], decode: Callable[[bytes], T]
) -> T:
    """What `make` returns. `identity` must spell out all on which that depends."""
    folder = Path(os.environ.get("SIGGEN_CACHE") or platformdirs.user_cache_path("siggen", appauthor=False))
    path = folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.siggen"
    with contextlib.suppress(Exception):
        found = decode(gzip.decompress(path.read_bytes()))  # gzip's checksum catches damage
        with contextlib.suppress(OSError):
            path.touch()
        return found
    fresh = make()
    with contextlib.suppress(Exception):
        _store(gzip.compress(encode(fresh), 1), path)
    return fresh


def _store(content: bytes, path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(content)
    for old in sorted(path.parent.glob(f"*{path.suffix}"), key=os.path.getmtime)[:-MOST_ENTRIES]:
        old.unlink()
