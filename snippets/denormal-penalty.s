# A multiplication whose input and result are denormal. Expect a warning that says so.
# To see the cost without them, flush denormals to zero by defining MXCSR as 9fc0.
# EXEGESIS-DEFREG XMM0 f32 1e-40
# EXEGESIS-DEFREG XMM1 f32 1.0
mulps xmm0, xmm1
