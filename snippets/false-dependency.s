# SQRTSS keeps the upper lanes of its destination, so each copy waits for the last
# although no value passes between them. Put `xorps xmm0, xmm0` first to cut the chain.
# EXEGESIS-DEFREG XMM1 f32 2.0
# EXEGESIS-EXPECT XMM0 f32 1.4142135
sqrtss xmm0, xmm1
