/* Reads or removes the buffers that a killed recorder left. */
#pragma once

#include "record/common/recovery_manifest.h"

struct recovered {
	char *path; /* for the caller to free */
	struct totals totals;
	bool goes_on;  /* from the recorder's own trace */
	int64_t ended; /* when the recording ended, in nanoseconds since 1970 */
};

/*
 * Takes the wills of one recorder. It cuts a torn packet off that one's trace, and writes what the
 * trace lacks to a new one, at a path that may be NULL. The buffers are gone unless it fails.
 */
struct error *recover(const struct manifest *manifests, size_t count, const char *path,
		      warning_handler *warn, struct recovered *ret);

/* Removes the buffers unread. With none, it only has applications look at what sessions there are.
 */
struct error *recovery_discard(const struct manifest *manifests, size_t count);
