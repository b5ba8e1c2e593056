"""Spread one job's tasks over executors: local processes, a Dask cluster, or the caller's own."""

import functools
import pickle
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from statistics import fmean
from typing import Any, NamedTuple, TypedDict, Unpack

from siggen.core import progress
from siggen.core.checks import whole
from siggen.core.errors import InputError, SiggenError

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_IDLE_SECONDS = 10  # after which a worker leaves, so that none outlives a batch that was killed
_CONNECT_SECONDS = 10
_START_SECONDS = 0.3  # that a worker takes to start, at least
_FEW = 50  # tasks that may be over before it has
_IN_FLIGHT = 2048  # tasks handed to a cluster at a time
_BUNDLE = 32  # harmless tasks that a local worker is offered at once
_BUNDLE_SECONDS = 0.05  # after which it answers with those that it has done
MOST_WORKERS = 1024
SMALL = 1 << 20  # bytes of data whose fit is in no danger of running out of memory


class Workers(TypedDict, total=False):
    """Where the tasks run: so many local `workers`, a Dask `scheduler`'s cluster, or any `executor`."""

    workers: int | None
    scheduler: str | None
    executor: Executor | None


Job = Callable[[], Callable[[Any], Any]]
"""Called once in each worker, it checks its own arguments and returns the function that does one task."""


class Failure(NamedTuple):
    """A task that raised an error, or whose worker died. It is `fatal` if the job itself was refused."""

    message: str
    fatal: bool = False


_DIED = Failure("Its worker died each time it was tried, perhaps for lack of memory.")


class _Lane:
    """An executor and the tasks in it, oldest first. With `renew`, it is one process that can be replaced."""

    def __init__(self, executor: Executor, depth: int, renew: Callable[[], Executor] | None = None) -> None:
        self.executor, self.depth, self.renew = executor, depth, renew
        self.tasks: dict[Future, list[str]] = {}


def spread(
    job: Job,
    tasks: Mapping[str, Any],
    done: Callable[[str, Any], None],
    harmless: bool = False,
    **where: Unpack[Workers],
) -> None:
    """Call ``done(key, result)`` for each of `tasks` as soon as it ends; the result may be a `Failure`.

    A local worker that dies is replaced, and its task is tried once more; the others carry on undisturbed.
    `harmless` tasks cannot kill a process, so by default a few run in this one while that is quicker.
    """
    waiting, suspects = deque(tasks), set[str]()

    def settle(key: str, outcome: Any) -> None:
        if isinstance(outcome, Failure) and outcome.fatal:
            raise InputError(outcome.message)
        done(key, outcome)

    if harmless and len(tasks) <= _FEW and all(given is None for given in where.values()):
        prepared, seconds = functools.cache(job), list[float]()
        while waiting and not _worth_workers(seconds, len(waiting)):
            key, began = waiting.popleft(), time.monotonic()
            settle(key, _attempt(prepared, tasks[key]))
            seconds.append(time.monotonic() - began)
        if not waiting:
            return
    import cloudpickle

    try:
        packed = cloudpickle.dumps(job)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"The model cannot be sent to workers ({error}); give it as FILE.py:NAME.") from None
    ended: SimpleQueue[tuple[_Lane, Future]] = SimpleQueue()

    def fill(lane: _Lane) -> None:
        # Near the end no task queues behind another, where an idle worker could not reach it.
        while waiting and len(lane.tasks) < (lane.depth if len(waiting) >= len(lanes) else 1):
            many = (
                min(len(waiting) // (4 * len(lanes)), _BUNDLE)
                if harmless and lane.renew and not suspects
                else 1
            )
            keys = [waiting.popleft() for _ in range(many or 1)]
            future: Future = Future()
            try:
                future = lane.executor.submit(_work, packed, [tasks[key] for key in keys])
            except BrokenExecutor as error:
                future.set_exception(error)
            lane.tasks[future] = keys
            future.add_done_callback(lambda future: ended.put((lane, future)))

    def replace(lane: _Lane, error: BaseException) -> None:
        if lane.renew is None:
            raise SiggenError(f"The workers or their scheduler were lost: {error!r}.") from error
        running, *queued = (key for keys in lane.tasks.values() for key in keys)
        waiting.extendleft(queued)
        if running in suspects:
            done(running, _DIED)
        else:
            suspects.add(running)
            waiting.appendleft(running)
        lane.tasks.clear()
        lane.executor.shutdown(wait=False)
        lane.executor = lane.renew()

    def collect(lane: _Lane, future: Future) -> None:
        if future not in lane.tasks:
            return
        try:
            outcomes = future.result()
        except Exception as error:
            if type(error).__name__ != "KilledWorker":  # Dask's word for a task that keeps killing workers
                return replace(lane, error)
            outcomes = [_DIED]
        keys = lane.tasks.pop(future)
        waiting.extendleft(reversed(keys[len(outcomes) :]))
        for key, outcome in zip(keys, outcomes, strict=False):
            settle(key, outcome)

    with _lanes(len(waiting), **where) as lanes:
        try:
            while waiting or any(lane.tasks for lane in lanes):
                for lane in lanes:
                    fill(lane)
                with suppress(Empty):
                    collect(*ended.get(timeout=0.5))  # Windows delivers no Ctrl-C to an endless wait
        except KeyboardInterrupt:
            for lane in lanes:
                for future in [one for one in lane.tasks if one.done() and not one.exception()]:
                    collect(lane, future)
            raise


def _worth_workers(seconds: list[float], left: int) -> bool:
    """From the `seconds` of the tasks so far. A worker would pay again for the imports of the first."""
    first, *others = seconds or [0.0]
    return bool(others) and left * fmean(others) > 2 * max(first, _START_SECONDS)


@contextmanager
def _lanes(
    count: int, workers: int | None = None, scheduler: str | None = None, executor: Executor | None = None
) -> Iterator[list[_Lane]]:
    if sum(given is not None for given in (workers, scheduler, executor)) > 1:
        raise InputError("Give one of workers, scheduler and executor; a cluster has its own workers.")
    with ExitStack() as stack:
        if scheduler is not None:
            executor = stack.enter_context(_client(scheduler)).get_executor(pure=False)
        if executor is not None:
            lane = _Lane(executor, _IN_FLIGHT)
            stack.callback(lambda: [future.cancel() for future in lane.tasks])
            yield [lane]
            return
        import loky  # multiprocessing would run the caller's script again, which may drive a plant

        workers = loky.cpu_count() if workers is None else whole(workers, "workers", 1, MOST_WORKERS)
        renew = functools.partial(
            loky.ProcessPoolExecutor, 1, timeout=_IDLE_SECONDS, initializer=_start, env=_ONE_THREAD
        )
        lanes = [_Lane(renew(), 2, renew) for _ in range(min(workers, count))]
        for lane in lanes:
            stack.callback(_stop, lane)
        yield lanes


def _stop(lane: _Lane) -> None:
    lane.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "A scheduler needs Dask; install it with: pip install 'siggen-sysid[dask]'"
        ) from None
    if not address.strip():  # Dask would start a cluster of its own, with a dashboard open to the network
        raise InputError("The scheduler's address is empty; give one such as tcp://127.0.0.1:8786.")
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}. Check the address.") from None


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the batch to act on


def _work(packed: bytes, tasks: list[Any]) -> list[Any]:
    """The results of the first of `tasks`, and of as many more as take little time."""
    outcomes, deadline = [], time.monotonic() + _BUNDLE_SECONDS
    for task in tasks:
        outcomes.append(_attempt(functools.partial(_prepared, packed), task))
        if time.monotonic() > deadline:
            break
    return outcomes


def _attempt(job: Job, task: Any) -> Any:
    function = None
    try:
        with progress.listening(None):
            function = job()
            return function(task)
    except Exception as error:
        text = str(error) if isinstance(error, SiggenError) else f"{type(error).__name__}: {error}"
        return Failure(text, fatal=function is None)


@functools.lru_cache(maxsize=4)
def _prepared(packed: bytes) -> Callable[[Any], Any]:
    """Compiled code is kept by the identity of a model's functions, so a worker unpacks each job once."""
    return pickle.loads(packed)()
