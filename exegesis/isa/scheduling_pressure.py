"""Turns a scheduling class's list of resources into the load that it should put on each port."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_SETTLED = 1e-9


class Resource(NamedTuple):
    name: str
    capacity: int  # how many cycles of work it can do in one
    units: frozenset[int]  # the numbers of a group's members; for any other resource, its own number


def own_cycles(cycles: Mapping[Resource, int]) -> dict[Resource, int]:
    """Remove what LLVM adds to a class: a use of some ports is repeated on each group that holds them all.

    So P0: 1, P01: 3, P015: 3 becomes P0: 1, P01: 2.
    """
    own: dict[Resource, int] = {}
    for resource in sorted(cycles, key=lambda resource: len(resource.units)):
        implied = sum(count for inner, count in own.items() if inner.units <= resource.units)
        if cycles[resource] > implied:
            own[resource] = cycles[resource] - implied
    return own


def balanced_pressure(uses: Mapping[Resource, int], resources: Sequence[Resource]) -> dict[str, float]:
    """Spread each use over its units so that the sum of load² / capacity is least. A group sums its units.

    The problem is convex, so spreading one use at a time over the others' loads converges to the optimum.
    """
    shares = {use: dict.fromkeys(use.units, 0.0) for use in uses}
    load = [0.0] * len(resources)
    moved = 1.0
    while moved > _SETTLED:
        moved = 0.0
        for use, cycles in uses.items():
            others = {unit: load[unit] - share for unit, share in shares[use].items()}
            level = _water_level(cycles, [(others[unit], resources[unit].capacity) for unit in others])
            for unit, base in others.items():
                shares[use][unit] = max(0.0, level * resources[unit].capacity - base)
                moved += abs(base + shares[use][unit] - load[unit])
                load[unit] = base + shares[use][unit]
    return {resource.name: round(sum(load[unit] for unit in resource.units), 6) for resource in resources[1:]}


def _water_level(amount: float, basins: Sequence[tuple[float, int]]) -> float:
    """Return the level that `amount` reaches when poured into basins, each given as (content, width)."""
    level, width = float("inf"), 0
    for content, basin_width in sorted(basins, key=lambda basin: basin[0] / basin[1]):
        if content / basin_width >= level:
            break
        amount += content
        width += basin_width
        level = amount / width
    return level
