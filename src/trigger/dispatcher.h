/*
 * Reads the events of a notifying recorder, which delivers them to memory as they happen. It takes
 * them in time order, works out which triggers each one fires (a hit), and carries out their
 * actions. It never waits for output or for a program. What it has to drop for that reason is
 * counted in its totals.
 */
#pragma once

#include "analysis/format/print.h"
#include "record/recorder.h"
#include "trigger/trigger.h"

/* The most bytes that one trigger may capture from one event. */
enum { CAPTURES_SIZE_MAX = 4096 };

struct dispatcher_options {
	const struct rules *rules; /* the notifying recorder's rules */
	struct triggers *triggers;
	struct reader *reader;	/* the reader of the notifying recorder's in-memory trace */
	struct printer printer; /* formats the notifications */
	struct text *out;	/* notifications are appended here, for the caller to write out */
	/*
	 * Whether a notification names its trigger even if the trigger has no captures. Otherwise
	 * such a notification is printed as a plain event.
	 */
	bool shows_hits;
	/* A callback that gets the directory of each snapshot or chunk that an action completes. */
	void (*on_part)(const char *path);
	/*
	 * If this callback is set, it gets each hit, printed as a line of text and as JSON, and the
	 * dispatcher carries out no actions. `index` is the trigger's index in `triggers`. The
	 * callback also gets each loss, as an event that has no type, with `index` equal to the
	 * number of triggers.
	 */
	void (*on_hit)(void *argument, size_t index, const struct event *event, struct text *line,
		       struct text *json);
	/*
	 * Unless it is NULL, this is called now and then during a burst of events. It writes out as
	 * much of `out` as it can without blocking.
	 */
	void (*write_out)(void *argument);
	void *argument; /* the first argument of `on_hit` and `write_out` */
};

struct dispatcher_totals {
	uint64_t too_large;	     /* captures that did not fit in CAPTURES_SIZE_MAX */
	const char *first_too_large; /* the expression of the first such capture */
	uint64_t not_printed;	     /* notifications dropped because `out` was too long */
	uint64_t not_run;	     /* programs not run because too many were waiting */
	/*
	 * Hits whose remaining actions were dropped, because too many hits were waiting for theirs.
	 */
	uint64_t not_delayed;
	bool is_stopped; /* an action has stopped the recording, and none can start it again */
};

struct dispatcher;

/*
 * The dispatcher borrows what `options` points to. It may fork, so call this before any thread is
 * started. The caller destroys `*ret`, even after an error.
 */
struct error *dispatcher_create(const struct dispatcher_options *options, struct dispatcher **ret);
void dispatcher_destroy(struct dispatcher *dispatcher);

/*
 * Handles the events that `notifying` has delivered, and the actions that are due. `recording` is
 * the recorder that actions start, stop, rotate or take snapshots of, or NULL if there is none.
 * Returns the CLOCK_MONOTONIC time by which it must be called again.
 */
uint64_t dispatcher_work(struct dispatcher *dispatcher, const struct recorder *notifying,
			 struct recorder *recording);
/*
 * Call this after the notifying recorder has finished. It handles the remaining events, and carries
 * out all waiting actions at once, whether or not they are due.
 */
void dispatcher_finish(struct dispatcher *dispatcher, struct recorder *recording);

struct dispatcher_totals dispatcher_totals(const struct dispatcher *dispatcher);
