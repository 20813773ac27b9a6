/*
 * Runs the COMMAND that the user gave. Its process waits before its exec until the recorders are
 * ready for it, so that its first event is traced.
 */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"
#include "kernel/attach/scope.h"
#include "target/preload_env.h"

struct command {
	char **argv;
	uid_t uid;
	gid_t gid;
	bool changes_user; /* the command runs as another user than weft does */
	gid_t *groups;
	int group_count;
	char **environment; /* the command's environment, which ends with NULL */
	size_t variable_count;
	/* The value of WEFT_SESSION in `environment`, which lists the recorders' ids. */
	char *token;
	char *probe_tables;	   /* the value of WEFT_PROBES in `environment`, or NULL */
	struct rlimit descriptors; /* the limit on open files that weft was started with */

	pid_t pid;	   /* the command's process while it is running, or else 0 */
	int status;	   /* the command's exit status, or 128 plus the signal that ended it */
	bool has_children; /* the command, or an orphan that weft has adopted, is still running */
	bool has_crashed;  /* a signal ended the command */
};

/*
 * Prepares to run `argv` with a copy of weft's environment. `user` is a name or number to run it
 * as, or NULL. The command must be destroyed after a failure too.
 */
struct error *command_init(struct command *command, char **argv, const char *user);
void command_destroy(struct command *command);
/* Changes the command's environment so that it loads the libraries that `choice` asks for. */
struct error *command_choose_libraries(struct command *command,
				       const struct preload_options *choice);
/*
 * Puts the command and its descendants in the scope of a recorder, by adding the recorder's id to
 * their environment. It also makes this process adopt their orphans.
 */
void command_add_recorder(struct command *command, uint64_t recorder_id);

/* Tells the agent in the command of a probe table, by its `path` in the run directory. */
void command_add_probe_table(struct command *command, const char *path);

/* The most recorders of one weft process that can trace a command. */
enum { COMMAND_RECORDERS_MAX = 2 };

/* What a caller does as the command starts. If either returns an error, the process is killed. */
struct command_hooks {
	/*
	 * Is called with the command's process before its exec. For each recorder, it may fill in
	 * `ret` with a bit in shared memory, which the process sets just before the exec to enter
	 * the kernel's scope.
	 */
	struct error *(*admit)(void *argument, pid_t pid,
			       struct scope_bit ret[COMMAND_RECORDERS_MAX]);
	/* Is called once the process has been told to go on to its exec. */
	struct error *(*follow_exec)(void *argument);
	void *argument;
};

/*
 * Starts the command with the signal mask `mask`, and returns once its exec has succeeded. `hooks`
 * may be NULL. If the exec fails, `command->status` is 126 or 127, as in a shell.
 */
struct error *command_start(struct command *command, const sigset_t *mask,
			    const struct command_hooks *hooks);

/* Collects all children that have ended, without waiting, and notes the command's status. */
void command_reap(struct command *command);
