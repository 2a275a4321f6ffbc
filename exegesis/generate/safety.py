"""Which opcodes are never executed, and why."""

from exegesis.isa.opcode import Opcode

_BY_TRAIT = {
    "pseudo": "pseudo-instruction",
    "prefix": "prefix, not an instruction",
    "not64": "invalid in 64-bit mode",
    "privileged": "privileged",
    "traps": "always traps",
}

_REASONS = {
    "calls the system": "syscall sysenter vmcall vmmcall vmfunc enclu getsec",
    # UMIP or CR4.PCE makes these fault, and the kernel's emulation is not the instruction.
    "privileged": "rdpmc sgdt sidt sldt smsw str urdmsr uwrmsr enqcmd",
    "changes the state of the process": (
        "wrfsbase wrgsbase wrpkru lfs lgs lss clui stui senduipi uiret llwpcb slwpcb lwpins lwpval "
        "xbegin xend xsusldtrk xresldtrk"
    ),
    "needs a shadow stack": "incsspd incsspq rstorssp saveprevssp wrssd wrssq",
    "waits for an event": "monitor monitorx mwait mwaitx umonitor umwait tpause",
    "leaves the benchmark's code": "iret iretd iretq retf retfq lcall ljmp jmpabs",
    "needs a PadLock context": (
        "montmul xcryptcbc xcryptcfb xcryptctr xcryptecb xcryptofb xsha1 xsha256 xstorerng"
    ),
    # A process must ask the kernel for the tiles, and then configure their shapes.
    "needs configured AMX tiles": "ldtilecfg sttilecfg tilerelease",
}
_BY_MNEMONIC = {mnemonic: reason for reason, names in _REASONS.items() for mnemonic in names.split()}

# Far transfers share their mnemonics with near ones, and a 16-bit return truncates the address.
_LEAVING_PREFIXES = ("FARCALL", "FARJMP", "RET16", "RETI16")
_SEGMENT_POPS = ("POPFS", "POPGS")


def refusal(opcode: Opcode, features: frozenset[str]) -> str:
    """Why the opcode must not run on a CPU with these features, or '' if it may."""
    for trait, reason in _BY_TRAIT.items():
        if trait in opcode.traits:
            return reason
    if opcode.mnemonic in _BY_MNEMONIC:
        return _BY_MNEMONIC[opcode.mnemonic]
    if opcode.name.startswith(_LEAVING_PREFIXES):
        return _BY_MNEMONIC["retf"]
    if opcode.name.startswith(_SEGMENT_POPS) or _writes_segment(opcode):
        return _BY_MNEMONIC["lfs"]
    if missing := [feature for feature in opcode.features if feature not in features]:
        return f"the CPU lacks {missing[0]}"
    if any(operand.reg_class == "TILE" for operand in opcode.operands):
        return _BY_MNEMONIC["ldtilecfg"]
    return ""


def _writes_segment(opcode: Opcode) -> bool:
    return any(operand.is_def and operand.reg_class == "SEGMENT_REG" for operand in opcode.operands)
