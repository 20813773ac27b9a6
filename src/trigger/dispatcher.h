/* Takes the events of a session that notifies, in order, and does what the triggers say. */
#pragma once

#include "analysis/format/print.h"
#include "record/recorder.h"
#include "trigger/trigger.h"

enum { CAPTURES_SIZE_MAX = 4096 };

struct reactor_options {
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

struct reactor_totals {
	uint64_t too_large; /* captures */
	const char *first_too_large;
	uint64_t not_printed; /* since too much was waiting in out */
	uint64_t not_run;     /* programs */
	uint64_t not_delayed; /* firings that had no room to wait */
	bool is_stopped;      /* the recording, for good */
};

struct reactor;

/* The options' members are borrowed. Before any thread is started. */
struct error *reactor_create(const struct reactor_options *options, struct reactor **ret);
void reactor_destroy(struct reactor *reactor);

/* recording may be NULL. Gives by when it wants to be called again, in CLOCK_MONOTONIC time. */
uint64_t reactor_work(struct reactor *reactor, const struct session *notifying,
		      struct session *recording);
/* After the notifying session has finished: takes the rest, and does what was waiting. */
void reactor_finish(struct reactor *reactor, struct session *recording);

struct reactor_totals reactor_totals(const struct reactor *reactor);
