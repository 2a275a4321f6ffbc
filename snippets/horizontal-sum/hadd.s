# The sum of eight floats, in lane 0, by horizontal additions: few instructions, but slow ones.
.include "sum.inc"
vextractf128 xmm1, ymm0, 1
vaddps xmm0, xmm0, xmm1
vhaddps xmm0, xmm0, xmm0
vhaddps xmm0, xmm0, xmm0
