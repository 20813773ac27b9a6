/*
 * The process weft-detach, which closes the perf events of many tracepoints after their tracer has
 * ended.
 *
 * The kernel waits for an RCU grace period whenever it closes a tracepoint's last perf event, and
 * holds a global lock meanwhile, so the waits cannot overlap. A process does not end until its
 * descriptors are closed. Weft can therefore end promptly only if another process closes them.
 *
 * That process is a new run of weft's own executable. It keeps no memory, terminal, pipe, lock or
 * working directory of the recorder's, and ends when it has closed the last descriptor. Killing it
 * is harmless, since the kernel then closes the rest.
 */
#pragma once

#include "base/units.h"

/* The process's name, which is also its argv[0]. */
#define DETACH_PROCESS_NAME "weft-detach"

/*
 * Closes the descriptors of `events`, and of the `links` that attach a program to them, and leaves
 * the waiting to a new process. If the kernel can close links quickly, this waits up to a second
 * for that. If no process can be started, or eight are at work already, this waits for everything
 * itself.
 */
void detach_process_start(int tracefs_fd, const struct number_list *links,
			  const struct number_list *events);

/* Returns false if eight such processes are at work already. */
bool detach_process_has_room(int tracefs_fd);

/* Runs the process. main() calls this with the arguments after argv[0], and returns the result. */
int detach_process_run(char **arguments);

/*
 * Asks all such processes to pause until the returned descriptor is closed. Otherwise each step of
 * listing or attaching tracepoints could wait for a lock that one of them holds. May return -1.
 */
int detach_processes_pause(int tracefs_fd);
