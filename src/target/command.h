/* The command that a session runs. */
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
	bool changes_user;
	gid_t *groups;
	int group_count;
	char **environment; /* ends with NULL */
	size_t variable_count;
	char *token;
	struct rlimit descriptors; /* as the recorder was given it */

	pid_t pid;  /* 0 unless it is running */
	int status; /* as a shell would give it */
	bool has_children;
	bool has_crashed;
};

/* user may be NULL. The command must be destroyed after a failure too. */
struct error *command_init(struct command *command, char **argv, const char *user);
void command_destroy(struct command *command);
struct error *command_choose_libraries(struct command *command,
				       const struct preload_options *choice);
/* Marks the command and its descendants as a session's, and has their orphans come to us. */
void command_add_recorder(struct command *command, uint64_t recorder_id);
/* It may be in so many sessions of ours. */
enum { COMMAND_RECORDERS_MAX = 2 };

/* Is given the child before it runs anything. */
typedef struct error *command_admitter(void *argument, pid_t pid,
				       struct scope_gate ret[COMMAND_RECORDERS_MAX]);

/* mask is the one to run it with, and admit may be NULL. If it cannot be run, status is 126 or 127.
 */
struct error *command_start(struct command *command, const sigset_t *mask, command_admitter *admit,
			    void *argument);

/* Collects the children that have ended. */
void command_reap(struct command *command);
