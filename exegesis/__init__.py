"""Measures the latency, throughput, uops and ports of x86-64 instructions."""
