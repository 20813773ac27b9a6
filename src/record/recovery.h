/* Saves or removes the application buffers that a killed recorder left in the run directory. */
#pragma once

#include "record/common/recovery_manifest.h"

/* What a recovery has written. */
struct recovery_result {
	char *path; /* the path of the new trace, for the caller to free */
	struct totals totals;
	/* The killed recorder's own trace was found, and the new trace continues it. */
	bool continues_trace;
	int64_t ended; /* when the recording ended, in nanoseconds since 1970 */
};

/*
 * Recovers the buffers of one killed process, which left `count` manifests. It removes any partly
 * written packet from that process's trace, and writes the events that the trace lacks to a new
 * trace at `path`, or at a default path if that is NULL. The buffers are removed only if the
 * recovery succeeds.
 */
struct error *recover_buffers(const struct manifest *manifests, size_t count, const char *path,
			      warning_handler *warn, struct recovery_result *ret);

/*
 * Removes these manifests and their buffers unread. Even with a `count` of 0, it frees the slots of
 * dead recorders, and makes applications check again which recorders exist.
 */
struct error *recovery_discard(const struct manifest *manifests, size_t count);
