# The latency of a load that hits L1: each load's result is the next one's address.
# Every word of the page holds the page's own address.
# LLVM-EXEGESIS-MEM-DEF page 4096 0000000000100000
# LLVM-EXEGESIS-MEM-MAP page 1048576
# LLVM-EXEGESIS-DEFREG RAX 100000
# EXEGESIS-EXPECT RAX 100000
mov rax, [rax]
