uri: exegesis:snippets/dot-product
description: One step of a dot product over 32 floats in L1, with four accumulators.
main: main.s
files:
  main.s: main.s
  step.inc: |
    .macro step accumulator, offset
    vmovups ymm15, [rsi + \offset]
    vfmadd231ps \accumulator, ymm15, [rdi + \offset]
    .endm
flags: [-mode=inverse_throughput]
