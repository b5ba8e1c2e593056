import importlib
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]


def test_every_package_is_listed_for_the_wheel():
    found = {f"siggen.{path.parent.name}" for path in (ROOT / "siggen").glob("*/__init__.py")}
    assert found | {"siggen", "siggen.design", "siggen.identify", "siggen.simulators"} == set(PACKAGES)


@pytest.mark.parametrize("name", PACKAGES)
def test_every_public_name_exists(name):
    package = importlib.import_module(name)
    assert all(hasattr(package, public) for public in getattr(package, "__all__", ()))


def test_field_work_never_imports_jax(tmp_path):
    code = """
import sys
from siggen.cli import main
for line in (
    "design prbs --samples 200 --rate 100 --limits -1 1 --out s.csv",
    "play s.csv --bench sim:cable --out r",
    "show r",
    "export r --out r.csv",
    "fit r --model arx",
):
    assert main(line.split()) == 0, line
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
