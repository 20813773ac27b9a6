/*
 * Where this architecture keeps arguments, results and other registers. Each REGISTER_* constant is
 * a byte offset in struct pt_regs, except for REGISTER_SYSCALL_SIZE, which is the size in bytes of
 * the system call's number there. REGISTER_GOROUTINE is where Go keeps the running goroutine's
 * address.
 *
 *  - `syscall_registers` has the offsets of a system call's six arguments: first for native calls,
 *    and then for 32-bit ones.
 *  - `named_registers` is indexed by DWARF's register numbers, and the registers without a number
 *    follow.
 *  - RETURN_ADDRESS_SIZE is how many bytes a call instruction pushes on the stack.
 *  - COMPAT_FLAG is set in the task's COMPAT_MEMBER during a 32-bit system call.
 */
#pragma once

#include "bpf/field_fetch.h"

struct named_register {
	int16_t offset;
	/*
	 * The register's names, separated by spaces. The kernel's probe definitions use the first.
	 */
	const char *names;
};

#if defined(__x86_64__)

enum { REGISTER_RETURN = 80, REGISTER_SYSCALL = 120, REGISTER_SYSCALL_SIZE = 8 };
static const int16_t syscall_registers[2][6] = {
	{ 112, 104, 96, 56, 72, 64 }, /* di, si, dx, r10, r8, r9 */
	{ 40, 88, 96, 104, 112, 32 }, /* bx, cx, dx, si, di, bp */
};

enum { REGISTER_IP = 128, REGISTER_SP = 152, REGISTER_GOROUTINE = 8, RETURN_ADDRESS_SIZE = 8 };
static const struct named_register named_registers[] = {
	{ 80, "ax rax eax al" },
	{ 96, "dx rdx edx dl" },
	{ 88, "cx rcx ecx cl" },
	{ 40, "bx rbx ebx bl" },
	{ 104, "si rsi esi sil" },
	{ 112, "di rdi edi dil" },
	{ 32, "bp rbp ebp bpl" },
	{ 152, "sp rsp esp" },
	{ 72, "r8 r8d r8w r8b" },
	{ 64, "r9 r9d r9w r9b" },
	{ 56, "r10 r10d r10w r10b" },
	{ 48, "r11 r11d r11w r11b" },
	{ 24, "r12 r12d r12w r12b" },
	{ 16, "r13 r13d r13w r13b" },
	{ 8, "r14 r14d r14w r14b" },
	{ 0, "r15 r15d r15w r15b" },
	{ 128, "ip rip" },
	{ 144, "flags" },
	{ 120, "orig_ax" },
	{ 136, "cs" },
	{ 160, "ss" },
};

#define COMPAT_MEMBER "task_struct.thread_info.status"
enum { COMPAT_MEMBER_SIZE = 4, COMPAT_FLAG = 0x2 };

#elif defined(__aarch64__)

enum { REGISTER_RETURN = 0, REGISTER_SYSCALL = 280, REGISTER_SYSCALL_SIZE = 4 };
static const int16_t syscall_registers[2][6] = {
	{ 272, 8, 16, 24, 32, 40 }, /* x0 as it was at the entry, and x1 to x5 */
	{ 272, 8, 16, 24, 32, 40 },
};

enum {
	REGISTER_IP = 256,
	REGISTER_SP = 248,
	REGISTER_GOROUTINE = 224,
	REGISTER_LINK = 240,
	RETURN_ADDRESS_SIZE = 0
};
#define X(n)                            \
	{                               \
		8 * (n), "x" #n " w" #n \
	}
static const struct named_register named_registers[] = {
	X(0),
	X(1),
	X(2),
	X(3),
	X(4),
	X(5),
	X(6),
	X(7),
	X(8),
	X(9),
	X(10),
	X(11),
	X(12),
	X(13),
	X(14),
	X(15),
	X(16),
	X(17),
	X(18),
	X(19),
	X(20),
	X(21),
	X(22),
	X(23),
	X(24),
	X(25),
	X(26),
	X(27),
	X(28),
	X(29),
	{ 240, "x30 w30 lr" },
	{ 248, "sp" },
	{ 256, "pc" },
	{ 264, "pstate" },
};
#undef X

#define COMPAT_MEMBER "task_struct.thread_info.flags"
enum { COMPAT_MEMBER_SIZE = 8, COMPAT_FLAG = 1 << 22 };

#else
#error "weft traces the kernel on x86-64 and arm64"
#endif

/*
 * Returns a fetch of the word at `offset` in the struct pt_regs that the program's register BASE
 * points to.
 */
struct fetch fetch_register(int offset);
/* Returns the offset in struct pt_regs of the register with this name, or -1. */
int register_find(struct substring name);
