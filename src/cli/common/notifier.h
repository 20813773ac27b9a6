/*
 * A notifier is a recorder that writes no trace, together with the triggers that its events fire
 * and the output for their notifications. `weft watch` runs one, and so does `weft record --on`.
 */
#pragma once

#include "cli/common/recorder_setup.h"
#include "cli/common/results.h"
#include "trigger/dispatcher.h"

/* The command line sets the members up to `keeps_mangling`. Zero the rest. */
struct notifier {
	struct recorder_setup setup;
	struct triggers triggers;
	const char *output; /* a file, or NULL for standard output */
	bool json;
	bool keeps_mangling;

	struct results results;
	struct dispatcher *dispatcher;
};

/*
 * Opens the output and creates the dispatcher, once the rules, the triggers and the scope are
 * known. With `shows_hits`, each notification names its trigger, even if the trigger has no
 * captures. The caller destroys `notifier`, even after an error.
 */
struct error *notifier_prepare(struct notifier *notifier, bool shows_hits);
void notifier_destroy(struct notifier *notifier);

/*
 * Fires the triggers on the new events of `notifying`, with `recording` as the recorder that their
 * actions control, or NULL. It then writes out as many notifications as it can without blocking.
 * Returns the CLOCK_MONOTONIC time by which it must be called again.
 */
uint64_t notifier_work(struct notifier *notifier, const struct recorder *notifying,
		       struct recorder *recording);

/*
 * Handles the last events of the notifier's recorder, `run->recorders[index]`, which must have been
 * stopped. It then closes the output, prints what was lost, and sets `*ret` to the recorder's
 * totals.
 */
struct error *notifier_finish(struct notifier *notifier, struct foreground *run, size_t index,
			      struct recorder_outcome *ret);
