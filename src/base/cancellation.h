/* Lets a long loop find out cheaply whether its result is still wanted. */
#pragma once

#include <stdbool.h>

/* A zeroed cancellation never cancels. */
struct cancellation {
	/* Returns whether to give up. It may be slow, since few checks call it. */
	bool (*poll)(struct cancellation *cancellation);
	unsigned checks;
	bool is_cancelled; /* once this is true, it stays true */
};

/* Returns whether to give up. Call this after each wait. */
static inline bool is_cancelled_now(struct cancellation *cancellation)
{
	if (!cancellation->is_cancelled && cancellation->poll)
		cancellation->is_cancelled = cancellation->poll(cancellation);
	return cancellation->is_cancelled;
}

/* Returns whether to give up, perhaps a little late. Call this at each short step of a loop. */
static inline bool is_cancelled(struct cancellation *cancellation)
{
	return ++cancellation->checks % 4096 ? cancellation->is_cancelled :
					       is_cancelled_now(cancellation);
}
