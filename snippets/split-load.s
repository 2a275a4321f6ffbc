# The throughput of loads that cross a cache line. Undefined pointers are aligned to 64 bytes;
# change 60 to 0 for the aligned figure.
mov rax, [rdi + 60]
