/* A session that notifies, with its triggers: all of `weft watch`, and the --on of `weft record`.
 */
#pragma once

#include "cli/common/recorder_setup.h"
#include "cli/common/results.h"
#include "trigger/dispatcher.h"

struct notifier {
	struct recorder_setup setup;
	struct triggers triggers;
	const char *output;
	bool json;
	bool keeps_mangling;

	struct results results;
	struct dispatcher *dispatcher;
};

/* Once the rules, the triggers and the scope are known. It must be destroyed after a failure too.
 */
struct error *notifier_prepare(struct notifier *notifier, bool shows_hits);
void notifier_destroy(struct notifier *notifier);

/* As dispatcher_work(), and writes out what that says. */
uint64_t notifier_work(struct notifier *notifier, const struct recorder *notifying,
		       struct recorder *recording);

/* Takes the last events of the run's session with that index, which has stopped, and sums up. */
struct error *notifier_finish(struct notifier *notifier, struct foreground *run, size_t index,
			      struct recorder_outcome *ret);
