"""Marks for tests that need something of the machine. Each skips with its reason."""

import shutil

import pytest

from exegesis.run.host import can_measure


def has_counters():
    from exegesis.run import perf

    return can_measure() and not perf.why_unavailable(perf.CYCLES)


NEEDS = {
    "llvm": ("needs Debian's llvm-22", lambda: shutil.which("llvm-exegesis-22") is not None),
    "x86": ("needs Linux on x86-64", can_measure),
    "gcc": ("needs gcc and g++ for x86-64 Linux", lambda: can_measure() and shutil.which("g++") is not None),
    "pmu": ("needs hardware counters", has_counters),
    "chromium": ("needs chromium", lambda: shutil.which("chromium") is not None),
}


def pytest_configure(config):
    for name, (reason, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{name}: {reason}")


def pytest_runtest_setup(item):
    for name, (reason, available) in NEEDS.items():
        if item.get_closest_marker(name) and not available():
            pytest.skip(reason)
