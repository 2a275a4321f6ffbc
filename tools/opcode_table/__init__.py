"""Builds exegesis/isa/opcodes.bin from LLVM and iced-x86. Run `python -m tools.opcode_table`."""
