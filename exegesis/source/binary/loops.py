"""Natural loops: an edge to a block that dominates its source closes one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Successors = Mapping[int, Sequence[int]]


class Loop(NamedTuple):
    """Blocks are given by their addresses."""

    # The only way in.
    header: int
    # The blocks that lead back to the header.
    latches: tuple[int, ...]
    blocks: tuple[int, ...]
    # The edges that leave it for the rest of the function, as (from, to).
    exits: tuple[tuple[int, int], ...]
    # 1 for an outermost loop.
    depth: int


def natural_loops(entry: int, successors: Successors) -> tuple[Loop, ...]:
    """One loop for each header, by address. A cycle with two ways in is no natural loop."""
    order = _reverse_postorder(entry, successors)
    predecessors: dict[int, list[int]] = {block: [] for block in order}
    for block in order:
        for successor in successors[block]:
            predecessors[successor].append(block)
    bit = {block: 1 << place for place, block in enumerate(order)}
    dominators = _dominators(order, predecessors, bit)

    latches = {
        header: sorted({block for block in predecessors[header] if dominators[block] & bit[header]})
        for header in sorted(order)
    }
    bodies = {header: _body(header, ends, predecessors) for header, ends in latches.items() if ends}
    depths = Counter(block for body in bodies.values() for block in body)
    return tuple(
        Loop(
            header,
            tuple(latches[header]),
            tuple(sorted(body)),
            tuple(sorted((block, to) for block in body for to in successors[block] if to not in body)),
            depths[header],
        )
        for header, body in bodies.items()
    )


def _reverse_postorder(entry: int, successors: Successors) -> list[int]:
    order, seen = [], {entry}
    stack = [(entry, iter(successors[entry]))]
    while stack:
        block, unvisited = stack[-1]
        following = next((successor for successor in unvisited if successor not in seen), None)
        if following is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, iter(successors[following])))
    return order[::-1]


def _dominators(order: list[int], predecessors: Successors, bit: dict[int, int]) -> dict[int, int]:
    """For each block, the set of blocks that every path to it passes through, as bits."""
    everything = -1
    dominators = dict.fromkeys(order, everything) | {order[0]: bit[order[0]]}
    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            common = everything
            for predecessor in predecessors[block]:
                common &= dominators[predecessor]
            changed |= dominators[block] != common | bit[block]
            dominators[block] = common | bit[block]
    return dominators


def _body(header: int, latches: list[int], predecessors: Successors) -> set[int]:
    body, pending = {header}, list(latches)
    while pending:
        if (block := pending.pop()) not in body:
            body.add(block)
            pending += predecessors[block]
    return body
