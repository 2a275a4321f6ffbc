"""Picks the opcode that a set of prefixes, an opcode byte and a ModRM byte stand for."""

from functools import cache, lru_cache
from typing import NamedTuple

from exegesis.isa.archive import read_word_lists, section_names
from exegesis.isa.encoder import ADDRESS_SIZE_PREFIX, SEGMENT_PREFIXES
from exegesis.isa.opcode import Encoding, Opcode
from exegesis.isa.prefixes import LOCK, OPERAND_SIZE_PREFIX, REP, REPNE, Head, segment_of
from exegesis.isa.table import opcode

_NOTRACK = SEGMENT_PREFIXES["DS"]
_NOP = 0x90


class Match(NamedTuple):
    opcode: Opcode
    extra_prefixes: bytes  # LOCK, REP and REPNE, where the opcode does not account for them
    segment: str | None


def index_section(space: str, opcode_map: int) -> str:
    """Name the part of the table that lists opcodes by their opcode byte, in decimal."""
    return f"decoder/{space}/{opcode_map}"


@cache
def candidates(space: str, opcode_map: int, byte: int) -> tuple[Opcode, ...]:
    section = index_section(space, opcode_map)
    listed = read_word_lists(section) if section in section_names() else {}
    return tuple(map(opcode, listed.get(str(byte), "").split()))


def _modrm_fits(encoding: Encoding, modrm: int) -> bool:
    if encoding.modrm is None:
        return True
    if encoding.layout.address is not None and modrm >= 0xC0:
        return False
    return modrm & encoding.modrm_mask == encoding.modrm & encoding.modrm_mask


def _repeat_prefix(legacy: bytes) -> bytes:
    """Of REP and REPNE, the last counts."""
    return bytes(byte for byte in legacy if byte in (REP, REPNE))[-1:]


def _legacy_fits(form: Opcode, head: Head, byte: int) -> bool:
    encoding = form.encoding
    repeat = _repeat_prefix(head.legacy)
    present = head.legacy.translate(None, bytes((REP, REPNE))) + repeat
    has_66 = OPERAND_SIZE_PREFIX in present
    if any((operand.reg_class or "").startswith("VR") for operand in form.operands):
        # Before an SSE or MMX opcode, a prefix is never a mere modifier.
        if encoding.pp != (b"\xf3\xf2".index(repeat) + 2 if repeat else has_66):
            return False
    elif head.w and OPERAND_SIZE_PREFIX in encoding.prefixes and encoding.pp != 1:
        return False  # REX.W overrides the operand-size prefix
    if (head.map, byte) == (0, _NOP) and bool(form.operands) != bool(head.high_base):
        return False  # 90 is XCHG only with one of R8 and above
    return (
        all(prefix in present for prefix in encoding.prefixes)
        and encoding.w <= head.w
        and (not encoding.short_address or ADDRESS_SIZE_PREFIX in present)
        and (not encoding.needs_rex2 or head.rex == 2)
        and not ("rep" in form.traits and segment_of(head.legacy))  # REP_MOVS has no operand to hold one
    )


def _extended_fits(form: Opcode, head: Head) -> bool:
    encoding, layout = form.encoding, form.encoding.layout
    if layout.default_flags is not None:
        free_bits = 0x0F
    elif layout.mask is not None:
        free_bits = 0x07
        if not head.evex_last & free_bits:
            return False
    else:
        free_bits = 0
    ignores_length = not form.traits.isdisjoint(("ignores_length", "suppress_exceptions"))
    return (
        encoding.pp == head.pp
        and (encoding.w == head.w or "ignores_w" in form.traits)
        and (encoding.length == head.length or ignores_length)
        and encoding.evex_bits == head.evex_last & 0x97 & ~free_bits
        and (layout.address is not None or encoding.clears_u == bool(head.high_index & 16))
        and (not encoding.short_address or ADDRESS_SIZE_PREFIX in head.legacy)
    )


def _specificity(form: Opcode) -> tuple[int, ...]:
    """Among the opcodes that fit, the one that accounts for the most of the bytes is meant."""
    encoding = form.encoding
    return (
        encoding.modrm_mask,
        encoding.pp,
        encoding.needs_rex2,
        encoding.w,
        len(encoding.prefixes) + encoding.short_address,
    )


@lru_cache(maxsize=2**16)
def match(head: Head, byte: int, modrm: int, suffix: bytes | None = None) -> Match | None:
    """Return None if no opcode fits. Without `suffix`, any 3DNow! opcode stands for all of them."""
    fitting = (
        form
        for form in candidates(head.space, head.map, byte)
        if _modrm_fits(form.encoding, modrm)
        and suffix in (None, form.encoding.suffix)
        and (_legacy_fits(form, head, byte) if head.space == "legacy" else _extended_fits(form, head))
    )
    best = max(fitting, key=_specificity, default=None)
    if best is None:
        return None
    modifiers = _repeat_prefix(head.legacy) + LOCK.to_bytes() * (LOCK in head.legacy)
    segments = head.legacy.replace(_NOTRACK.to_bytes(), b"") if "notrack" in best.traits else head.legacy
    return Match(best, modifiers.translate(None, best.encoding.prefixes), segment_of(segments))
