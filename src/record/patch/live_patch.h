/*
 * Patches a process from outside, or restores its code. With all its threads stopped, the recorder
 * has the agent list the changes, moves any thread that is in their way, and writes them. The
 * program works whichever step the recorder is killed at.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "binary/elf_object.h"
#include "runtime/shm/probe_table.h"

struct live_patcher;

struct error *live_patcher_create(const struct probe_table *table, struct live_patcher **ret);
/* Does nothing if `patcher` is NULL. */
void live_patcher_destroy(struct live_patcher *patcher);

/* What came of patching one process. */
struct patch_outcome {
	pid_t pid;
	uint64_t stopped_ns;	/* for how long its threads were stopped */
	uint64_t refused_count; /* how many sites the agent could not patch */
	uint64_t first_refusal; /* the patch_refusal_detail() of the first */
};

/* Patches a running process. The error's code is ESRCH if the process has ended. */
struct error *live_patcher_attach(struct live_patcher *patcher, pid_t pid,
				  struct patch_outcome *ret);
/* Removes the table's patches from a process, if it has the agent. */
struct error *live_patcher_detach(struct live_patcher *patcher, pid_t pid);

/* A static COMMAND, which is patched before its first instruction. */
struct held_command;

/* Call this before the child's exec, and held_command_release() from the same thread. */
struct error *held_command_create(pid_t pid, struct held_command **ret);
/* Waits for the exec, unless that is over, and patches `program`, which the child then runs. */
struct error *held_command_patch(struct held_command *command, struct live_patcher *patcher,
				 const struct elf_object *program, struct patch_outcome *ret);
void held_command_release(struct held_command *command);
