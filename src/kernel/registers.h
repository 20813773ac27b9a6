/* Where this architecture keeps a call's values, as offsets in struct pt_regs. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

enum { REGISTER_RETURN = 80, REGISTER_SYSCALL = 120, REGISTER_SYSCALL_SIZE = 8 };
static const int16_t syscall_registers[2][6] = {
	{ 112, 104, 96, 56, 72, 64 }, /* di, si, dx, r10, r8, r9 */
	{ 40, 88, 96, 104, 112, 32 }, /* for 32-bit calls: bx, cx, dx, si, di, bp */
};
#define COMPAT_MEMBER "task_struct.thread_info.status"
enum { COMPAT_MEMBER_SIZE = 4, COMPAT_FLAG = 0x2 };

#elif defined(__aarch64__)

enum { REGISTER_RETURN = 0, REGISTER_SYSCALL = 280, REGISTER_SYSCALL_SIZE = 4 };
static const int16_t syscall_registers[2][6] = {
	{ 272, 8, 16, 24, 32, 40 }, /* x0 as it was at the entry, and x1 to x5 */
	{ 272, 8, 16, 24, 32, 40 },
};
#define COMPAT_MEMBER "task_struct.thread_info.flags"
enum { COMPAT_MEMBER_SIZE = 8, COMPAT_FLAG = 1 << 22 };

#else
#error "weft traces the kernel on x86-64 and arm64"
#endif
