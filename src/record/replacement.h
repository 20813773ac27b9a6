/*
 * Replaces a running recorder with another, which is how most of its settings are changed. Each
 * event goes to the old recorder or to the new one, and never to both or to neither.
 *
 *  1. replaceable_open() creates the new recorder, paused. A failure leaves the old one as it was.
 *  2. replaceable_take_over() switches to the new recorder, and retires the old one.
 *  3. The caller goes on draining the retired recorder until replaceable_expiry(), because a writer
 *     that read the rules just before the switch may still write to it.
 *  4. replaceable_finish() and recorder_destroy() end the retired recorder.
 */
#pragma once

#include "record/recorder.h"

/* A recorder that can be replaced, and whether it is paused, running or retired. Zero it first. */
struct replaceable_recorder {
	/*
	 * The recorder, or NULL if there is nothing to trace, which all the functions below accept.
	 */
	struct recorder *recorder;
	bool is_running;
	uint64_t retired_at; /* the CLOCK_MONOTONIC time of its replacement, or 0 */
};

/*
 * Creates a paused recorder for the calling user. `predecessor` is the recorder that it will take
 * over from, or NULL. The recorder borrows `options`.
 */
struct error *replaceable_open(struct replaceable_recorder *instance,
			       struct recorder_options *options,
			       const struct replaceable_recorder *predecessor,
			       warning_handler *warn);
/* Unpauses the recorder if `runs` is true, and pauses it otherwise. */
void replaceable_set_running(struct replaceable_recorder *instance, bool runs);
/*
 * Puts `instance` in the place of `predecessor`, which is retired. `instance` stays paused unless
 * `runs` is true. `predecessor` may be NULL.
 */
void replaceable_take_over(struct replaceable_recorder *instance,
			   struct replaceable_recorder *predecessor, bool runs);

/* Limits how long retired recorders hold on to their buffers and their kernel programs. */
struct retirement_limits {
	/* How many nanoseconds a retired recorder is kept, or UINT64_MAX for no limit. */
	uint64_t duration;
	size_t count; /* how many retired recorders may exist at once */
};

/*
 * Returns the CLOCK_MONOTONIC time at which to call replaceable_finish() for a retired recorder, or
 * UINT64_MAX if it has not been retired. `later_retired` is how many of its successors have been
 * retired too. If that reaches `limits.count`, the result is 0, which means at once.
 */
uint64_t replaceable_expiry(const struct replaceable_recorder *instance,
			    struct retirement_limits limits, size_t later_retired);
/* Stops the recorder, drains its last events to its output, and releases its buffers. */
void replaceable_finish(struct replaceable_recorder *instance);
