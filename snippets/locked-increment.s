# An atomic increment that no other core contends for.
# RDI is left undefined, so it points into the scratch block.
lock inc qword ptr [rdi]
