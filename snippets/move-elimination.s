# A chain of one multiplication and two moves. It takes as long as the multiplication
# alone where the renamer eliminates moves, and two cycles more where it does not.
# EXEGESIS-DEFREG RAX i64 7
# EXEGESIS-DEFREG RDX i64 3
# EXEGESIS-EXPECT RAX i64 21
imul rax, rdx
mov rbx, rax
mov rax, rbx
