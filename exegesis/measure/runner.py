"""Runs tasks on workers, which are kept for the next call."""

import atexit
import contextlib
import os
from collections.abc import Generator, Iterable, Iterator
from functools import partial

from exegesis.errors import ExegesisError
from exegesis.measure.bench import Bench
from exegesis.measure.settings import Settings, resolve
from exegesis.measure.sweep import Outcome
from exegesis.run import host
from exegesis.run.pool import Pool, Task

# Pools that no call is using, by clock and CPUs.
_idle: dict[tuple[str, tuple[int, ...]], Pool[Bench]] = {}


def ready(settings: Settings, jobs: int | None = None, cpu: int | None = None) -> Settings:
    """Settle all that is left to the host: the CPU's name, the clock, the cores and, for uops, the ports."""
    settings = resolve(settings)
    if not settings.executes:
        return settings
    settings = settings._replace(cpus=choose_cpus(jobs, cpu))
    if settings.mode != "uops":
        return settings
    from exegesis.measure.uops import prepare

    return prepare(settings)


def run_tasks(tasks: Iterable[Task], settings: Settings) -> Generator[Outcome, None, None]:
    """Yield each task's outcome, in order. `settings` must have been resolved."""
    if not settings.executes:
        yield from (task(None) for task in tasks)
        return
    with workers(settings) as pool:
        yield from pool.run(tasks)


@contextlib.contextmanager
def workers(settings: Settings) -> Iterator[Pool[Bench]]:
    """Borrow a pool. Calls from several threads each get one of their own."""
    key = settings.clock, settings.cpus or choose_cpus()
    pool = _idle.pop(key, None) or Pool(key[1], partial(Bench, settings.clock))
    try:
        yield pool
    finally:
        if _idle.setdefault(key, pool) is not pool:
            pool.close()


@atexit.register
def stop_workers() -> None:
    """End the idle workers. The next measurement starts new ones."""
    while _idle:
        _idle.popitem()[1].close()


def choose_cpus(jobs: int | None = None, cpu: int | None = None) -> tuple[int, ...]:
    """The CPUs for the workers: never two threads of one core."""
    if cpu is not None:
        if cpu not in host.allowed_cpus():
            raise ExegesisError(f"CPU {cpu} is not one that this process may run on")
        if jobs not in (None, 1):
            raise ExegesisError("-benchmark-process-cpu names one CPU, so -jobs must be 1")
        return (cpu,)
    cores = host.physical_cores()
    if jobs is not None and jobs > len(cores):
        raise ExegesisError(f"-jobs={jobs} asks for more physical cores than the {len(cores)} available")
    # The first CPU tends to take the interrupts.
    return tuple(cores[::-1][: jobs or host.cpu_quota()])


if host.can_measure():
    # A forked copy of this process must not talk to, or end, its parent's workers.
    os.register_at_fork(after_in_child=_idle.clear)
