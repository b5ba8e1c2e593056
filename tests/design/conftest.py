import numpy as np
import pytest

from siggen import ODE, design, models


@pytest.fixture(scope="session")
def section7():
    """The paper's numerical example."""
    model = ODE(lambda x, u, p, t: p.a * x + u, x0=[0], params={"a": (-3, -1)})
    return design.Experiment(model, design.Chebyshev(10, 1, (-1, 1)), np.arange(1, 21) / 20)


@pytest.fixture(scope="session")
def lag():
    return models.plant("lag").model


@pytest.fixture(scope="session")
def lag_covariances(lag):
    """M⁻¹ of the lag plant for a held input at 20 Hz, from its exact recursion and complex steps."""
    from scipy.signal import lfilter

    def covariances(values):
        found = []
        for theta in lag.prior.points(64):
            columns = []
            for gain, tau in theta + 1e-20j * np.eye(2):
                pole = np.exp(-0.05 / tau)
                columns.append(lfilter([gain * (1 - pole)], [1, -pole], values[:, 0]).imag * 1e20)
            found.append(np.linalg.inv(np.inner(columns, columns)))
        return np.array(found)

    return covariances
