# A shuffle whose control is a constant in a data section.
# EXEGESIS-DEFREG XMM0 u8 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
# EXEGESIS-EXPECT XMM0 u8 15 14 13 12 11 10 9 8 7 6 5 4 3 2 1 0
pshufb xmm0, [rip + backwards]

.section .rodata
.balign 16
backwards: .byte 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0
