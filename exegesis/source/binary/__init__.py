"""Compiled code: ELF files, their functions, basic blocks and loops, and files of hex blocks."""
