// The vDSO that a guest gets in place of the kernel's, whose code reads the time-stamp counter.
// Each function is a system call site that has been patched in advance.
#include <sys/syscall.h>

.macro function name, number
	.globl __vdso_\name
	.type __vdso_\name, @function
__vdso_\name:
	.cfi_startproc
	mov $\number, %eax
	lea 1f(%rip), %rcx
	jmp *gate_slot(%rip)
	syscall // reached only when a call is restarted
1:	ret
	.cfi_endproc
	.size __vdso_\name, . - __vdso_\name
.endm

	.text
	function clock_gettime, SYS_clock_gettime
	function clock_getres, SYS_clock_getres
	function gettimeofday, SYS_gettimeofday
	function time, SYS_time
	function getcpu, SYS_getcpu

	.section .note.GNU-stack, "", @progbits
