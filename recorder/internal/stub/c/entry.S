// See entry.h. Only one thread runs guest code at a time, so the gates find it in a global and need
// no segment register.
#include <sys/syscall.h>

#include "offsets.h"

// Applies op to each general register but rsp and r11, with its offset in struct thread.
.macro each_register op
	\op rax, 0
	\op rcx, 8
	\op rdx, 16
	\op rbx, 24
	\op rbp, 40
	\op rsi, 48
	\op rdi, 56
	\op r8, 64
	\op r9, 72
	\op r10, 80
	\op r12, 96
	\op r13, 104
	\op r14, 112
	\op r15, 120
.endm
#define THREAD_R11 88

.macro save register, offset
	mov %\register, \offset(%r11)
.endm

.macro restore register, offset
	mov \offset(%r11), %\register
.endm

// Stores the guest's registers in the thread at r11, moves to its stack, and leaves it in rdi.
.macro leave_guest
	mov %rsp, THREAD_RSP(%r11)
	mov %r11, %rsp
	each_register save
	mov %rcx, THREAD_RIP(%r11)
	pushfq
	popq THREAD_RFLAGS(%r11)
	cld
	mov %r11, %rdi
.endm

.macro label name
	.globl \name
	.hidden \name
\name:
.endm

	.file "entry.S" // or the program would name a temporary file, and differ with each build
	.text

label _start
	mov %rsp, %rdi
	lea boot_stack_top(%rip), %rsp
	call boot

	.balign 16
label call_gate
	mov running(%rip), %r11
	leave_guest
	xor %esi, %esi
	// A call that never returns would spoil the prediction of the guest's own returns.
	push $0
	jmp on_call

	.balign 16
label probe_gate
	mov %r11, transit(%rip)
	mov running(%rip), %r11
	leave_guest
	mov transit(%rip), %rax
	mov %rax, THREAD_R11(%r11)
	call on_probe

label load_guest
	mov %rdi, %r11
	mov %rdi, running(%rip)
	mov THREAD_RIP(%r11), %rax
	mov %rax, transit(%rip)
	pushq THREAD_RFLAGS(%r11)
	popfq
	each_register restore
	mov THREAD_RSP(%r11), %rsp
	mov THREAD_R11(%r11), %r11
	jmp *transit(%rip)

// Only iret sets the trap flag and leaves in one instruction.
label step_into_guest
	mov %rdi, %r11
	mov %rdi, running(%rip)
	mov %ss, %eax
	push %rax
	pushq THREAD_RSP(%r11)
	pushq THREAD_RFLAGS(%r11)
	orq $TRAP_FLAG, (%rsp)
	mov %cs, %eax
	push %rax
	pushq THREAD_RIP(%r11)
	each_register restore
	mov THREAD_R11(%r11), %r11
	iretq

label call_on_stack
	mov %rdi, %rsp
	mov %rdx, %rdi
	call *%rsi

label clone_onto
	mov %rcx, %r10
	mov $SYS_clone, %eax
	syscall
	test %rax, %rax
	jz 1f
	ret
1:	mov %rsp, %rdi
	call *%r9

label signal_restorer
	mov $SYS_rt_sigreturn, %eax
	syscall

label guarded_call
	mov %rdi, %r11
	mov %rsi, %rax
	mov (%rdx), %rdi
	mov 8(%rdx), %rsi
	mov 24(%rdx), %r10
	mov 32(%rdx), %r8
	mov 40(%rdx), %r9
	mov 16(%rdx), %rdx
	// The syscall instruction sets rcx, which tells a restarted call from one not yet started.
	xor %ecx, %ecx
label guarded_call_begin
	cmpl $0, (%r11)
	jne 1f
label guarded_call_instruction
	syscall
label guarded_call_return
	ret
1:	mov $RESTART_ALWAYS, %rax
	ret

label fallible_begin

label fallible_copy
	xor %eax, %eax
	// rep movsb takes longer to start than these loops take over a few words.
	cmp $64, %rdx
	ja 2f
	cmp $8, %rdx
	jb 4f
1:	mov -8(%rsi, %rdx), %rcx
	mov %rcx, -8(%rdi, %rdx)
	sub $8, %rdx
	cmp $8, %rdx
	jae 1b
4:	dec %rdx
	js 3f
	mov (%rsi, %rdx), %cl
	mov %cl, (%rdi, %rdx)
	jmp 4b
2:	mov %rdx, %rcx
	rep movsb
3:	ret

// CRC-32C.
label fallible_digest
	mov $-1, %eax
	jmp 2f
1:	crc32q (%rdi), %rax
	add $8, %rdi
2:	sub $8, %rsi
	jae 1b
	add $8, %rsi
	jz 4f
3:	crc32b (%rdi), %eax
	inc %rdi
	dec %rsi
	jnz 3b
4:	not %eax
	ret

label fallible_string_length
	xor %eax, %eax
1:	cmp %rsi, %rax
	jae 2f
	cmpb $0, (%rdi, %rax)
	je 2f
	inc %rax
	jmp 1b
2:	ret

label fallible_touch
	lock orb $0, (%rdi)
	xor %eax, %eax
	ret

label fallible_common_prefix
	xor %eax, %eax
3:	lea 32(%rax), %r8
	cmp %rdx, %r8
	ja 1f
	mov (%rdi, %rax), %rcx
	xor (%rsi, %rax), %rcx
	.irp offset, 8, 16, 24
	mov \offset(%rdi, %rax), %r9
	xor \offset(%rsi, %rax), %r9
	or %r9, %rcx
	.endr
	jnz 1f
	mov %r8, %rax
	jmp 3b
1:	cmp %rdx, %rax
	jae 2f
	mov (%rdi, %rax), %rcx
	cmp (%rsi, %rax), %rcx
	jne 2f
	add $8, %rax
	jmp 1b
2:	ret

label fallible_end
label fallible_failure
	mov $-1, %rax
	ret

	.section .rodata
label vdso_image
	.incbin "vdso.so"
label vdso_image_end

	.bss
	.balign 16
running:
	.skip 8
// A value that has no register to be in, on the way through a gate.
transit:
	.skip 8
	.skip 64 * 1024
boot_stack_top:

	.section .note.GNU-stack, "", @progbits
