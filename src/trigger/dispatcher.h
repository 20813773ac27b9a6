/* Takes the events of a session that notifies, in order, and does what the triggers say. */
#pragma once

#include "analysis/format/print.h"
#include "record/recorder.h"
#include "trigger/trigger.h"

enum { CAPTURES_SIZE_MAX = 4096 };

struct dispatcher_options {
	const struct rules *rules;
	struct triggers *triggers;
	struct reader *reader; /* that the session feeds */
	struct printer printer;
	struct text *out;
	bool shows_hits; /* even without captures, and not the events alone */
	/* Is told of each snapshot or chunk that is complete. */
	void (*on_part)(const char *path);
	/* If set, it takes each hit in the place of any deeds, and each loss with an index past the
	 * last. */
	void (*on_hit)(void *argument, size_t index, const struct event *event, struct text *line,
		       struct text *json);
	void *argument;
};

struct dispatcher_totals {
	uint64_t too_large; /* captures */
	const char *first_too_large;
	uint64_t not_printed; /* since too much was waiting in out */
	uint64_t not_run;     /* programs */
	uint64_t not_delayed; /* firings that had no room to wait */
	bool is_stopped;      /* the recording, for good */
};

struct dispatcher;

/* The options' members are borrowed. Before any thread is started. */
struct error *dispatcher_create(const struct dispatcher_options *options, struct dispatcher **ret);
void dispatcher_destroy(struct dispatcher *dispatcher);

/* recording may be NULL. Gives by when it wants to be called again, in CLOCK_MONOTONIC time. */
uint64_t dispatcher_work(struct dispatcher *dispatcher, const struct recorder *notifying,
			 struct recorder *recording);
/* After the notifying session has finished: takes the rest, and does what was waiting. */
void dispatcher_finish(struct dispatcher *dispatcher, struct recorder *recording);

struct dispatcher_totals dispatcher_totals(const struct dispatcher *dispatcher);
