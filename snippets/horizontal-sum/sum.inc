# What both sequences start from, and must compute.
# EXEGESIS-DEFREG YMM0 f32 1 2 3 4 5 6 7 8
# EXEGESIS-EXPECT XMM0 f32 36
