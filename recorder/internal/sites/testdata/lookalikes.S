/* Every label that starts with site_ is a site, and nothing else is. Nothing
 * here is run. */

	.text
	.globl _start
_start:
	.cfi_startproc
site_cpuid:	cpuid
site_rdtsc:	rdtsc
site_rdtscp:	rdtscp
site_xgetbv:	xgetbv
site_rdrand_1_2:	rdrand %cx
site_rdrand_0_4:	rdrand %eax
site_rdrand_15_8:	rdrand %r15
site_rdseed_9_2:	rdseed %r9w
site_rdseed_3_8:	rdseed %rbx
site_rdpid_10_8:	rdpid %r10

	/* Their bytes within other instructions, and their neighbours in the opcode map. */
	mov $0x310fa20f, %eax
	movabs $0x050f00000027b8, %rax
	palignr $0x31, %xmm1, %xmm0
	cmpxchg16b (%rdi)
	xsetbv
	.byte 0xf3, 0x0f, 0xc7, 0xf0 /* senduipi */

	lea read_table(%rip), %rsi
	xor %eax, %eax
	movzbl (%rsi,%rax), %eax
	mov loaded_table(%rip), %eax
	lea passed_table(%rip), %rdi
	lea callback(%rip), %rsi
	call called
	call never_returns
	jmp 1f
	.byte 0x0f, 0xa2, 0x06, 0x0f, 0x31 /* a table within a function */
1:
site_cpuid_after_table:
	cpuid
	hlt
	.cfi_endproc

	/* These would pass for code, but are read or never referred to. */
read_table:
	.byte 0x0f, 0xa2, 0xc3
loaded_table:
	.byte 0x0f, 0x31, 0xc3
	.p2align 4
	.byte 0x0f, 0xa2, 0xc3

passed_table:
	.byte 0x0f, 0x31, 0x0f, 0xa2
	.p2align 4
called:
site_cpuid_called:
	cpuid
	jmp jumped_to

never_returns:
	call called
	.byte 0x0f, 0xa2, 0x00, 0x00, 0x00, 0x00

jumped_to:
site_rdtsc_jumped_to:
	rdtsc
	ret

callback:
	je 1f
	lock
1:	incl (%rdi)
site_rdtsc_callback:
	rdtsc
	mov $60, %eax
	call *%rbx
	ret

in_data:
site_rdtsc_in_data:
	rdtsc
	ret

	.data
	.p2align 3
	.quad in_data

	.section .note.GNU-stack, "", @progbits
