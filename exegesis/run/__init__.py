"""Runs machine code on the host: the frame around a snippet, the worker processes and the clocks."""
