/*
 * What the members of a system call's event site mean. `number` is the call's number, `name` is the
 * kernel's name for the native call, and `flags` has SYSCALL_IS_COMPAT and the like. For a call
 * that returns a socket address, `source_data` is the fetch of the size of the caller's buffer.
 */
#pragma once

#include "kernel/attach/event_site.h"

/* All the calls whose numbers weft has no name for share the site SYSCALL_UNKNOWN. */
enum { SYSCALL_NUMBERS = 1024, SYSCALL_UNKNOWN = SYSCALL_NUMBERS - 1, SYSCALL_ARGUMENTS = 6 };
/* The call numbers from this one up are weft's own, for the operations of socketcall and ipc. */
enum { SYSCALL_FIRST_MULTIPLEXED = SYSCALL_NUMBERS - 64 };

/*
 * The frame slot that holds, at an exit, the size in bytes of the caller's buffer for a socket
 * address.
 */
#define FRAME_ADDRESS_CAPACITY FRAME_INDEX

enum {
	SYSCALL_IS_COMPAT = 1, /* the call is made by a 32-bit program */
	/*
	 * At the exit, the registers hold another call's number or none, so the entry must save
	 * which call it is.
	 */
	SYSCALL_LOSES_NUMBER = 2,
	/*
	 * The call is execve. Every successful exec leaves execve's number in the registers, so an
	 * exit with that number may belong to another call.
	 */
	SYSCALL_IS_EXECVE = 4,
	SYSCALL_IS_MULTIPLEXED = 8, /* the arguments are decoded from those of socketcall or ipc */
	SYSCALL_IS_REARRANGED = 16, /* the 32-bit call has its arguments in another order or form */
};

/*
 * Returns the name of a native call that the kernel's uprobe trampolines make, or NULL for any
 * other number. Such a call is the probe's and not the program's, so it has no event site.
 */
static inline const char *syscall_of_probes(uint32_t number)
{
#ifdef __x86_64__
	return number == 335 ? "uretprobe" : number == 336 ? "uprobe" : NULL;
#else
	(void)number;
	return NULL;
#endif
}

/*
 * Returns the call's index in the table from which the eBPF programs learn how to handle it. The
 * 32-bit calls follow the native ones.
 */
static inline uint32_t syscall_row(const struct event_site *site)
{
	return site->number + (site->flags & SYSCALL_IS_COMPAT ? SYSCALL_NUMBERS : 0);
}
