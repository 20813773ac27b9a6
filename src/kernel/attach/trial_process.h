/*
 * The process in which uprobes are tried out. The kernel checks a probed instruction only when it
 * places the probe in some process, and a refusal is silent once the probe has been attached. A
 * COMMAND has no process yet at that time, and weft's own process must not trap.
 */
#pragma once

#include <sys/types.h>

/*
 * Starts a child that has a copy of this process's mappings, and only waits. It does not outlive
 * the calling thread. Returns its id, or -1 with errno set.
 */
pid_t trial_process_start(void);
/* Kills the child, and waits until it has ended. */
void trial_process_end(pid_t pid);
