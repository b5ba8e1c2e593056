"""Time and peak memory of the linear families on very long records, each fit in a process of its own.

python scripts/study_linear_scale.py [FAMILY ...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from jobs import linear

from siggen import Data, identify


def measure(name, samples):
    """Seconds, and the gigabytes of the whole process."""
    (family, orders), (noise,) = JOBS[name].python.args, JOBS[name].prepare.args
    data = Data(*linear.record(noise, samples), rate=1)
    began = time.perf_counter()
    fit = getattr(identify, family)(data, **orders)
    seconds = time.perf_counter() - began
    assert linear.right(linear.parse({"family": family, "params": fit.params, "orders": fit.orders}), samples)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


JOBS = {job.name: job for job in linear.JOBS if job.command and job.name != "tf-unaided"}

if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for job in sys.argv[1:] or JOBS:
            longest = 10**7 if job.startswith("arx") else 10**6
            for count in (longest // 10, longest // 3, longest):
                took, peak = pool.submit(measure, job, count).result()
                print(f"{job:11}{count:11,} samples {took:6.2f} s {peak:5.2f} GB", flush=True)
