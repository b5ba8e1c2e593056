"""Fitted linear models as SciPy and python-control systems, in discrete or continuous time."""

import math
from typing import Any

import numpy as np
from scipy import signal
from scipy.linalg import block_diag, logm

from siggen.core.checks import Array, whole
from siggen.core.errors import FitError, InputError
from siggen.models._continuous import Continuous
from siggen.models._linear import Linear
from siggen.models._polynomial import Polynomial
from siggen.models._statespace import StateSpace


def to_scipy(model: Linear, theta: Array, continuous: bool | None, pade: int) -> Any:
    parts, step = _matrices(model, theta, continuous, pade)
    if len(parts) == 4:
        return signal.StateSpace(*parts, **({"dt": step} if step else {}))
    # The constructor would drop leading coefficients below 1e-14, whatever the units.
    system = signal.TransferFunction([1.0], parts[1], **({"dt": step} if step else {}))
    system.num = parts[0]
    return system


def to_control(
    model: Linear,
    theta: Array,
    continuous: bool | None,
    pade: int,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> Any:
    try:
        import control
    except ImportError:
        raise InputError("to_control needs python-control; install it with: pip install control") from None
    parts, step = _matrices(model, theta, continuous, pade)
    labels = {"inputs": inputs, "outputs": outputs}
    names = {side: [name.replace(".", "_") for name in given] for side, given in labels.items()}
    return (control.ss if len(parts) == 4 else control.tf)(*parts, step, **names)


def _matrices(
    model: Linear, theta: Array, continuous: bool | None, pade: int
) -> tuple[tuple[Array, ...], float]:
    """(numerator, denominator) for one input and output, or else (A, B, C, D); and the time step, or 0."""
    single = (model.outputs, model.inputs) == (1, 1)
    if not (model.continuous if continuous is None else continuous):
        if single:
            numerator, denominator = (Linear.transfer if model.continuous else type(model).transfer)(
                model, theta, 0, 0
            )
            return _in_z(numerator, denominator), 1 / model.rate
        if isinstance(model, Polynomial):
            model, places = model.plant()
            theta = theta[places]
        return model.realize(theta)[:4], 1 / model.rate
    if isinstance(model, StateSpace) and not any(model.delays):
        A, B, C, D, _ = model.matrices(theta)
        return (*_unhold(A, B, model.rate), C, D), 0
    pairs = list(np.ndindex(model.outputs, model.inputs))
    channels = [_in_s(model, theta, i, j, whole(pade, "pade", 1, 20)) for i, j in pairs]
    if single:
        return channels[0], 0
    A, B, C, D = (
        block_diag(*matrices) for matrices in zip(*(_companion(*one) for one in channels), strict=True)
    )
    gather, scatter = (
        np.eye(model.outputs)[:, [i for i, _ in pairs]],
        np.eye(model.inputs)[[j for _, j in pairs]],
    )
    return (A, B @ scatter, gather @ C, gather @ D @ scatter), 0


def _in_z(numerator: Array, denominator: Array) -> tuple[Array, Array]:
    """Polynomials in rising powers of q⁻¹, as polynomials in falling powers of z."""
    length = max(len(numerator), len(denominator))
    numerator, denominator = (np.pad(one, (0, length - len(one))) for one in (numerator, denominator))
    return np.trim_zeros(numerator, "f") if numerator.any() else np.zeros(1), denominator


def _companion(numerator: Array, denominator: Array) -> tuple[Array, Array, Array, Array]:
    n = len(denominator) - 1
    b = np.pad(numerator, (n + 1 - len(numerator), 0))
    A = np.eye(n, k=-1)
    A[:1] = -denominator[1:]
    return A, np.eye(n, 1), (b[1:] - b[0] * denominator[1:])[None], b[None, :1]


def _unhold(A: Array, B: Array, rate: float) -> tuple[Array, Array]:
    """The continuous A and B that give these under a held input."""
    n, poles = len(A), np.linalg.eigvals(A)
    if len(bad := poles[(np.abs(poles.imag) < 1e-9) & (poles.real < 1e-9)]):
        raise FitError(
            f"The pole at z = {bad[0].real:.3g} has no continuous counterpart; "
            "fit lower orders with no more b's than poles, or fit in continuous time with tf."
        )
    size = np.abs(B).max() or 1.0
    joint = logm(np.block([[A, B / size], [np.zeros((B.shape[1], n)), np.eye(B.shape[1])]])).real * rate
    return joint[:n, :n], joint[:n, n:] * size


def _in_s(model: Linear, theta: Array, output: int, source: int, pade: int) -> tuple[Array, Array]:
    numerator, denominator = model.transfer(theta, output, source)
    if isinstance(model, Continuous):
        delay = model.channel(theta, output, source)[2]
    else:
        late = max(int(np.argmax(numerator != 0)) - 1, 0)  # one sample of the lag is the hold's own
        A, B, C, D = _companion(*_in_z(numerator[late:], denominator))
        A, B = _unhold(A, B, model.rate) if len(A) else (A, B)
        delay, denominator = late / model.rate, np.atleast_1d(np.poly(np.linalg.eigvals(A)).real)
        markov = [D.item(), *((C @ np.linalg.matrix_power(A, k) @ B).item() for k in range(len(A)))]
        numerator = np.convolve(denominator, markov)[: len(denominator)][int(D.item() == 0 and len(A) > 0) :]
    if delay > 0:
        powers = np.arange(pade, -1, -1)
        lag = np.array([math.comb(pade, k) / math.perm(2 * pade, k) for k in powers.tolist()]) * delay**powers
        numerator, denominator = np.convolve(numerator, lag * (-1.0) ** powers), np.convolve(denominator, lag)
    return numerator / denominator[0], denominator / denominator[0]
