# A value's way from a store to a load of the same bytes.
# Two base registers hold the one address, because some CPUs rename memory that is
# reached through the same register, and then the round trip costs nothing.
# LLVM-EXEGESIS-MEM-DEF page 4096 00
# LLVM-EXEGESIS-MEM-MAP page 1048576
# LLVM-EXEGESIS-DEFREG RDI 100000
# LLVM-EXEGESIS-DEFREG RSI 100000
# LLVM-EXEGESIS-DEFREG RAX 1234
# EXEGESIS-EXPECT RAX 1234
mov [rdi], rax
mov rax, [rsi]
