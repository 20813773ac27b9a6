/*
 * Finds out whether this kernel's uprobes could kill a process that uses seccomp or a shadow stack.
 * Each check is an experiment that runs once, in a child process, because the kernel's fixes were
 * backported and its version does not tell. If an experiment has no clear result, the probe counts
 * as unsafe.
 */
#pragma once

#include <stdbool.h>

/* Returns whether it is safe for the kernel to replace a return address, as a uretprobe does. */
bool uretprobes_are_safe(void);

/* Returns whether it is safe to probe a call instruction, which the kernel then has to emulate. */
bool uprobes_on_calls_are_safe(void);
