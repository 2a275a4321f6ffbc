"""Turns the text that LLVM prints for a sample instruction into a template for any operands."""

import re

from exegesis.isa.instruction import Instruction
from exegesis.isa.text import POINTER_BYTES, operand_texts

PREFIX_WORDS = ("lock", "rep", "notrack", "rex64", "{vex}", "{evex}", "{nf}")
MISPRINTS = {"movsdi": "movsd"}


def mnemonic_word(text: str) -> str:
    words = text.split()
    return next((word for word in words if word not in PREFIX_WORDS), words[0])


def pointer_bytes(text: str) -> int:
    match = re.search(r"(\w+) ptr", text)
    return POINTER_BYTES.get(match[1], 0) if match else 0


def mnemonic_and_template(instruction: Instruction, text: str) -> tuple[str, str]:
    """Find each operand in `text`. The sample's operands all differ, so each has one place at most."""
    word = mnemonic_word(text)
    mnemonic = spelling = MISPRINTS.get(word, word)
    places = {}
    texts = operand_texts(instruction)
    for position, operand in enumerate(instruction.opcode.operands):
        if operand.kind == "cond":
            before, _, after = word.rpartition(texts[position])
            mnemonic, spelling = f"{before}cc{after}", f"{before}{{{position}}}{after}"
        elif texts[position] and operand.tied_to is None:
            places[texts[position]] = f"{{{position}}}"

    def substitute(match):
        return places.get(match[0]) or match[0].replace("{", "{{").replace("}", "}}")

    pattern = "|".join([*(rf"(?<!\w){re.escape(place)}(?!\w)" for place in places), "[{}]"])
    before, _, after = text.partition(word)
    return mnemonic, re.sub(pattern, substitute, before) + spelling + re.sub(pattern, substitute, after)
