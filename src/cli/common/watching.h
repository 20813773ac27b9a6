/* A session that notifies, with its triggers: all of `weft watch`, and the --on of `weft record`.
 */
#pragma once

#include "cli/common/results.h"
#include "cli/common/tracing.h"
#include "trigger/dispatcher.h"

struct watching {
	struct tracing tracing;
	struct triggers triggers;
	const char *output;
	bool json;
	bool keeps_mangling;

	struct results results;
	struct dispatcher *dispatcher;
};

/* Once the rules, the triggers and the scope are known. It must be destroyed after a failure too.
 */
struct error *watching_prepare(struct watching *watching, bool shows_hits);
void watching_destroy(struct watching *watching);

/* As dispatcher_work(), and writes out what that says. */
uint64_t watching_work(struct watching *watching, const struct recorder *notifying,
		       struct recorder *recording);

/* Takes the last events of the run's session with that index, which has stopped, and sums up. */
struct error *watching_finish(struct watching *watching, struct foreground *run, size_t index,
			      struct recorder_outcome *ret);
