// See executor.h.
#include <sys/syscall.h>

#define ARRIVAL_CALL 256
#define ARRIVAL_PROBE 257
#define REGISTER(number) (registers + 8 * (number))(%rip)
#define RSP 4
#define RIP 16
#define RFLAGS 17
#define TRAP_FLAG 0x100

.macro general op
	\op rax, 0
	\op rcx, 1
	\op rdx, 2
	\op rbx, 3
	\op rsp, 4
	\op rbp, 5
	\op rsi, 6
	\op rdi, 7
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	\op r\n, \n
	.endr
.endm

.macro from_guest name, number
	mov %\name, REGISTER(\number)
.endm

.macro to_guest name, number
	mov REGISTER(\number), %\name
.endm

	.file "switch.S" // or the program would name a temporary file, and differ with each build
	.text
	.globl _start, kernel, attempt, escape, jump_to_guest, call_arrival, probe_arrival
	.globl return_from_signal, step_into_guest

_start:
	lea stack_top(%rip), %rsp
	call serve

kernel:
	mov %rcx, %r10
	mov 8(%rsp), %rax
	syscall
	ret

return_from_signal:
	mov $SYS_rt_sigreturn, %eax
	syscall
	ud2

attempt:
	.irp r, rbx, rbp, r12, r13, r14, r15, rax
	push %\r
	.endr
	mov %rsp, attempt_stack(%rip)
	mov %rdi, %rax
	mov %rsi, %rdi
	call *%rax
	xor %edi, %edi
escape:
	mov attempt_stack(%rip), %rsp
	.irp r, rax, r15, r14, r13, r12, rbp, rbx
	pop %\r
	.endr
	mov %rdi, %rax
	cld
	ret

jump_to_guest:
	pushq REGISTER(RFLAGS)
	popfq
	general to_guest
	jmp *REGISTER(RIP)

// Only iret sets the trap flag and leaves in one instruction.
step_into_guest:
	mov %ss, %eax
	push %rax
	pushq REGISTER(RSP)
	pushq REGISTER(RFLAGS)
	orq $TRAP_FLAG, (%rsp)
	mov %cs, %eax
	push %rax
	pushq REGISTER(RIP)
	mov %rsp, REGISTER(RSP)
	general to_guest
	iretq

.macro arrival kind
	general from_guest
	mov %rcx, REGISTER(RIP)
	mov attempt_stack(%rip), %rsp
	pushfq
	popq REGISTER(RFLAGS)
	mov $\kind, %edi
	jmp escape
.endm

call_arrival:
	arrival ARRIVAL_CALL
probe_arrival:
	arrival ARRIVAL_PROBE

	.bss
	.balign 16
	.skip 64 * 1024
stack_top:
attempt_stack:
	.skip 8

	.section .note.GNU-stack, "", @progbits
