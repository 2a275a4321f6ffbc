"""Experiments and estimates: from snippets to records."""
