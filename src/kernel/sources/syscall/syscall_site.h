/* What the event site of a system call holds. */
#pragma once

#include "kernel/attach/event_site.h"

/* A point's number is its call's. Those past the last one that has a name share SYSCALL_UNKNOWN. */
enum { SYSCALL_NUMBERS = 1024, SYSCALL_UNKNOWN = SYSCALL_NUMBERS - 1, SYSCALL_ARGUMENTS = 6 };
/* From here the numbers are weft's own, for the operations of socketcall and ipc. */
enum { SYSCALL_FIRST_MULTIPLEXED = SYSCALL_NUMBERS - 64 };

/* A point's detail, if any, is the fetch of how much room the caller has for an address. */
#define FRAME_ADDRESS_CAPACITY FRAME_INDEX /* has that, at the exit */

/* A point's flags. */
enum {
	SYSCALL_IS_COMPAT = 1,
	SYSCALL_LOSES_NUMBER = 2,   /* by its exit, the registers have another call's or none */
	SYSCALL_IS_EXECVE = 4,	    /* whose number is the one that any exec leaves */
	SYSCALL_IS_MULTIPLEXED = 8, /* its arguments are decoded from a multiplexer's */
	SYSCALL_IS_REARRANGED = 16, /* its 32-bit form has the arguments in other registers */
};

/*
 * Returns the name of a native call that a probed program makes in a trampoline of the kernel's, or
 * NULL for any other number. Such a call is the probe's and not the program's, so it has no point.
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

static inline uint32_t syscall_row(const struct event_site *site)
{
	return site->number + (site->flags & SYSCALL_IS_COMPAT ? SYSCALL_NUMBERS : 0);
}
