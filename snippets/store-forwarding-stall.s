# A load that is wider than the store before it cannot be forwarded, and waits for the cache.
# Compare with store-forwarding.s.
# LLVM-EXEGESIS-MEM-DEF page 4096 ff
# LLVM-EXEGESIS-MEM-MAP page 1048576
# LLVM-EXEGESIS-DEFREG RDI 100000
# LLVM-EXEGESIS-DEFREG RSI 100000
# LLVM-EXEGESIS-DEFREG RAX 1234
# EXEGESIS-EXPECT RAX ffffffff00001234
mov [rdi], eax
mov rax, [rsi]
