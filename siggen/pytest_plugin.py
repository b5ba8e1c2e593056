"""A simulated bench as a pytest fixture. See docs/testing-rigs.md.

pytest loads this module in every session, so it imports the rest of siggen only inside the fixture.
"""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any
from urllib.parse import urlencode

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("siggen").addoption(
        "--siggen-bench",
        metavar="BENCH",
        help="give the siggen_bench fixture this bench (a TOML file, sim:... or replay:RUN) in every test",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "siggen(plant='duffing', **options): the plant, back end (via=) and fault of siggen_bench",
    )


@pytest.fixture
def siggen_bench(request: pytest.FixtureRequest) -> Iterator[Any]:
    """An open bench, which is left safe and closed after the test.

    It is simulated as the `siggen` marks of the test, its class and its module say, the nearest winning; a
    dict given by indirect parametrisation wins over all. `plant` is a built-in plant's name, or an `ODE`; its
    parameters are options. With --siggen-bench it is that bench instead, and a test that needs a fault is
    skipped.
    """
    import siggen

    options: dict[str, Any] = {}
    for mark in reversed(list(request.node.iter_markers("siggen"))):
        options |= dict(zip(["plant"], mark.args, strict=False)) | mark.kwargs
    options |= getattr(request, "param", {})
    plant = options.pop("plant", "duffing")
    options = {name: value for name, value in options.items() if value is not None}
    if chosen := request.config.getoption("--siggen-bench"):
        if options.get("fault"):
            pytest.skip(f"the fault {options['fault']!r} cannot be injected into {chosen}")
        bench = siggen.connect(chosen)
    elif isinstance(plant, str):
        bench = siggen.connect(f"sim:{plant}?{urlencode(options)}")
    else:
        params = {name: options.pop(name) for name in plant.names if name in options}
        bench = siggen.simulators.bench(plant, params, **options)
    yield bench
    # Closing fails on a link that the test broke on purpose.
    with suppress(siggen.SiggenError) if options.get("fault") else nullcontext():
        bench.close()
