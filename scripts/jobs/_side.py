"""Run one side of a job in this process, and append a line of JSON to a file after each stage."""

import json
import sys
import time
from pathlib import Path

import jobs

WARM_SECONDS = 0.4


def main(module, name, side, size, log):
    job = jobs.of(module)[name]
    if side == "prepare":
        job.prepare(int(size))
        return
    if side == "judge":
        sys.exit(
            None if job.right(job.parse(json.loads(Path(log).read_text())), int(size)) else "a wrong answer"
        )
    work = {"siggen": job.python, **job.peers, **job.baselines}[side](int(size))
    with Path(log).open("w", buffering=1) as file:

        def note(answer, **figures):
            right = bool(job.right(answer() if callable(answer) else answer, int(size)))
            print(json.dumps({"right": right, **figures}), file=file)

        note(work(), ended=time.time())
        times = []
        while sum(times) < WARM_SECONDS and len(times) < 200:
            began = time.perf_counter()
            answer = work()
            times.append(time.perf_counter() - began)
        note(answer, warm=min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
