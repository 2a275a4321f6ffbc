"""Answers from records: clusters, the check against LLVM's models, and comparisons."""
