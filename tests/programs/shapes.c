/*
 * Functions whose shapes make them hard to patch. It calls each with 1, 2 and 3, and prints the
 * results. With an argument, it does so in a child whose calls and returns it checks step by step,
 * as a shadow stack would.
 */
#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "unaware.h"

typedef long shape(long);
shape padded_ret, bare_ret, neighbour, tiny, count_down, tail, tail_if, tail_by_pointer, falls,
	fallen, shares, enters_late, calls_first, calls_pointer, reads_global, skips_if_zero,
	computed, branded, calls_by_stack;

enum { SHAPES = 17 };

int global = 2;
shape *pointer = neighbour;

/* clang-format off */
ASM_PADDING;
ASM_FUNCTION(padded_ret, "ret");
ASM_PADDING;
ASM_FUNCTION(bare_ret, "ret");
ASM_FUNCTION(neighbour, "lea 1(%rdi), %rax; ret");
ASM_FUNCTION(tiny, "mov %edi, %eax; ret");
ASM_FUNCTION(count_down, "dec %rdi; jnz count_down; mov $9, %eax; ret");
ASM_FUNCTION(tail, "add $10, %rdi; jmp neighbour");
ASM_FUNCTION(tail_if, "cmp $2, %rdi; je neighbour; mov $50, %eax; ret");
ASM_FUNCTION(tail_by_pointer, "jmp *pointer(%rip)");
ASM_FUNCTION(falls, "add $1000, %rdi");
ASM_FUNCTION(fallen, "lea 200(%rdi), %rax; ret");
ASM_PADDING;
/* The C library's mempcpy jumps into its memcpy in this way. */
ASM_FUNCTION(shares, "mov %rdi, %rax; .Lshared: add $300, %rax; ret");
ASM_FUNCTION(enters_late, "lea 20(%rdi), %rax; jmp .Lshared");
ASM_PADDING;
/* These two add to their argument how far into them their callee's return address is. */
ASM_FUNCTION(calls_first, "push %rdi; call whence; lea calls_first(%rip), %rcx; sub %rcx, %rax;"
			  "pop %rdi; add %rdi, %rax; ret");
ASM_FUNCTION(calls_pointer, "push %rdi; call *whence_at(%rip); lea calls_pointer(%rip), %rcx;"
			    "sub %rcx, %rax; pop %rdi; add %rdi, %rax; ret");
/* The operand of a call that is moved must not count from the stack pointer. */
ASM_FUNCTION(calls_by_stack, "push reads_global_at(%rip); push %rdi; call via_stack;"
			     "add $16, %rsp; ret");
ASM_FUNCTION(via_stack, "push %rax; call *24(%rsp); pop %rcx; ret");
ASM_PADDING;
ASM_FUNCTION(whence, "mov (%rsp), %rax; ret");
ASM_FUNCTION(reads_global, "imul $100, global(%rip), %eax; add %edi, %eax; ret");
ASM_FUNCTION(skips_if_zero, "lea -2(%rdi), %ecx; jrcxz 1f; mov $77, %ecx; 1: mov %ecx, %eax; nop;"
			    "nop; ret");
ASM_PADDING;
ASM_FUNCTION(computed, "xor %eax, %eax; lea 1f(%rip), %rcx; add %rdi, %rdi; add %rdi, %rcx;"
		       "jmp *%rcx; 1: inc %eax; inc %eax; inc %eax; inc %eax; ret");
ASM_FUNCTION(branded, "endbr64; mov branded(%rip), %eax; ret");
ASM_PADDING;
/* clang-format on */

shape whence;
shape *whence_at = whence, *reads_global_at = reads_global;

static void call_all(long (*results)[3])
{
	static shape *const shapes[SHAPES] = { neighbour,    tiny,	    count_down,
					       tail,	     tail_if,	    tail_by_pointer,
					       falls,	     fallen,	    shares,
					       enters_late,  calls_first,   calls_pointer,
					       reads_global, skips_if_zero, computed,
					       branded,	     calls_by_stack };
	for (long n = 1; n <= 3; n++) {
		padded_ret(n);
		bare_ret(n);
		for (int i = 0; i < SHAPES; i++)
			results[i][n - 1] = shapes[i](n);
	}
}

static unsigned long peek(pid_t child, unsigned long address)
{
	return ptrace(PTRACE_PEEKDATA, child, address, NULL);
}

/* Steps the child to its next SIGSTOP. Returns how many returns it made. */
static long check_returns(pid_t child)
{
	unsigned long shadow[256];
	long depth = 0, returns = 0;
	struct user_regs_struct before, after;
	check(ptrace(PTRACE_GETREGS, child, NULL, &after) == 0);
	for (int status;;) {
		before = after;
		check(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) == 0);
		check(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
		if (WSTOPSIG(status) == SIGSTOP)
			return returns;
		check(WSTOPSIG(status) == SIGTRAP);
		check(ptrace(PTRACE_GETREGS, child, NULL, &after) == 0);
		unsigned long code = peek(child, before.rip);
		while ((code & 0xf0) == 0x40 || (code & 0xfe) == 0xf2 || (code & 0xff) == 0x67)
			code >>= 8;
		bool is_call = (code & 0xff) == 0xe8 || (code & 0x38ff) == 0x10ff;
		if (is_call && after.rsp == before.rsp - 8) {
			check(depth < 256);
			shadow[depth++] = peek(child, after.rsp);
		} else if ((code & 0xfe) == 0xc2 && after.rsp > before.rsp && depth) {
			check(shadow[--depth] == after.rip);
			returns++;
		}
	}
}

/* A restartable sequence would begin again at every step, so run this without them. */
static void step_through(long (*results)[3])
{
	pid_t child = fork();
	if (!child) {
		check(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
		// The first event in a process takes many steps.
		padded_ret(0);
		kill(getpid(), SIGSTOP);
		call_all(results);
		kill(getpid(), SIGSTOP);
		_exit(0);
	}
	check(waitpid(child, NULL, 0) == child);
	printf("%ld\n", check_returns(child));
	check(ptrace(PTRACE_DETACH, child, NULL, NULL) == 0 && waitpid(child, NULL, 0) == child);
}

int main(int argc, char **argv)
{
	(void)argv;
	long results[SHAPES][3];
	if (argc > 1) {
		step_through(results);
		return 7;
	}
	call_all(results);
	for (int i = 0; i < SHAPES; i++)
		printf("%ld %ld %ld\n", results[i][0], results[i][1], results[i][2]);
	return 7;
}
