/*
 * A placement is one session's probes in one module: their actions, their claims on windows, and
 * their markers' semaphores. A probe is placed whole or not at all.
 */
#pragma once

#include "runtime/agent/module.h"

/* The sites that could not be patched. A zeroed struct has none. */
struct refusals {
	uint64_t count;
	uint64_t first; /* a patch_refusal_detail() */
};

void refusals_add(struct refusals *refusals, uint32_t site, enum patch_refusal refusal);

/* Returns whether the module has, or has had, the session's probes. */
bool module_has_session(const struct module *module, const struct session *session);

/*
 * Adds the probes that `session` has in `file` to the module. No thread may be running the
 * module's code. The probes take effect once the windows are patched.
 */
void module_place(struct module *module, struct code_memory *memory, struct session *session,
		  const struct table_file *file, struct refusals *refusals);

/* Returns the set of enum watched for which sites have been placed. */
unsigned placements_watch(void);

/* Gives up the windows and the semaphores of the sessions that have ended. */
void module_release_ended(struct module *module);

/* Takes the placements that have been given up out of the module, and out of threads' reach. */
void module_retire_released(struct module *module);
/* Frees the retired placements. No thread may have been in the agent ever since it could reach
 * them. */
void placements_free_retired(void);

/* Frees the module's placements, once its file has been unloaded. */
void module_free_placements(struct module *module);
