/* The agent's two ways in from a program, both of which leave the program's registers alone. */
#include "runtime/agent/points.h"

_Static_assert(offsetof(struct hit, ax) == 80 && offsetof(struct hit, flags) == 144 &&
		       offsetof(struct hit, sp) == 152 && offsetof(struct hit, xmm) == 192 &&
		       sizeof(struct hit) == 448 && offsetof(struct point, ip) == 8,
	       "the code below knows these offsets");

/*
 * The agent is compiled without AVX and x87, and legacy SSE moves leave the upper halves of the
 * vector registers as they are. So saving xmm0 to xmm15 preserves all floating-point state.
 *
 * On entry to the stub, the stack has the return address into the trampoline, the point, and then
 * the red zone. Trampolines have no unwinding tables, so the stub's table leads straight to the
 * point's place in the original code, as if a signal had arrived there.
 */
/* clang-format off */
__asm__(
	".macro for_xmm op, base\n"
	".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
	"	.ifc \\op, save\n"
	"	movaps %xmm\\n, \\base + 16 * \\n(%rsp)\n"
	"	.else\n"
	"	movaps \\base + 16 * \\n(%rsp), %xmm\\n\n"
	"	.endif\n"
	".endr\n"
	".endm\n"

	".macro for_scratch op\n"
	".set offset, 48\n"
	".irp name, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi\n"
	"	.ifc \\op, save\n"
	"	mov %\\name, offset(%rsp)\n"
	"	.else\n"
	"	mov offset(%rsp), %\\name\n"
	"	.endif\n"
	"	.set offset, offset + 8\n"
	".endr\n"
	".endm\n"

	".text\n"
	".p2align 6\n"
	".globl agent_stub\n"
	".hidden agent_stub\n"
	".type agent_stub, @function\n"
	"agent_stub:\n"
	"	.cfi_startproc simple\n"
	"	.cfi_signal_frame\n"
	"	.cfi_def_cfa %rsp, 144\n"
	/* The return address is at *(CFA - 136) + 8, which is the point's `ip`. */
	"	.cfi_escape 0x10, 16, 7, 0x0b, 0x78, 0xff, 0x22, 0x06, 0x23, 8\n"
	"	endbr64\n"
	/* An inert point is tested without touching the flags. */
	"	push %rcx\n"
	"	.cfi_def_cfa_offset 152\n"
	"	mov 16(%rsp), %rcx\n"
	"	mov (%rcx), %rcx\n"
	"	jrcxz 1f\n"
	"	jmp 2f\n"
	"1:	pop %rcx\n"
	"	.cfi_def_cfa_offset 144\n"
	"	ret $136\n"
	"	.cfi_def_cfa_offset 152\n"
	"2:	pop %rcx\n"
	"	.cfi_def_cfa_offset 144\n"
	"	pushfq\n"
	"	.cfi_def_cfa_offset 152\n"
	"	push %rbp\n"
	"	.cfi_def_cfa_offset 160\n"
	"	.cfi_offset %rbp, -160\n"
	"	mov %rsp, %rbp\n"
	"	.cfi_def_cfa_register %rbp\n"
	"	sub $448, %rsp\n"
	"	and $-64, %rsp\n"
	"	for_scratch save\n"
	"	mov %r15, 0(%rsp)\n"
	"	mov %r14, 8(%rsp)\n"
	"	mov %r13, 16(%rsp)\n"
	"	mov %r12, 24(%rsp)\n"
	"	mov (%rbp), %rax\n"
	"	mov %rax, 32(%rsp)\n"
	"	mov %rbx, 40(%rsp)\n"
	"	mov 8(%rbp), %rax\n"
	"	mov %rax, 144(%rsp)\n"
	"	lea 160(%rbp), %rcx\n"
	"	mov %rcx, 152(%rsp)\n"
	"	for_xmm save, 192\n"
	/* The direction flag is nearly always clear, and changing it is slow. */
	"	test $4, %ah\n"
	"	jnz 5f\n"
	"3:	mov %rsp, %rdi\n"
	"	mov 24(%rbp), %rsi\n"
	"	call agent_hit\n"
	"	for_xmm restore, 192\n"
	/* popf is slow too. An addition sets the overflow flag, and sahf the others. */
	"	mov 8(%rbp), %ecx\n"
	"	test $4, %ch\n"
	"	jnz 6f\n"
	"4:	mov %cl, %ah\n"
	"	and $8, %ch\n"
	"	add $120, %ch\n"
	"	sahf\n"
	"	for_scratch restore\n"
	"	.cfi_remember_state\n"
	"	leave\n"
	"	.cfi_def_cfa %rsp, 152\n"
	"	.cfi_same_value %rbp\n"
	"	lea 8(%rsp), %rsp\n"
	"	.cfi_def_cfa_offset 144\n"
	"	ret $136\n"
	"	.cfi_restore_state\n"
	"5:	cld\n"
	"	jmp 3b\n"
	"6:	std\n"
	"	jmp 4b\n"
	"	.cfi_endproc\n"
	".size agent_stub, . - agent_stub\n"

	".globl agent_call_on_stack\n"
	".hidden agent_call_on_stack\n"
	".type agent_call_on_stack, @function\n"
	"agent_call_on_stack:\n"
	"	push %rbx\n"
	"	mov %rsp, %rbx\n"
	/*
	 * A recorder searches a thread's stack for signal frames, and follows each to the stack that
	 * it names. These words look like one, and so lead the recorder to the real ones.
	 */
	"	movabs $0x002b000000000033, %rax\n"
	"	mov %rax, -8(%r8)\n"
	"	movq $0, -24(%r8)\n"
	"	mov %rsp, -32(%r8)\n"
	"	lea -32(%r8), %rsp\n"
	"	call *%rcx\n"
	"	mov %rbx, %rsp\n"
	"	pop %rbx\n"
	"	ret\n"
	".size agent_call_on_stack, . - agent_call_on_stack\n"

	/* The ELF entry point, as runtime/shm/agent_request.h describes it. */
	".globl agent_entry\n"
	".hidden agent_entry\n"
	".type agent_entry, @function\n"
	"agent_entry:\n"
	"	push %rbx\n"
	"	mov %rsp, %rbx\n"
	"	lea -256(%rdi), %rsp\n"
	"	for_xmm save, 0\n"
	"	call agent_serve\n"
	"	for_xmm restore, 0\n"
	"	mov %rbx, %rsp\n"
	"	pop %rbx\n"
	"	ret\n"
	".size agent_entry, . - agent_entry\n"
);
/* clang-format on */
