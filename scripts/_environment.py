"""Set up .venv with siggen in it, using nothing but Python."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(extras, *arguments, folder=None):
    """Install siggen with `extras` unless that is done, then run Python there and exit with its status."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"siggen needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    wanted = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT}{extras}".encode()
    stamp = HOME / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Setting up {HOME}; this takes a minute or two, once.", file=sys.stderr)
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
        if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}{extras}"]):
            sys.exit("The installation failed; pip's messages are above.")
        stamp.touch()
    sys.exit(subprocess.call([PYTHON, "-P", *arguments], cwd=folder))
