/*
 * The source that gets a recorder's patched probes into the traced processes, and out again. It has
 * no rings: the agent writes to those of the application source, which must start first.
 */
#pragma once

#include "record/common/source.h"
#include "record/patch/live_patch.h"

extern const struct source_ops patch_source_ops;

/* Returns the path in the run directory by which the agents in a COMMAND find the probe table. */
const char *patch_source_table_path(const struct source *source);

/* Returns whether the COMMAND is static, so that the caller must hold it at its exec. */
bool patch_source_needs_exec(const struct source *source);
/* Patches such a COMMAND. */
struct error *patch_source_patch_command(struct source *source, struct held_command *command);

/* Returns the longest time for which attaching stopped a process, in nanoseconds. */
uint64_t patch_source_longest_stop(const struct source *source);
