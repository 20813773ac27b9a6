#include "ctf/read/trace_names.h"

#include "ctf/read/reader_state.h"

uint64_t reader_thread_end(const struct reader *reader, const struct event *event)
{
	if (event->tid < 0)
		return 0;
	return thread_names_find_end(&reader->threads, event_name_scope(event), event->pid_ns,
				     event->tid, event->time);
}

void reader_add_thread_name(struct reader *reader, const struct event *event,
			    const struct thread_name *name)
{
	struct thread_name scoped_name = *name;
	scoped_name.boot = event_name_scope(event).boot;
	thread_names_add(&reader->threads, &scoped_name);
}
