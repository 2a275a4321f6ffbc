"""Throughput snippets for instructions that change the flow of control.

jmp next; (padding) next:
call function; jmp next; function: ret; next:
"""

from exegesis.generate import values
from exegesis.generate.draft import Draft
from exegesis.isa.build import address, build, encode_all
from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import CONDITION_NAMES, Opcode
from exegesis.snippet import Snippet

# Branch predictors track only a few branches in each block of code, so taken ones are kept apart.
_GAP = [build("NOOPL", "RAX", 1, "RAX", 0x100, None)] * 4
_ALL_FLAGS, _SIGN_FLAG = 0x8C5, 0x80


def is_taken(opcode: Opcode) -> bool:
    return opcode.mnemonic in ("jmp", "call", "ret")


def make_untaken(draft: Draft) -> None:
    """Set the flags so that the condition fails. Clear flags fail every condition that is not a negation."""
    condition = draft.variant.condition
    if condition % 2:
        flags = _SIGN_FLAG if CONDITION_NAMES[condition] == "ge" else _ALL_FLAGS
        draft.define("EFLAGS", values.CLEAR_FLAGS | flags)


def taken(draft: Draft) -> Snippet:
    opcode = draft.opcode
    skipped, landing = list(_GAP), []
    if opcode.mnemonic != "jmp":
        return_ = (
            Instruction(opcode, (0,) * len(opcode.operands)) if opcode.mnemonic == "ret" else build("RET64")
        )
        landing = [return_, *_GAP]
        skipped = [build("JMP_1", len(encode_all(skipped + landing))), *skipped]
    distance = len(encode_all(skipped))
    if opcode.mnemonic == "ret":
        draft.emit("CALL64pcrel32", distance)
    else:
        _emit_transfer(draft, distance)
    draft.instructions += skipped + landing
    snippet = draft.snippet(1)
    executed = tuple(instruction for instruction in snippet.instructions if instruction not in _GAP)
    return snippet._replace(instructions=executed, memory=())


def _emit_transfer(draft: Draft, distance: int) -> None:
    """Emit the opcode so that it skips `distance` bytes. An indirect one needs its target computed first."""
    registers = draft.assign(draft.register_positions())
    transfer = [draft.emit_opcode(registers, relative=distance)]
    if "indirect" in draft.opcode.traits:
        pointer = draft.take("GR64") if draft.opcode.may_load else registers[0]
        if draft.opcode.may_load:
            transfer.insert(0, build("MOV64mr", *address(registers[0]), pointer))
        transfer.insert(0, build("LEA64r", pointer, *address("RIP", len(encode_all(transfer)) + distance)))
    draft.instructions = transfer
