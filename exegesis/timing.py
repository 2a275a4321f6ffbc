"""What timing a snippet gives. Port inference and the estimator share it."""

from typing import NamedTuple


class Estimate(NamedTuple):
    cycles: float
    low: float
    high: float
    # More samples would not change it.
    settled: bool = True
    trusted: bool = True
    limited_by: str = ""
    # Why it is not trusted.
    doubt: str = ""
    # The core was quiet, but the code varies by itself or takes long to reach its steady state.
    needs_longer_windows: bool = False
    # The code is exposed to a neighbour, and was not seen running without one.
    never_alone: bool = False
