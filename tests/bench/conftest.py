import numpy as np
import pytest

import siggen


@pytest.fixture
def steps():
    return siggen.Signal(np.repeat(np.random.default_rng(0).uniform(-1, 1, 30), 4), rate=20)


@pytest.fixture
def lag():
    """Opens a bench around 0.3 dy/dt = u - y, and closes it after the test."""
    opened = []

    def connect(options=""):
        opened.append(siggen.connect(f"sim:lag?K=1&tau=0.3&{options}"))
        return opened[-1]

    yield connect
    for bench in opened:
        bench.close(RuntimeError())


@pytest.fixture
def exact():
    """That plant's response to held samples, in closed form."""

    def response(u, rate, start=0.0):
        pole, y = np.exp(-1 / (0.3 * rate)), [start]
        for value in np.ravel(u):
            y.append(pole * y[-1] + (1 - pole) * value)
        return np.array(y)[:, None]

    return response
