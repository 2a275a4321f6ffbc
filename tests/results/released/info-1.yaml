---
mode:            latency
key:
  instructions:
    - 'ADD32rr EAX EAX ECX'
  config:          ''
  register_initial_values:
    - 'EAX=0x1'
    - 'ECX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 0.9993, per_snippet_value: 0.9993, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "add eax, ecx", "clock": "tsc", "quality": "measured", "interval": [0.9893, 1.0093], "path": "op1 -> op0"}'
assembled_snippet: C5F877B801000000B90100000001C801C801C801C8C3
...
---
mode:            latency
key:
  instructions:
    - 'CMP64rr RAX RCX'
    - 'SETCCr AL i_0x2'
  config:          ''
  register_initial_values:
    - 'RAX=0x1'
    - 'RCX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 1.0142, per_snippet_value: 2.0157, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "cmp rax, rcx", "clock": "tsc", "quality": "derived", "interval": [0.9641, 1.0643], "path": "op0 -> CF", "closing": 1.001}'
assembled_snippet: C5F877B801000000B9010000004839C80F92C04839C80F92C04839C80F92C04839C80F92C0C3
...
---
mode:            latency
key:
  instructions:
    - 'MULPSrm XMM0 XMM0 RAX i_0x1 %noreg i_0x0 %noreg'
    - 'MOVPDI2DIrr ECX XMM0'
    - 'XOR64rr RAX RAX RCX'
    - 'XOR64rr RAX RAX RCX'
    - 'MOVAPSrr XMM0 XMM1'
  config:          ''
  register_initial_values:
    - 'XMM0=0x3F8000003F8000003F8000003F800000'
    - 'RAX=0x7D040000'
    - 'XMM1=0x3F8000003F8000003F8000003F800000'
    - 'MXCSR=0x9FFF'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 10.9169, per_snippet_value: 13.9159, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "mulps xmm0, xmmword ptr [rax]", "clock": "tsc", "quality": "upper_bound", "interval": [3.68, 11.0761], "path": "base -> op0", "closing": 2.999, "notes": ["the latency of MOVPDI2DIrr cannot be separated, so one cycle is subtracted for each"]}'
assembled_snippet: C5F87748B80000803F0000803F5050C5F8100424C5F8100C244883C410B8FF9F0000500FAE14244883C408B80000047D0F5900660F7EC14831C84831C80F28C10F5900660F7EC14831C84831C80F28C10F5900660F7EC14831C84831C80F28C10F5900660F7EC14831C84831C80F28C1C3
...
---
mode:            latency
key:
  instructions:
    - 'SYSCALL'
  config:          ''
  register_initial_values: []
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:    []
error:           calls the system
info:            '{"version": 1, "asm": "syscall"}'
assembled_snippet: ''
...
---
mode:            latency
key:
  instructions:
    - 'XOR32rr EAX EAX ECX'
  config:          'op1 -> op0'
  register_initial_values:
    - 'EAX=0x1'
    - 'ECX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 1.0003, per_snippet_value: 1.0003, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "xor eax, ecx", "clock": "tsc", "quality": "measured", "interval": [0.9903, 1.0103], "path": "op1 -> op0"}'
assembled_snippet: C5F877B801000000B90100000031C831C831C831C8C3
...
---
mode:            latency
key:
  instructions:
    - 'XOR32rr EAX EAX ECX'
    - 'MOV32ri EAX i_0x1'
    - 'SETCCr AL i_0x4'
  config:          'op1 -> ZF'
  register_initial_values:
    - 'EAX=0x1'
    - 'ECX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 1.0068, per_snippet_value: 2.0116, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "xor eax, ecx", "clock": "tsc", "quality": "derived", "interval": [0.9567, 1.0569], "path": "op1 -> ZF", "closing": 1.005}'
assembled_snippet: C5F877B801000000B90100000031C8B8010000000F94C031C8B8010000000F94C031C8B8010000000F94C031C8B8010000000F94C0C3
...
---
mode:            latency
key:
  instructions:
    - 'XOR32rr EAX EAX ECX'
    - 'MOV32ri ECX i_0x1'
    - 'XOR32rr ECX ECX EAX'
    - 'MOV32ri EAX i_0x1'
  config:          'op2 -> op0'
  register_initial_values:
    - 'EAX=0x1'
    - 'ECX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 1.0011, per_snippet_value: 2.0022, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "xor eax, ecx", "clock": "tsc", "quality": "measured", "interval": [0.9911, 1.0111], "path": "op2 -> op0"}'
assembled_snippet: C5F877B801000000B90100000031C8B90100000031C1B80100000031C8B90100000031C1B80100000031C8B90100000031C1B80100000031C8B90100000031C1B801000000C3
...
---
mode:            latency
key:
  instructions:
    - 'XOR32rr EAX EAX ECX'
    - 'SETCCr CL i_0x4'
    - 'MOV32ri EAX i_0x1'
  config:          'op2 -> ZF'
  register_initial_values:
    - 'EAX=0x1'
    - 'ECX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 0.9868, per_snippet_value: 1.9915, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "xor eax, ecx", "clock": "tsc", "quality": "derived", "interval": [0.9369, 1.0367], "path": "op2 -> ZF", "closing": 1.005}'
assembled_snippet: C5F877B801000000B90100000031C80F94C1B80100000031C80F94C1B80100000031C80F94C1B80100000031C80F94C1B801000000C3
...
---
mode:            latency
key:
  instructions:
    - 'XOR32rr EAX EAX EAX'
    - 'MOVSX64rr32 RDX EAX'
    - 'MOVSX64rr32 RDX EDX'
    - 'MOVSX64rr32 RAX EDX'
  config:          'op1 -> op0 same-register'
  register_initial_values:
    - 'EAX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 0, per_snippet_value: 0.7113, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "xor eax, eax", "clock": "tsc", "quality": "derived", "interval": [0.0, 0.0], "path": "op1 -> op0", "closing": 2.989, "notes": ["the result does not wait for this input, or the instruction is eliminated"]}'
assembled_snippet: C5F877B80100000031C04863D04863D24863C231C04863D04863D24863C231C04863D04863D24863C231C04863D04863D24863C2C3
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'ADC32rr EDX EDX EBX'
    - 'ADC32rr ESI ESI EBX'
    - 'ADC32rr EDI EDI EBX'
    - 'ADC32rr R8D R8D EBX'
    - 'XOR32rr EAX EAX EAX'
    - 'ADC32rr R9D R9D EBX'
    - 'ADC32rr R10D R10D EBX'
    - 'ADC32rr R11D R11D EBX'
    - 'ADC32rr R14D R14D EBX'
    - 'XOR32rr EAX EAX EAX'
    - 'ADC32rr EBP EBP EBX'
    - 'ADC32rr R12D R12D EBX'
    - 'ADC32rr R13D R13D EBX'
    - 'XOR32rr EAX EAX EAX'
  config:          ''
  register_initial_values:
    - 'EAX=0x0'
    - 'EDX=0x1'
    - 'EBX=0x1'
    - 'ESI=0x1'
    - 'EDI=0x1'
    - 'R8D=0x1'
    - 'R9D=0x1'
    - 'R10D=0x1'
    - 'R11D=0x1'
    - 'R14D=0x1'
    - 'EBP=0x1'
    - 'R12D=0x1'
    - 'R13D=0x1'
    - 'EFLAGS=0x202'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: inverse_throughput, value: 0.2152, per_snippet_value: 2.3675, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "adc edx, ebx", "clock": "tsc", "quality": "upper_bound", "interval": [0.202, 0.2174], "limited_by": "dependency breakers", "notes": ["the dependency breakers may be the limit"]}'
assembled_snippet: C5F877B802020000509DB800000000BA01000000BB01000000BE01000000BF0100000041B80100000041B90100000041BA0100000041BB0100000041BE01000000BD0100000041BC0100000041BD0100000011DA11DE11DF4111D831C04111D94111DA4111DB4111DE31C011DD4111DC4111DD31C011DA11DE11DF4111D831C04111D94111DA4111DB4111DE31C011DD4111DC4111DD31C011DA11DE11DF4111D831C04111D94111DA4111DB4111DE31C011DD4111DC4111DD31C011DA11DE11DF4111D831C04111D94111DA4111DB4111DE31C011DD4111DC4111DD31C0C3
...
---
mode:            uops
key:
  instructions:
    - 'MULX64rr RAX RCX RBX'
    - 'MULX64rr RSI RDI RBX'
    - 'MULX64rr R8 R9 RBX'
    - 'MULX64rr R10 R11 RBX'
    - 'MULX64rr RBP R13 RBX'
  config:          ''
  register_initial_values:
    - 'RDX=0x1'
    - 'RBX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: NumMicroOps, value: 2, per_snippet_value: 11.5498, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "mulx rax, rcx, rbx", "clock": "tsc", "quality": "inferred", "interval": [2, 2], "ports": "2*INT012"}'
assembled_snippet: C5F877BA01000000BB01000000C4E2F3F6C3C4E2C3F6F3C462B3F6C3C462A3F6D3C4E293F6EBC4E2F3F6C3C4E2C3F6F3C462B3F6C3C462A3F6D3C4E293F6EBC4E2F3F6C3C4E2C3F6F3C462B3F6C3C462A3F6D3C4E293F6EBC4E2F3F6C3C4E2C3F6F3C462B3F6C3C462A3F6D3C4E293F6EBC3
...
---
mode:            latency
key:
  instructions:
    - 'IMUL64rr RAX RAX RBX'
    - 'ADD64ri8 RAX RAX i_0x1'
  config:          'imul rax, rbx; add rax, 1'
  register_initial_values:
    - 'RAX=0x1'
    - 'RBX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: latency, value: 1.9977, per_snippet_value: 3.9955, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "imul rax, rbx; add rax, 1", "clock": "tsc", "source": "<asm>", "checksum": "456bf092", "quality": "measured", "interval": [1.9777, 2.0177]}'
assembled_snippet: C5F877B801000000BB01000000480FAFC34883C001480FAFC34883C001480FAFC34883C001480FAFC34883C001C3
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'TEST64rr RSI RSI'
  config:          'sum+0x0'
  register_initial_values:
    - 'RSI=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: inverse_throughput, value: 0.1671, per_snippet_value: 0.1671, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "test rsi, rsi", "clock": "tsc", "source": "sum.o:0x0", "checksum": "feb6306a", "quality": "measured", "interval": [0.1654, 0.1688]}'
assembled_snippet: C5F877BE010000004885F64885F64885F64885F6C3
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'LEA64r RDX RDI i_0x4 RSI i_0x0 %noreg'
    - 'XOR32rr EAX EAX EAX'
    - 'NOOPL RAX i_0x1 RAX i_0x0 %noreg'
  config:          'sum+0x5'
  register_initial_values:
    - 'RDI=0x1'
    - 'RSI=0x1'
    - 'RAX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: inverse_throughput, value: 0.1607, per_snippet_value: 0.4821, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "lea rdx, [rdi + 4*rsi]; xor eax, eax; nop dword ptr [rax + rax]", "clock": "tsc", "source": "sum.o:0x5", "checksum": "dbad4262", "quality": "measured", "interval": [0.1591, 0.1623]}'
assembled_snippet: C5F877BF01000000BE01000000B801000000488D14B731C00F1F440000488D14B731C00F1F440000488D14B731C00F1F440000488D14B731C00F1F440000C3
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'ADD32rm EAX EAX RDI i_0x1 %noreg i_0x0 %noreg'
    - 'ADD64ri8 RDI RDI i_0x4'
    - 'CMP64rr RDI RDX'
  config:          'sum+0x10'
  register_initial_values:
    - 'RDI=0x161000000'
    - 'RAX=0x1'
    - 'RDX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: inverse_throughput, value: 0.3348, per_snippet_value: 1.0045, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "add eax, dword ptr [rdi]; add rdi, 4; cmp rdi, rdx", "clock": "tsc", "source": "sum.o:0x10", "checksum": "c8950097", "quality": "measured", "interval": [0.3315, 0.3382], "chains": ["eax: add", "rdi: add"], "pages": 3, "loop_depth": 1}'
assembled_snippet: C5F87748BF0000006101000000B801000000BA0100000003074883C7044839D703074883C7044839D703074883C7044839D703074883C7044839D7C3
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'RET64'
  config:          'sum+0x1b'
  register_initial_values: []
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: inverse_throughput, value: 3.9527, per_snippet_value: 3.9527, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "ret", "clock": "tsc", "source": "sum.o:0x1b", "checksum": "d06f7c87", "quality": "upper_bound", "interval": [0.0, 3.9922], "notes": ["only a branch, so that is timed"]}'
assembled_snippet: C5F877C3C3C3C3C3
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'XOR32rr EAX EAX EAX'
  config:          'sum+0x20'
  register_initial_values:
    - 'RAX=0x1'
cpu_name:        znver5
llvm_triple:     x86_64-unknown-linux-gnu
min_instructions: 10000
measurements:
  - { key: inverse_throughput, value: 0.1648, per_snippet_value: 0.1648, validation_counters: {} }
error:           ''
info:            '{"version": 1, "asm": "xor eax, eax", "clock": "tsc", "source": "sum.o:0x20", "checksum": "137f12f1", "quality": "measured", "interval": [0.1631, 0.1664]}'
assembled_snippet: C5F877B80100000031C031C031C031C0C3
...
