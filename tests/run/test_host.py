import struct

import pytest

from exegesis import cache
from exegesis.run import host, perf
from exegesis.run.clocks import CounterGroup


def test_cpu_lists_are_expanded():
    assert host.parse_cpu_list("0-2,8") == {0, 1, 2, 8}
    assert host.parse_cpu_list("") == set()


def test_one_thread_of_each_performance_core_is_chosen(tmp_path, monkeypatch):
    for cpu, siblings in enumerate(["0,2", "1,3", "0,2", "1,3", "4"]):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(siblings + "\n")
    monkeypatch.setattr(host, "CPU_DIRECTORY", tmp_path)
    monkeypatch.setattr(host, "efficiency_cpus", lambda: {4})
    monkeypatch.setattr(host, "allowed_cpus", lambda: {1, 2, 3, 4})
    assert host.physical_cores() == [1, 2]
    monkeypatch.setattr(host, "allowed_cpus", lambda: {4})
    assert host.physical_cores() == [4]


def test_a_hybrid_cpus_events_name_their_pmu():
    assert struct.unpack_from("IIQ", perf.attributes(perf.CYCLES, pmu=8)) == (0, 64, 8 << 32)
    assert struct.unpack_from("IIQ", perf.attributes(perf.Event(perf.RAW, 0x1AE), pmu=8)) == (8, 64, 0x1AE)


@pytest.mark.x86
def test_multiplexed_counts_are_rejected():
    if cause := perf.why_unavailable(perf.TASK_CLOCK):
        pytest.skip(cause)
    group = CounterGroup("task-clock", [perf.TASK_CLOCK])
    group.close()
    assert group.counts([0, 100, 100, 7, 0, 100, 100, 9]) == [7, 9]
    assert group.counts([0, 100, 100, 7, 0, 100, 60, 5]) is None


def test_a_damaged_or_unwritable_cache_is_only_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.store("fact", "key", [125])
    assert cache.load("fact", "key") == [125]
    assert cache.load("fact", "another key") is None
    [path] = tmp_path.rglob("fact-*")
    for damaged in (path.read_bytes().replace(b"[125]", b"[126]"), b"", b"\xff\n\xff"):
        path.write_bytes(damaged)
        assert cache.load("fact", "key") is None
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    cache.store("fact", "key", [125])
    assert cache.load("fact", "key") is None
