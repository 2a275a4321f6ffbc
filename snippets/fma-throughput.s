# Throughput takes independent copies: twelve chains hide the latency of each.
# `value` in the record is the cycles per FMA.
# EXEGESIS-DEFREG YMM14 f32 0.5
# EXEGESIS-DEFREG YMM15 f32 4.0
# EXEGESIS-EXPECT YMM11 f32 3 3 3 3 3 3 3 3
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
vfmadd231ps ymm\n, ymm14, ymm15
.endr
