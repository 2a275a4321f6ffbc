# A 256-bit addition, in AT&T syntax. The carry passes from each repetition to the next.
# LLVM-EXEGESIS-DEFREG R8 ffffffffffffffff
# LLVM-EXEGESIS-DEFREG R9 0
# LLVM-EXEGESIS-DEFREG R12 1
# LLVM-EXEGESIS-DEFREG R13 0
# EXEGESIS-EXPECT R8 0
# EXEGESIS-EXPECT R9 1
adcq %r12, %r8
adcq %r13, %r9
adcq %r14, %r10
adcq %r15, %r11
