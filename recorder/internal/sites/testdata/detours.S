/* One system call for each rule of choosing a detour. Label site_NAME is the
 * call, and jump_NAME is where its jump belongs; without one it gets no detour.
 * Nothing here is run. */

#define BEGIN(name) .p2align 4; name: .cfi_startproc
#define END .cfi_endproc

	.text
	.globl _start
BEGIN(_start)
	call no_extent
	call no_extent_switch
	hlt
END

BEGIN(nearest)
	mov $1, %edi
jump_nearest:
	mov $39, %eax
	xor %esi, %esi
site_nearest:
	syscall
	ret
END

BEGIN(widened)
jump_widened:
	cmpb $0, flag(%rip)
	je 1f
	js 1f
	mov %rbx, %rdi
	mov %rcx, %rsi
site_widened:
	syscall
1:	ret
END

BEGIN(several)
	mov %rsi, %r10
jump_several:
	mov %rcx, %rsi
	mov %rbx, %rdi
site_several:
	syscall
	ret
END

BEGIN(every_path)
	mov $1, %edx
jump_every_path:
	mov %rcx, %rsi
	mov %rbx, %rax
site_every_path:
	syscall
	test %eax, %eax
	js jump_every_path
	ret
END

BEGIN(one_path)
jump_one_path:
	mov $1, %edx
1:	mov %ebx, %eax
site_one_path:
	syscall
	test %eax, %eax
	js 1b
	ret
END

BEGIN(target_inside)
	mov %rcx, %rsi
1:	mov %rbx, %rax
site_target_inside:
	syscall
	test %eax, %eax
	js 1b
	ret
END

BEGIN(jump_table)
	jmp *%rdx
	mov %rcx, %rsi
	mov %rbx, %rax
site_jump_table:
	syscall
	ret
END

BEGIN(case_of_switch)
	jmp *%rdx
jump_case_of_switch:
	mov $39, %eax
site_case_of_switch:
	syscall
	ret
END

BEGIN(landing_pads)
	.cfi_personality 0x1b, nearest
	.cfi_lsda 0x1b, flag
	mov %rcx, %rsi
	mov %rbx, %rax
site_landing_pads:
	syscall
	ret
END

BEGIN(cold_returns)
	mov %rcx, %rsi
.Lfrom_cold:
	mov %rbx, %rax
site_cold_returns:
	syscall
	ret
END

BEGIN(hot_with_table)
	test %eax, %eax
	js cold_of_table
	jmp *%rdx
END

BEGIN(neighbour_jumps_in)
	mov %rcx, %rsi
1:	mov %rbx, %rax
site_neighbour_jumps_in:
	syscall
	ret
END
BEGIN(neighbour)
	jmp 1b
END

BEGIN(pointer_inside)
	mov %rcx, %rsi
.Lpointed_at:
	mov %rbx, %rax
site_pointer_inside:
	syscall
	ret
END

BEGIN(skipped_lock)
jump_skipped_lock:
	cmpb $0, flag(%rip)
	je 1f
	lock
1:	incl flag(%rip)
site_skipped_lock:
	syscall
	ret
END

#define BARRIER(name, ...) \
	BEGIN(name); mov $39, %eax; __VA_ARGS__; site_##name: syscall; ret; END

BARRIER(after_call, call nearest)
BARRIER(after_endbr, endbr64)
BARRIER(after_rdtsc, rdtsc)
BARRIER(after_jrcxz, jrcxz .+4)
BARRIER(after_jump, jmp .+2)

BEGIN(twice)
jump_first:
	mov $39, %eax
site_first:
	syscall
site_second:
	syscall
	ret
END

BEGIN(longest)
	jmp *%rdx
jump_longest:
	mov $39, %eax
	.fill 43, 1, 0xfc /* cld */
site_longest:
	syscall
	mov $39, %eax
	.fill 44, 1, 0xfc
site_too_long:
	syscall
	ret
END

no_extent:
jump_no_extent:
	mov %rcx, %rsi
	mov %rbx, %rax
site_no_extent:
	syscall
	ret

no_extent_switch:
	mov %rcx, %rsi
	mov %rbx, %rax
site_no_extent_switch:
	syscall
	jmp *%rdx

	.fill 256, 1, 0xcc
BEGIN(cold)
	jmp .Lfrom_cold
END

BEGIN(cold_of_table)
	mov %rcx, %rsi
	mov %rbx, %rax
site_cold_of_table:
	syscall
	ret
END

	.data
	.p2align 3
flag:	.quad .Lpointed_at

	.section .note.GNU-stack, "", @progbits
