"""The Duffing plant as an engineer would handle it without siggen: plain JAX to design, and SciPy to fit."""

import numpy as np

RATE = 20
LOW, HIGH = np.array([3, 0.8, 0.5, 1.5]), np.array([5, 1.5, 2, 2.5])


def duffing(x, u, p):
    return x[1], p[3] * u - p[1] * x[1] - p[0] * x[0] - p[2] * x[0] ** 3


def runge_kutta(x, u, p, h, array=np.array):
    k1 = array(duffing(x, u, p))
    k2 = array(duffing(x + h / 2 * k1, u, p))
    k3 = array(duffing(x + h / 2 * k2, u, p))
    return x + h / 6 * (k1 + 2 * (k2 + k3) + array(duffing(x + h * k3, u, p)))


def prior(points):
    return LOW + (HIGH - LOW) * np.random.default_rng(0).random((points, 4))


def binary(samples, clock, seed=0):
    bits = np.random.default_rng(seed).choice([-1.0, 1.0], samples // clock + 1)
    return np.repeat(bits, clock)[:samples]


def score(u):
    """E[log det M] / d at unit noise, by complex steps."""
    from scipy.stats import qmc

    points = qmc.scale(qmc.Sobol(4, seed=1).random(64), LOW, HIGH)
    theta = np.moveaxis(points[:, None] + 1e-20j * np.eye(4), 2, 0)
    x, rows = np.zeros((2, 64, 4), complex), []
    for value in np.ravel(u):
        x = runge_kutta(x, value, theta, 1 / RATE)
        rows.append(x[0].imag * 1e20)
    return np.linalg.slogdet(np.einsum("npi,npj->pij", rows, rows))[1].mean() / 4


def outputs(theta, u, each=1):
    """In JAX, with `each` measurements a sample."""
    import jax
    import jax.numpy as jnp

    def advance(x, value):
        x = runge_kutta(x, value, theta, 1 / RATE / each, jnp.array)
        return x, x[0]

    return jax.lax.scan(advance, jnp.zeros(2), jnp.repeat(u, each))[1]


def compiled_score(transform):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def mean_score(u):
        jacobians = jax.vmap(jax.jacfwd(outputs), (0, None))(prior(32), u)
        return jnp.linalg.slogdet(jacobians.mT @ jacobians)[1].mean() / 4

    return jax.jit(transform(mean_score))


def designer(samples):
    """L-BFGS-B on the mean score at 32 points of the prior, from binary signals at eight clocks."""
    import jax
    from scipy.optimize import Bounds, minimize

    both = compiled_score(jax.value_and_grad)

    def loss(u):
        return [-samples * np.asarray(part) for part in both(u)]

    def design():
        starts = [binary(samples, clock, clock) for clock in range(10, 50, 5)]
        found = [minimize(loss, u, jac=True, bounds=Bounds(-1, 1), options={"maxiter": 200}) for u in starts]
        return min(found, key=lambda one: one.fun).x

    return design


def fit(runs, start=(LOW + HIGH) / 2):
    """`solve_ivp` inside `least_squares`, on records of one input: estimates and standard errors."""
    from scipy.integrate import solve_ivp
    from scipy.optimize import least_squares

    u, y = runs[0].signal.values[:, 0], np.array([run.data.y[:, 0] for run in runs])
    times = np.arange(len(u) + 1) / RATE

    def errors(p):
        def moving(t, x):
            return duffing(x, u[min(int(t * RATE), len(u) - 1)], p)

        path = solve_ivp(
            moving, times[[0, -1]], [0, 0], t_eval=times, rtol=1e-6, atol=1e-8, max_step=1 / RATE
        )
        return (y - path.y[0]).ravel()

    found = least_squares(errors, start, bounds=(LOW, HIGH), diff_step=1e-3)
    return found.x, np.sqrt(np.diag(np.linalg.inv(found.jac.T @ found.jac)) * np.mean(found.fun**2))
