#include "textflag.h"

#define SYS_write 1
#define SYS_rt_sigreturn 15
#define INFO_SIZE 24

// The kernel passes siginfo in SI, which is where write wants its buffer.
TEXT ·handler(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·pipeFD(SB), DI
	MOVQ $INFO_SIZE, DX
	MOVQ $SYS_write, AX
	SYSCALL
	RET

TEXT ·restorer(SB), NOSPLIT|NOFRAME, $0
	MOVQ $SYS_rt_sigreturn, AX
	SYSCALL
	INT  $3

// func addresses() (handler, restorer uintptr)
TEXT ·addresses(SB), NOSPLIT, $0-16
	LEAQ ·handler(SB), AX
	MOVQ AX, handler+0(FP)
	LEAQ ·restorer(SB), AX
	MOVQ AX, restorer+8(FP)
	RET
