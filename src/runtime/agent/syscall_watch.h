/*
 * Follows the few system calls of the program that concern the agent, through patches beside the C
 * library's `syscall` instructions: a clone that shares the thread pointer, an exec that may lose
 * the agent, and a seccomp filter that may forbid the agent's own calls.
 */
#pragma once

#include "runtime/agent/points.h"

/* Handles an action whose role is USE_BEFORE_SYSCALL, USE_AFTER_SPAWN or USE_AFTER_EXEC. */
void syscall_watch(const struct action *action, const struct hit *hit);
/* Looks for a restriction that the calling thread has put on itself while nothing was watching. */
void syscall_watch_check_thread(void);
