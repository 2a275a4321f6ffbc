"""What the machine is, and which of its CPUs we may use."""

import functools
import os
import platform
import sys
from pathlib import Path
from typing import NamedTuple

from exegesis import cache
from exegesis.errors import ExegesisError

CPU_DIRECTORY = Path("/sys/devices/system/cpu")
_IDENTITY_FIELDS = ("vendor_id", "cpu family", "model", "model name", "stepping", "microcode", "flags")


class Host(NamedTuple):
    cpu_name: str
    features: frozenset[str]
    # Differs between machines whose cached facts must not be shared.
    identity: str


def can_measure() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


def require_measurable() -> None:
    if not can_measure():
        raise ExegesisError(
            f"measuring needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}; "
            "analysis, report, compare and export work on result files here"
        )


@functools.cache
def cpu_info() -> dict[str, str]:
    """The kernel's description of the first CPU."""
    fields = {}
    with Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if not line.strip():
                break
            name, _, value = line.partition(":")
            fields[name.strip()] = value.strip()
    return fields


@functools.cache
def host() -> Host:
    """The host's CPU under LLVM's names. Asking LLVM takes a third of a whole run, so it is cached."""
    require_measurable()
    identity = "|".join(cpu_info().get(field, "") for field in _IDENTITY_FIELDS)
    known = cache.load("host", identity)
    if known is None:
        from llvmlite import binding

        features = [name for name, present in binding.get_host_cpu_features().items() if present]
        known = [binding.get_host_cpu_name(), features]
        cache.store("host", identity, known)
    # The kernel's flags add the few extensions that LLVM has no name for.
    return Host(known[0], frozenset([*known[1], *cpu_info().get("flags", "").split()]), identity)


def read_setting(path: Path) -> str:
    """A value from /sys or /proc, or '' where this kernel does not offer it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def parse_cpu_list(text: str) -> set[int]:
    """Expand the kernel's notation, such as '0-3,8'."""
    spans = [part.split("-") for part in text.split(",") if part]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0)


def efficiency_cpus() -> set[int]:
    kinds = (Path("/sys/devices", kind, "cpus") for kind in ("cpu_atom", "cpu_lowpower"))
    return {cpu for kind in kinds for cpu in parse_cpu_list(read_setting(kind))}


def core_kind() -> str:
    """The kind of core that a pinned process runs on, as a cache key: a hybrid CPU has two."""
    return f"{host().identity} {allowed_cpus() <= efficiency_cpus()}"


def cpu_quota() -> int | None:
    """How many CPUs' worth of time a container grants, rounded up. None if there is no limit."""
    quota, _, period = read_setting(Path("/sys/fs/cgroup/cpu.max")).partition(" ")
    return -(-int(quota) // int(period)) if quota.isdecimal() else None


def physical_cores() -> list[int]:
    """One allowed CPU of each core. Of a hybrid CPU only one kind, so that all results describe one core."""
    allowed = allowed_cpus()
    cores: dict[str, int] = {}
    for cpu in sorted(allowed - efficiency_cpus() or allowed):
        siblings = read_setting(CPU_DIRECTORY / f"cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings or str(cpu), cpu)
    return list(cores.values())
