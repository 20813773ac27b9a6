/* Decides whether a pair that is open at the end of its recording was still in progress then. */
#pragma once

#include "analysis/state/pairs.h"

enum open_pair_status {
	OPEN_PAIR_UNFINISHED,
	OPEN_PAIR_MAYBE_UNFINISHED, /* a loss or a later start puts that in doubt */
	OPEN_PAIR_ENDED,	    /* or it may have, unseen: in a pause, or by an exception */
	OPEN_PAIR_THREAD_GONE	    /* at a time that the trace does not tell */
};

/* Call this after tasks_finish(). It sets the instance for a pair that may be unfinished. */
enum open_pair_status open_pair_classify(const struct pairs *pairs, const struct open_pair *open,
					 struct pair_instance *ret);

/*
 * Call this before a probed call is opened. If the function's caller calls it anew while an earlier
 * call is open, then an exception or a longjmp has left that call and all that were inside it.
 */
void note_repeated_call(const struct reader *reader, struct open_pair *newest,
			const struct pair_type *type, const struct event *event);
