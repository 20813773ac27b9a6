#include "ctf/trace_names.h"

#include "ctf/reader_state.h"

bool reader_thread_has_ended(const struct reader *reader, const struct event *event)
{
	return event->tid >= 0 && threads_has_ended(&reader->threads, event_name_scope(event),
						    event->pid_ns, event->tid, event->time);
}

void reader_add_thread_name(struct reader *reader, const struct event *event,
			    const struct thread_name *name)
{
	struct thread_name scoped_name = *name;
	scoped_name.boot = event_name_scope(event).boot;
	threads_add(&reader->threads, &scoped_name);
}
