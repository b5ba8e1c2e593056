"""Campaigns on simulated benches.

Usage: python scripts/study_campaign.py STUDY [ARGUMENT ...]

  time [TRUTHS [PLANT ...]]      bench time to 1%, against classical signals; with all plants, also a picture
  coverage [COUNT [FIRST_SEED]]  how often the 95% intervals at the stop hold the truth
  blind [SEEDS [PLANT ...]]      campaigns with no model, against the true frequency response
"""

import itertools
import sys
import time

import jax
import numpy as np
from matplotlib.figure import Figure

import siggen
from siggen import design, models, simulators
from siggen.core import progress
from siggen.design._frame import Frame
from siggen.design._information import Information
from siggen.design._start import starting
from siggen.design._tunings import tunings

FIVE = ("lag", "resonator", "duffing", "dead_zone", "saturating")


def worst_variance(model, periods):
    """For each input at unit noise, the prior's geometric mean of the largest squared relative error."""
    judge = Information(model, 400, 20, "zoh", 1.0, starting(model, None, 20), 64)
    judge.calibrate(periods[0], 1e-5)
    for period in periods:
        roots = judge.roots(period)
        if np.linalg.cond(roots).max() > 1e9:
            yield np.inf
        else:
            relative = np.linalg.norm(np.linalg.inv(roots), axis=2) / judge.theta
            yield np.exp(2 * np.log(relative.max(axis=1)).mean())


def bench_time(name, truths):
    """For each truth: the seconds of the campaign, of the best classical signal, and of a one-sample PRBS."""
    model = models.plant(name).model
    periods = [period for _, period in tunings(Frame(400, 20, (-1, 1)), np.random.default_rng(0))]
    rivals = [periods[np.argmin(list(worst_variance(model, periods)))], design.prbs(400, 20, (-1, 1)).values]
    for seed, truth in enumerate(model.prior.at(np.random.default_rng(1).random((truths, len(model.names))))):
        classical, white = worst_variance(model.with_prior(models.Draws([truth])), rivals)
        noise = 0.01 * np.sqrt(20 / classical)  # so that the classical signal needs 20 repeats of 20 s
        stamps = []
        with (
            simulators.bench(model, truth, noise=noise, seed=seed) as bench,
            progress.listening(lambda task, share, stamps=stamps: stamps.append((task, time.time()))),
        ):
            result = siggen.campaign(bench, model, precision=0.01, rate=20, seed=seed)
        marks = [(task, when) for task, when in stamps if task.endswith("fitting") or "playing" in task]
        waits = [then - now for (task, now), (_, then) in itertools.pairwise(marks) if "fitting" in task]
        assert result.reached, result.verdict
        yield result.seconds, 400.0, 400 * white / classical, max(waits[1:], default=np.nan)


def time_study(truths=6, *names):
    gains = {}
    for name in names or FIVE:
        ours, classical, white, waits = np.array(list(bench_time(name, int(truths)))).T
        gains[name] = classical / ours
        print(
            f"{name:11} seconds {ours.round()}  against classical {geometric(gains[name]):.2f}x  "
            f"one-sample PRBS {geometric(white / ours):.0f}x  longest warm wait {np.nanmax(waits):.1f} s",
            flush=True,
        )
    print(f"geometric mean {geometric(list(gains.values())):.2f}x")
    if not names:
        draw(gains, "bench-time.png")


def draw(gains, path):
    figure = Figure(figsize=(7.5, 2.9), dpi=110, layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(gains))
    axes.barh(rows, 400, 0.7, color="#cccccc", label="best classical signal, tuned on the prior")
    bars = axes.barh(
        rows, [400 / geometric(own) for own in gains.values()], 0.7, color="#0072b2", label="siggen campaign"
    )
    axes.bar_label(bars, [f"{geometric(own):.1f}x less" for own in gains.values()], padding=4)
    axes.set(yticks=rows, yticklabels=list(gains), xlabel="bench time to 1% on every parameter (s)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path)


def geometric(values):
    return np.exp(np.mean(np.log(values)))


def coverage(count=100, first=0):
    """Whether each 95% interval at the stop holds the truth, over short campaigns on two plants."""
    hits = []
    for seed in range(int(first), int(first) + int(count)):
        model = models.plant(("lag", "saturating")[seed % 2]).model
        truth = model.prior.at(np.random.default_rng(seed).uniform(0.1, 0.9, (1, len(model.names))))[0]
        with simulators.bench(model, truth, noise=0.1, seed=seed) as bench:
            result = siggen.campaign(
                bench, model, precision=(0.02, 0.05)[seed % 2], rate=5, samples=100, seed=seed
            )
        intervals = [result.fit.intervals()[name] for name in model.names]
        hits += [
            result.reached and low <= value <= high
            for (low, high), value in zip(intervals, truth, strict=True)
        ]
    print(f"{sum(hits)} of {len(hits)} intervals hold the truth: {100 * np.mean(hits):.1f}%")
    return hits


def true_response(plant, frequencies):
    """That of the equations linearised at rest."""
    equations, theta = plant.model.equations, plant.model.vector(plant.truth)
    with jax.enable_x64(True):
        a, b = map(
            np.array, jax.jacfwd(equations.derivative, (0, 1))(plant.model.x0, np.zeros(1), theta, 0.0)
        )
    return np.linalg.solve(2j * np.pi * frequencies[:, None, None] * np.eye(len(a)) - a, b)[:, 0, 0]


def blind_campaign(name, seed, limit=None, **options):
    """The campaign, its largest error in widths of its 95% band, and its largest output."""
    address = f"sim:{name}?seed={seed}" + (f"&output_limit={limit}" if limit else "")
    result = siggen.campaign(address, precision=0.01, seed=seed, **options)
    assert result.reached, result.verdict
    frequencies = np.geomspace(*result.findings["band"], 50)
    found = result.fit.response(frequencies)
    error = np.abs(found.value - true_response(models.plant(name), frequencies))
    return result, error / found.width, max(np.abs(run.data.y).max() for run in result.runs)


def blind(seeds=5, *names):
    for name in names or ("dc_motor", "loudspeaker", "heater"):
        limit = {"dc_motor": 1.0, "loudspeaker": 0.2, "heater": 1.5}.get(name)
        for seed in range(int(seeds)):
            result, errors, peak = blind_campaign(name, seed, limit)
            print(
                f"{name:12} {result.fit.label}, {result.findings['rate']:g} Hz, {len(result.runs)} runs, "
                f"{result.seconds:.4g} s; {100 * np.mean(errors <= 1):.0f}% of the band holds the truth, "
                f"worst {errors.max():.2f} widths; output {peak:.3g} of {limit}",
                flush=True,
            )


if __name__ == "__main__":
    {"time": time_study, "coverage": coverage, "blind": blind}[sys.argv[1]](*sys.argv[2:])
