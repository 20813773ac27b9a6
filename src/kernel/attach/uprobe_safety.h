/*
 * Finds out whether this kernel's uprobes could kill a process that uses seccomp or a shadow stack.
 * Each question is tried once in a child process, because the kernel's fixes were backported and
 * its version does not tell. If the answer cannot be had, the probe counts as unsafe.
 */
#pragma once

#include <stdbool.h>

/* Whether the kernel may replace a return address, as a uretprobe does. */
bool uretprobes_are_safe(void);

/* Whether a probe may be placed on a call instruction, which the kernel then has to emulate. */
bool uprobes_on_calls_are_safe(void);
