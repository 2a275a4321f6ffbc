# The manifest beside this file holds the macro.
.include "step.inc"
# EXEGESIS-MEM-DEF left 4096 f32 1 2 3 4 5 6 7 8
# EXEGESIS-MEM-DEF right 4096 f32 0.5
# EXEGESIS-MEM-MAP left 0x100000
# EXEGESIS-MEM-MAP right 0x200000
# EXEGESIS-DEFREG RSI 100000
# EXEGESIS-DEFREG RDI 200800
# EXEGESIS-DEFREG YMM3 f32 0
# EXEGESIS-EXPECT YMM3 f32 0.5 1 1.5 2 2.5 3 3.5 4
step ymm0, 0
step ymm1, 32
step ymm2, 64
step ymm3, 96
