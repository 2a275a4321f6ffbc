"""Turns an opcode into the snippets that measure it."""
