import importlib
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from siggen.bench import _pauses

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell starts a background job deaf to Ctrl-C, and processes that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The tests start with nothing compiled, share what they compile, and leave the user's cache alone."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIGGEN_CACHE", str((base.parent if base.name.startswith("popen-") else base) / "cache"))
        yield


@pytest.fixture(autouse=True)
def unpaused():
    """Full garbage collections fall between tests, for one outlasts the short timeouts that tests set."""
    with _pauses.put_off():
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public measurements, which lies beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def script(monkeypatch):
    """Import a file of scripts/ by name, to run a small version of its study."""
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module
