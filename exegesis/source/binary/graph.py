"""A function's control-flow graph, found by following its jumps from the entry."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from exegesis.isa.decoder import DecodingError
from exegesis.source.binary.block import Block, Edge, EdgeKind, Line, decode_line
from exegesis.source.binary.functions import Binary, Function
from exegesis.source.binary.loops import Loop, natural_loops

# The code after a call of one of these belongs to another path, and an edge to it could fake a loop.
_NEVER_RETURN = frozenset(
    """abort exit _exit _Exit quick_exit pthread_exit longjmp _longjmp siglongjmp __longjmp_chk err errx
    __assert_fail __stack_chk_fail __chk_fail __fortify_fail __libc_fatal _Unwind_Resume __cxa_throw
    __cxa_rethrow __cxa_bad_cast __cxa_bad_typeid __cxa_throw_bad_array_new_length _ZSt9terminatev""".split()  # noqa: SIM905
)


class Graph(NamedTuple):
    function: Function
    # The function's own blocks by address, then those of its cold parts.
    blocks: tuple[Block, ...]
    loops: tuple[Loop, ...]
    # Where the graph is incomplete, or not what one would expect.
    notes: tuple[str, ...]

    def blocks_of(self, loop: Loop) -> list[Block]:
        return [block for block in self.blocks if block.address in loop.blocks]


def control_flow(binary: Binary, function: str | Function) -> Graph:
    """The basic blocks, edges and natural loops of a function, given as such or by its name."""
    function = binary.function(function) if isinstance(function, str) else function
    walk = _Walk(binary, function)
    blocks = {start: walk.block(start) for start in sorted(walk.leaders & walk.lines.keys())}
    successors = {
        start: [edge.target for edge in block.edges if edge.is_local and edge.target is not None]
        for start, block in blocks.items()
    }
    loops = natural_loops(function.address, successors) if blocks else ()
    depths = Counter(start for loop in loops for start in loop.blocks)
    order = sorted(blocks, key=lambda start: not function.address <= start < function.end)
    notes = [*(_implementations(binary, walk) if function.is_ifunc else ()), *sorted(walk.notes)]
    return Graph(
        function, tuple(blocks[start]._replace(depth=depths[start]) for start in order), loops, tuple(notes)
    )


class _Walk:
    def __init__(self, binary: Binary, function: Function) -> None:
        self._binary = binary
        self._parts = [function]
        self.lines: dict[int, Line] = {}
        # The edges of each instruction that ends a block.
        self._edges: dict[int, list[Edge]] = {}
        self.leaders = {function.address}
        self.notes: list[str] = []
        pending = [function.address]
        while pending:
            targets = set(self._follow(pending.pop())) - self.leaders
            self.leaders |= targets
            pending += sorted(targets)

    def block(self, start: int) -> Block:
        lines = [self.lines[start]]
        while (last := lines[-1]).address not in self._edges and last.end not in self.leaders:
            if last.end not in self.lines:
                break
            lines.append(self.lines[last.end])
        edges = self._edges.get(last.address, [Edge("fall-through", last.end)])
        part = self._part(start) or self._parts[0]
        return Block(
            b"".join(line.code for line in lines),
            f"{part.name}+{start - part.address:#x}",
            f"{self._binary.path}:{start:#x}",
            start,
            tuple(edge for edge in edges if not edge.is_local or edge.target in self.lines),
        )

    def _follow(self, address: int) -> list[int]:
        """Decode up to the end of a block, and return where other blocks begin."""
        while address not in self.lines:
            if not self._part(address):
                return []
            try:
                line = self.lines[address] = _line_at(self._binary, address)
            except DecodingError:
                self.notes.append(
                    f"The bytes at {address:#x} are no known instruction; the graph ends there."
                )
                return []
            if line.branches or not line.instruction.opcode.traits.isdisjoint(("call", "traps")):
                edges = self._edges[address] = self._edges_of(line)
                return [edge.target for edge in edges if edge.is_local and edge.target is not None]
            address = line.end
        return [address]

    def _edges_of(self, line: Line) -> list[Edge]:
        opcode, target = line.instruction.opcode, line.target
        onward = Edge("fall-through", line.end)
        if "return" in opcode.traits:
            return [Edge("return")]
        if "call" in opcode.traits:
            call = self._call("call", line)
            return [call] if call.callee in _NEVER_RETURN or "__throw_" in call.callee else [call, onward]
        if not line.branches:
            # A software interrupt is a system call, and comes back.
            return [onward] if opcode.mnemonic == "int" else []
        if target is None:
            if (call := self._call("tail call", line)).callee:
                return [call]
            self.notes.append(
                f"The indirect jump at {line.address:#x} ends the graph there; "
                "blocks that only it leads to are missing."
            )
            return [Edge("indirect jump")]
        is_conditional = opcode.mnemonic != "jmp"
        if self._part(target) or self._adopt_cold_part(target, is_conditional):
            taken = Edge("conditional" if is_conditional else "jump", target)
        else:
            taken = self._call("tail call", line)
        return [taken, onward] if is_conditional else [taken]

    def _part(self, address: int) -> Function | None:
        return next((part for part in self._parts if part.address <= address < part.end), None)

    def _adopt_cold_part(self, target: int, is_conditional: bool) -> bool:
        part, section = self._binary.containing(target), self._binary.section_at(target)
        if not part or not section or section.name.startswith(".plt"):
            return False
        # Stripping removes a cold part's name, but a conditional jump hardly ever goes to another function.
        if part.is_cold_part or (is_conditional and not self._binary.is_named(part)):
            self._parts.append(part)
        return part in self._parts

    def _call(self, kind: EdgeKind, line: Line) -> Edge:
        binary, target = self._binary, line.target
        if target is None:
            return Edge(kind, None, binary.imported_at(line.global_address))
        function = binary.containing(target)
        if function and function.address == target and binary.is_named(function):
            return Edge(kind, target, function.name)
        return Edge(kind, target, binary.imported_at(target) or _stub_name(binary, target))


def _line_at(binary: Binary, address: int) -> Line:
    if not (section := binary.section_at(address)):
        raise DecodingError(f"there is no code at {address:#x}")
    return decode_line(section.data, address - section.address, address)


def _stub_name(binary: Binary, address: int) -> str:
    """An entry of the procedure linkage table jumps through the slot of the function that it stands for."""
    with contextlib.suppress(DecodingError):
        line = _line_at(binary, address)
        if line.instruction.opcode.mnemonic == "endbr64":
            line = _line_at(binary, line.end)
        if line.branches:
            return binary.imported_at(line.global_address)
    return ""


def _implementations(binary: Binary, resolver: _Walk) -> Iterator[str]:
    addresses = {line.global_address for line in resolver.lines.values()}
    found = [binary.containing(address) for address in sorted(filter(None, addresses))]
    names = ", ".join(dict.fromkeys(function.name for function in found if function))
    yield (
        "This is a GNU indirect function: these blocks only choose its implementation."
        + (f" To measure that, ask for one of {names}." if names else "")
    )
