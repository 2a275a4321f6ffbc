"""The x86-64 instruction set under LLVM's names: opcodes, registers, bytes and text."""
