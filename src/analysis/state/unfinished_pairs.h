/*
 * Decides whether a pair that has no end in the trace was still in progress when its recording
 * ended. A pair is called unfinished only if nothing in the trace suggests that it ended unseen.
 */
#pragma once

#include "analysis/state/pairs.h"

enum open_pair_status {
	OPEN_PAIR_UNFINISHED, /* the pair was still in progress */
	/* The pair seems unfinished, but a loss or a later start puts that in doubt. */
	OPEN_PAIR_MAYBE_UNFINISHED,
	/* The pair ended, or may have ended unseen, as in a pause or by an exception. */
	OPEN_PAIR_ENDED,
	OPEN_PAIR_THREAD_GONE /* the pair's thread died, at a time that the trace does not show */
};

/*
 * Classifies a pair that is still open after threads_finish(). If the pair is or may be unfinished,
 * `ret` receives the instance with its duration so far.
 */
enum open_pair_status open_pair_classify(const struct pairs *pairs, const struct open_pair *open,
					 struct pair_instance *ret);

/*
 * Detects probed calls that an exception or a longjmp has left. If a caller calls a function again
 * while its earlier call to that function is still open, the earlier call and all calls inside it
 * are marked as unwound. Call this before opening the call `event`, with the thread's newest open
 * pair.
 */
void note_repeated_call(const struct reader *reader, struct open_pair *newest,
			const struct pair_type *type, const struct event *event);
