/* What a reader knows of threads besides their events. See also reader_thread(). */
#pragma once

#include "ctf/read/reader.h"

/* Whose names apply to an event. One with no schema stands for a thread in any of the traces. */
static inline struct name_scope event_name_scope(const struct event *event)
{
	return event->schema ? event->schema->names : (struct name_scope){ .user = ANY_USER };
}

/* Returns when the recorder found an event's thread gone after the event, or 0 if it did not. */
uint64_t reader_thread_end(const struct reader *reader, const struct event *event);

/* Adds a name that an event tells, for a trace that has no file of names. */
void reader_add_thread_name(struct reader *reader, const struct event *event,
			    const struct thread_name *name);
