/* One function for each rule of choosing probes. Every instruction from label
 * from_NAME up to to_NAME is a sample, and its probes belong at first_NAME and
 * second_NAME, as far as those exist. Nothing here is run. */

#define BEGIN(name) .p2align 4; name: .cfi_startproc
#define END .cfi_endproc

	.text
	.globl _start
BEGIN(_start)
	hlt
END

BEGIN(spin)
first_spin:
	mov $0, %eax
from_spin:
second_spin:
	inc %eax
	test %eax, (%rdi)
	je from_spin
to_spin:
	ret
END

BEGIN(final_jump)
from_final_jump:
first_final_jump:
	inc %rax
	jmp from_final_jump
to_final_jump:
END

BEGIN(exit)
from_exit:
second_exit:
	add $1000, %rax
	cmp %rax, %rdi
	jne from_exit
to_exit:
first_exit:
	mov $1, %edx
	ret
END

BEGIN(failed_check)
from_failed_check:
second_failed_check:
	add $1000, %rax
	je first_failed_check
	jb from_failed_check
to_failed_check:
	mov $1, %edi
	call _start
	hlt
first_failed_check:
	mov $1, %edx
	ret
END

/* The longer instructions are in arms that an iteration may skip. */
BEGIN(arms)
first_arms:
	mov $0, %eax
from_arms:
	test %eax, %esi
	je 2f
	add $1000, %rdx
1:	inc %rax
second_arms:
	cmp %rax, %rdi
	jne from_arms
to_arms:
	ret
2:	sub $1000, %rdx
	jmp 1b
END

BEGIN(nested)
	mov $0, %edx
from_outer:
first_outer:
first_nested:
	mov $0, %eax
to_outer:
from_nested:
second_nested:
	add $1000, %rax
	jne from_nested
to_nested:
	dec %edx
	jne from_outer
	ret
END

/* What comes before this loop is another. */
BEGIN(adjacent)
1:	add $1000, %rdx
	jne 1b
from_adjacent:
second_adjacent:
	add $1000, %rax
	jne from_adjacent
to_adjacent:
first_adjacent:
	mov $1, %edx
	ret
END

BEGIN(large)
	mov $0, %eax
from_large:
	.rept 60
	inc %eax
	.endr
	add $1000, %rdx
first_large:
	jne from_large
to_large:
	ret
END

BEGIN(calling)
	mov $0, %eax
1:	inc %ebx
from_calling:
	call _start
first_calling:
	add $1000, %rbx
	jne 1b
to_calling:
	ret
END

BEGIN(before)
first_before:
	cmp $1000, %rdi
	je 1f
from_before:
	inc %eax
1:	ret
to_before:
END

BEGIN(no_access)
from_no_access:
first_no_access:
	mov 8(%rsp), %rax
	mov 1000(%rdi), %rax
	ret
to_no_access:
END

BEGIN(unmovable)
from_unmovable:
	endbr64
	inc %eax
	rep stosq
	inc %eax
	rdrand %rax
	inc %eax
	call _start
	inc %eax
	call *%rax
	mov $39, %eax
	syscall
	inc %eax
	jmp *flag(%rip)
to_unmovable:
END

BEGIN(entered_near)
	je 1f
from_entered_near:
	inc %rax
1:	jmp from_entered_near
to_entered_near:
END

BEGIN(entered_far)
from_entered_far:
	inc %rax
inside_entered_far:
	jmp from_entered_far
to_entered_far:
END

BEGIN(pointed_at)
from_pointed_at:
	inc %rax
inside_pointed_at:
	jmp from_pointed_at
to_pointed_at:
END

BEGIN(dispatching)
from_dispatching:
	inc %rax
	jne from_dispatching
to_dispatching:
	jmp *%rdx
END

BEGIN(skipped_lock)
from_skipped_lock:
	je 1f
	lock
1:	cmpxchg %edx, 1000(%rdi)
	ret
to_skipped_lock:
END

BEGIN(read)
from_read:
	mov $1000, %eax
	ret
to_read:
	mov from_read+1(%rip), %eax
	ret
END

/* These have no unwind record. */
from_unknown:
	inc %rax
first_unknown:
	mov $1, %edx
to_unknown:
	ret

from_unknown_constant:
	movabs $1 << 40, %rax
	ret
to_unknown_constant:

from_unknown_short:
	inc %rax
	jmp from_unknown_short
to_unknown_short:

	.fill 200, 1, 0xcc
BEGIN(far)
	jmp inside_entered_far
END

	.data
	.p2align 3
flag:	.quad inside_pointed_at
