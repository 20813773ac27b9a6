/*
 * The source "syscall:", which offers the entry and exit of every system call, native and 32-bit.
 * The names and types of the arguments come from tracefs.
 */
#pragma once

#include <stdbool.h>

/* Returns whether this architecture has a native system call of this name. */
bool syscall_exists(const char *name);
