"""Time the sides of the jobs, each in a process of its own, and print a Markdown table."""

import argparse
import compileall
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import jobs

HEADINGS = (
    "job | size | Python, cold / warm | command, first / second | peak MB | fastest peer, cold / warm | "
    "its MB | times faster: cold / warm / command"
)
PATIENCE = 600  # seconds, for siggen itself


@dataclass
class Timing:
    """Seconds. A side that was `cut` off took longer than that."""

    cold: float
    warm: float
    megabytes: float
    cut: bool = False

    def __str__(self):
        return f"over {self.cold:.3g} s" if self.cut else f"{self.cold:.3g} / {self.warm:.3g} s"


class Failed(Exception):
    pass


def spawn(words, folder, overdue, cache):
    """Run a process until it ends or is `overdue(seconds)`: its start, and its peak MB."""
    settings = {"PYTHONPATH": str(Path(jobs.__file__).parent.parent), "SIGGEN_CACHE": str(cache)}
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        began, cut = time.time(), False
        process = subprocess.Popen(words, cwd=folder, stdout=out, stderr=err, env=os.environ | settings)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if not cut and overdue(time.time() - began):
                cut = True
                os.kill(process.pid, 9)
            time.sleep(0.002)
    process.returncode = ended[1]
    if process.returncode and not cut:
        raise Failed("failed: " + ((folder / "stderr").read_text().strip() or "killed").splitlines()[-1])
    return began, ended[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def through_python(python, module, job, side, size, folder):
    log, patience = folder / "log", PATIENCE if side in ("siggen", "prepare") else job.patience
    log.write_text("")
    words = [python, "-m", "jobs._side", module, job.name, side, str(size), log]

    def overdue(seconds):
        return seconds > patience * (2.2 if log.stat().st_size else 1)

    began, megabytes = spawn(words, folder, overdue, folder / f"cache-{side}")
    stages = [json.loads(line) for line in log.read_text().splitlines()]
    if not all(stage["right"] for stage in stages):
        raise Failed("gave a wrong answer")
    if not stages:
        return Timing(patience, patience, megabytes, cut=True)
    return Timing(stages[0]["ended"] - began, stages[-1].get("warm", patience), megabytes)


def through_command(module, job, size, folder):
    """The first call finds no compiled code, and the second finds what the first left."""
    times, peak = [], 0
    for out in ("first", "second"):
        words = [
            sys.executable,
            "-m",
            "siggen",
            *job.command.format(size=size, inverse=1 / size, out=out).split(),
            "--json",
        ]
        began, megabytes = spawn(words, folder, lambda seconds: seconds > PATIENCE, folder / "cache")
        times.append(time.time() - began)
        peak, answer = max(peak, megabytes), (folder / "stdout").replace(folder / "answer")
        # Judged elsewhere, since a child's peak memory starts from this process's.
        words = [sys.executable, "-m", "jobs._side", module, job.name, "judge", str(size), answer]
        spawn(words, folder, lambda seconds: False, folder / "cache")
    return Timing(*times, peak)


def row(module, job, size, peers):
    """The cells of one job at one size. A peer that fails is named, and siggen's own failure is raised."""
    rivals, remarks = {}, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        through_python(sys.executable, module, job, "prepare", size, folder)
        ours = job.python and through_python(sys.executable, module, job, "siggen", size, folder)
        command = job.command and through_command(module, job, size, folder)
        others = dict.fromkeys(job.peers, peers) | dict.fromkeys(job.baselines, sys.executable)
        for side, python in others.items() if peers else ():
            try:
                rivals[side] = through_python(python, module, job, side, size, folder)
            except Failed as reason:
                remarks.append(f"{side} {reason}")
    peak = max(one.megabytes for one in (ours, command) if one)
    cells = [job.name, f"{size:,}", ours or "–", command or "–", f"{peak:.0f}"]
    if not rivals:
        return [*cells, "; ".join(remarks) or "–", "–", "–"]
    cold, warm = (min(rivals, key=lambda side: getattr(rivals[side], kind)) for kind in ("cold", "warm"))
    named = [f"{side} {rivals[side]}" for side in dict.fromkeys([cold, warm])]
    pairs = [(rivals[cold], "cold", ours), (rivals[warm], "warm", ours), (rivals[cold], "cold", command)]
    ratios = [
        ">" * theirs.cut + _figure(getattr(theirs, kind) / getattr(own, kind)) if own else "–"
        for theirs, kind, own in pairs
    ]
    return [*cells, "; ".join(named + remarks), f"{rivals[cold].megabytes:.0f}", " / ".join(ratios)]


def _figure(ratio):
    """Rounded down, so that 1.96 does not pass for 2."""
    return f"{math.floor(ratio):,}" if ratio >= 10 else f"{math.floor(ratio * 10) / 10:g}"


def main(argv=None):
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of scripts/jobs, jobs, or bench-time")
    parser.add_argument("--peers", metavar="PYTHON", help="the Python of another environment with the peers")
    parser.add_argument("--alone", action="store_true", help="leave out peers and baselines")
    parser.add_argument("--size", type=lambda text: int(float(text)), help="in place of the jobs' own sizes")
    parser.add_argument("--small", action="store_true", help="only the smallest size of each job")
    args, status = parser.parse_args(argv), 0
    for part in ("siggen", "design", "identify", "simulators", "scripts"):  # as pip does for a wheel
        compileall.compile_dir(Path(jobs.__file__).parents[2] / part, quiet=1)
    print(f"| {HEADINGS} |\n|" + " --- |" * (HEADINGS.count("|") + 1), flush=True)
    for module in jobs.modules():
        for job in jobs.of(module).values():
            if not any(pattern == module or fnmatch(job.name, pattern) for pattern in args.patterns):
                continue
            for size in [args.size] if args.size else job.sizes[: 1 if args.small else None]:
                try:
                    cells = row(module, job, size, None if args.alone else args.peers)
                except Failed as reason:
                    cells, status = [job.name, f"{size:,}", f"siggen {reason}"], 1
                print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if {"*", "bench-time"} & set(args.patterns):
        print("\nBench time to 1% on every parameter:\n", flush=True)
        study = Path(jobs.__file__).parent.with_name("study_campaign.py")
        status |= subprocess.call([sys.executable, study, "time", "1" if args.small else "6"])
    return status


if __name__ == "__main__":
    sys.exit(main())
