"""What may serve as a design model: an `ODE`, a `Discrete`, an ARX structure with ranges, or a fit."""

from siggen.models._ode import Model


def design_model(model, rate=None):
    return model
