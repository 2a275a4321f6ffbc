"""Assembles the user's lines in whichever syntax they are in, and leads errors back to those lines."""

import re
from collections.abc import Sequence

from exegesis.errors import ExegesisError
from exegesis.isa.registers import REGISTERS
from exegesis.source.linker import LARGEST_CODE, Linked, SymbolError, link
from exegesis.source.llvm_process import run_assembler
from exegesis.source.text import Line

INTEL, ATT = ".intel_syntax noprefix", ".att_syntax"
_MESSAGE = re.compile(r"^(error|warning): (?:<([^>]*)>:(\d+):(?:(\d+):)? )?(.*)\n(.*)", re.MULTILINE)
# LLVM ignores the case of a mnemonic, except after a prefix.
_PREFIXED = re.compile(
    r"(?:^|(?<=[;:]))(?:[ \t]*+(?:lock|repn?[ez]?|notrack)\b)+[ \t]+[a-z]\w*", re.IGNORECASE | re.MULTILINE
)
_REPEAT = re.compile(r"\.rept?\s+(\d{7,})\s*(?:;|$)", re.IGNORECASE)


def assemble_lines(lines: Sequence[Line], name: str) -> tuple[Linked, list[str]]:
    """The machine code, and the assembler's warnings."""
    for line in lines:
        if (repeat := _REPEAT.search(line.code)) and int(repeat[1][:20]) > LARGEST_CODE:
            raise line.error(f"a .rept may repeat at most {LARGEST_CODE:,} times", repeat.start(1))
        _check_brackets(line)
    text = _PREFIXED.sub(lambda words: words[0].lower(), "\n".join(line.code for line in lines))
    errors = []
    for syntax in syntaxes(lines):
        elf, messages, cause = run_assembler(f"{syntax}\n{text}\n")
        found = [(match[1], _located(match, lines, name)) for match in _MESSAGE.finditer(messages)]
        if elf:
            return _linked(elf, lines, name), [str(warning).partition("\n")[0] for _, warning in found]
        errors += [error for kind, error in found if kind == "error"][:1]
        if not errors:
            raise ExegesisError(f"{name}: {cause}")
    raise errors[0]


def syntaxes(lines: Sequence[Line]) -> tuple[str, ...]:
    """The syntax that the text starts in, as its registers show; both, to try in turn, if it has none."""
    names_registers = False
    for line in lines:
        for percent, word in re.findall(r'"[^"]*"|(%?)([\w.$\\]+)', line.code):
            if word.lower() in (".intel_syntax", ".att_syntax"):
                return (INTEL,) if names_registers else (ATT,)
            if word.upper() in REGISTERS or word.lower() == "st":
                if percent:
                    return (ATT,)
                names_registers = True
    return (INTEL,) if names_registers else (INTEL, ATT)


def _check_brackets(line: Line) -> None:
    """LLVM's Intel parser lets a bracket stay open, and reads `[rbx` as [0]."""
    opened = []
    for token in re.finditer(r"""[][();]|"(?:\\.|[^"\\])*+"?|'\\?.'""", line.code):
        if token[0] in "[(":
            opened.append(token.start())
        elif token[0] in "])":
            del opened[-1:]
        elif token[0] == ";" and opened:
            break
    if opened:
        raise line.error("this bracket is never closed", opened[0])


def _linked(elf: bytes, lines: Sequence[Line], name: str) -> Linked:
    try:
        return link(elf)
    except SymbolError as error:
        raise _at_word(error.symbol, str(error), lines, name) from None
    except ExegesisError as error:
        raise ExegesisError(f"{name}: {error}") from None


def _located(message: re.Match[str], lines: Sequence[Line], name: str) -> ExegesisError:
    _, buffer, number, column, text, shown = message.groups()
    if buffer == "inline asm" and lines:
        # The first line chooses the syntax, and an error at the end of the text lies beyond the last.
        line = lines[min(max(0, int(number) - 2), len(lines) - 1)]
        return line.error(
            text, len(line.code.encode(errors="replace")[: int(column or 1) - 1].decode(errors="ignore"))
        )
    if buffer == "instantiation":
        # LLVM gives the line as expanded, but not where the macro or repetition was written.
        for line in lines:
            if shown.strip() and shown.strip() in line.code:
                indent = len(shown) - len(shown.lstrip())
                return line.error(text, max(0, line.code.index(shown.strip()) + int(column) - 1 - indent))
        return _at_word(
            "".join(shown.split()[:1]), f"{text}, in the expansion '{shown.strip()}'", lines, name
        )
    symbol = text.removeprefix("Undefined temporary symbol ")
    if symbol.startswith(".Ltmp"):
        return _at_word(_missing_number(lines), "undefined local label", lines, name)
    return _at_word(symbol, text if symbol == text else f"undefined symbol '{symbol}'", lines, name)


def _missing_number(lines: Sequence[Line]) -> str:
    """The first reference like `1f` that no label follows. LLVM knows it only by a name of its own."""
    code = "\n".join(line.code for line in lines)
    last = {label[1]: label.start() for label in re.finditer(r"\b(\d+)\s*:", code)}
    return next(
        (use[0] for use in re.finditer(r"\b(\d+)f\b", code) if last.get(use[1], -1) < use.start()), ""
    )


def _at_word(word: str, message: str, lines: Sequence[Line], name: str) -> ExegesisError:
    pattern = re.compile(rf"(?<![\w.]){re.escape(word)}(?![\w.])")
    for line in lines if word else ():
        if use := pattern.search(line.code):
            return line.error(message, use.start())
    return ExegesisError(f"{name}: {message}")
