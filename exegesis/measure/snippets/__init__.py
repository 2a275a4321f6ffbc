"""The user's own code: its cost, what it computes, and how it compares with other code."""
