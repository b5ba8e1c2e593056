"""Models by name: a black-box family, a built-in plant, or ``file.py:name``."""

import functools
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from siggen import models
from siggen.core.checks import choice
from siggen.core.errors import InputError, ModelError

FAMILIES = (
    *("auto", "arx", "iv", "armax", "oe", "bj", "fir", "subspace", "tf"),
    *("narx", "hammerstein", "wiener", "wiener_hammerstein"),
)


def resolve_model(text: str, folder: Path = Path()) -> Any:
    """The `ODE` that `text` names, or `text` itself if it names a family. Files are relative to `folder`."""
    if text in FAMILIES:
        return text
    file, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    if not file.endswith(".py"):
        return models.plant(choice(text, "model (or give FILE.py:NAME)", (*FAMILIES, *models.PLANTS))).model
    path = folder / file
    if not path.is_file():
        raise InputError(f"There is no model file {path}; check the path.")
    found = _models_in(path.resolve(), path.stat().st_mtime_ns)
    if not found:
        raise ModelError(f"{path} defines no model; add one, as in model = siggen.ODE(f, x0, params).")
    if not name and len(found) > 1:
        raise ModelError(f"{path} defines {', '.join(found)}; name one, as in {file}:{next(iter(found))}.")
    return found[choice(name or next(iter(found)), f"model in {path}", found)]


@functools.lru_cache(maxsize=8)
def _models_in(path: Path, changed: int) -> dict[str, Any]:
    """Run the user's file once for each version of it, so that its compiled code is kept."""
    sys.path.insert(0, str(path.parent))
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        raise ModelError(
            f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(str(path.parent))
    return {name: value for name, value in names.items() if isinstance(value, models.Model)}
