# The cost of starting REP MOVSB, on 64 bytes. The instruction uses up its count and
# moves its pointers, so each repetition sets them again.
# EXEGESIS-EXPECT RCX 0
mov rsi, r8
mov rdi, r9
mov ecx, 64
rep movsb
