/*
 * The few functions of the C library that libweft's code calls, for the agent's own use. The agent
 * imports no function, so a probe on malloc(), memcpy() or anything else cannot lead back into it,
 * and it works in a static program.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Gives getauxval() a copy of the auxiliary vector, and secure_getenv() the values of the two
 * variables that libweft may see. Those may be NULL, and must last until startup_get() has run.
 */
void libc_init(const uint64_t *auxv, const char *rundir, const char *token);

/* Makes every later system call fail with EPERM, since the process could be killed for it. */
void libc_forbid_syscalls(void);
bool libc_may_make_syscalls(void);

/* Copies this process's memory through the kernel. Returns how many bytes could be read. */
size_t memory_read(void *into, uint64_t address, size_t size);
/* Copies to this process's memory through the kernel. Returns whether it was all writable. */
bool memory_write(uint64_t address, const void *from, size_t size);
