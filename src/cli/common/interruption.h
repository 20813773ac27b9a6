/*
 * Lets SIGINT, SIGTERM or SIGHUP cancel long work in a command that has blocked those signals.
 * Work that takes less than a second is always finished. The signal stays pending, so the main loop
 * then handles it as usual.
 */
#pragma once

#include <stdint.h>

#include "base/cancellation.h"

struct interruption {
	struct cancellation cancellation; /* must be the first member */
	uint64_t began;
	bool has_stopped;
	int signal; /* the signal that has cancelled the work, or 0 */
};

/*
 * Call this before each piece of work. `has_stopped` says that a signal has just stopped the
 * recording, so that a prompt repeat of it is ignored.
 */
void interruption_begin(struct interruption *interruption, bool has_stopped);
