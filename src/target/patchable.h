/*
 * Tells whether the agent can safely be put into a command or a process. Each function returns NULL
 * if so, and otherwise the reason, for the user.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * `program` is the COMMAND as it was typed. `changes_user` says that it runs as another user, and
 * `reads_counters` that its events have perf counters.
 */
const char *command_why_unpatchable(const char *program, bool changes_user, bool reads_counters);

const char *process_why_unpatchable(pid_t pid);
/* Checks only the executable file that `tid` runs. Repeat it after a possible exec. */
const char *program_why_unpatchable(pid_t tid);
/* Checks only what can differ between a process's threads, or change while it runs. */
const char *thread_why_unpatchable(pid_t tid);

/* The name of the thread by which a recorder stops a process for a moment. */
#define PATCHER_THREAD_NAME "weft-patch"

enum tracer { TRACER_NONE, TRACER_WEFT, TRACER_DEBUGGER };

/* Returns who is attached to a thread by ptrace. */
enum tracer thread_tracer(pid_t tid);

/* Returns how many seccomp filters this process has, which a COMMAND inherits. */
unsigned own_seccomp_filters(void);
