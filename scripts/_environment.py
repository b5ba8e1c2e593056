"""Set up .venv with siggen in it, and .venv-peers for the benchmark, using nothing but Python."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(extras, *arguments, folder=None):
    """Install siggen with `extras` unless that is done, then run Python there and exit with its status."""
    python = _installed(".venv", ["--editable", f"{ROOT}{extras}"], (ROOT / "pyproject.toml").read_text())
    sys.exit(subprocess.call([python, "-P", *arguments], cwd=folder))


def peers():
    """The Python of the peers, who live apart since some pin an older JAX."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    return _installed(".venv-peers", project["dependency-groups"]["peers"])


def _installed(name, requirements, depends=""):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"siggen needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    home = ROOT / name
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = home / f"installed-{hashlib.sha256(f'{depends}{requirements}'.encode()).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Setting up {home}; this takes a minute or two, once.", file=sys.stderr)
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
        if subprocess.call([python, "-m", "pip", "install", "--quiet", *requirements]):
            sys.exit("The installation failed; pip's messages are above.")
        stamp.touch()
    return python
