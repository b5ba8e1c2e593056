import gc

import numpy as np
import pytest

import siggen
from siggen.bench import _pauses
from siggen.core import progress


@pytest.fixture(autouse=True)
def unpaused():
    """In place of conftest's: a process with few old objects, where a full collection soon falls due."""
    gc.freeze()
    gc.collect()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("via", ["serial", "audio", "text"])
def test_no_full_collection_stops_a_run(lag, via):
    kept, generations, thresholds = [], set(), gc.get_threshold()

    def note(phase, info):
        generations.add(info["generation"])

    def allocate(task, share):
        if task == "Playing" and not kept:
            gc.callbacks.append(note)
            kept.extend([] for _ in range(1_000_000))
            gc.callbacks.remove(note)

    with progress.listening(allocate):
        lag(f"via={via}").play(siggen.Signal(np.linspace(0, 0.5, 40), 20))
    assert max(generations) < 2
    assert gc.get_threshold() == thresholds


def test_runs_that_overlap_put_collections_off_until_the_last_has_ended():
    thresholds, first, second = gc.get_threshold(), _pauses.put_off(), _pauses.put_off()
    first.__enter__()
    during = gc.get_threshold()
    second.__enter__()
    first.__exit__(None, None, None)
    assert gc.get_threshold() == during
    second.__exit__(None, None, None)
    assert gc.get_threshold() == thresholds
