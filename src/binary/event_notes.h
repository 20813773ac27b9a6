/*
 * Lists the events that a program declares, without running it, from the ELF notes that weft.h puts
 * in it. For a running process it also lists the events that were defined at run time.
 */
#pragma once

#include "base/error.h"
#include "event/type.h"

/* One event type that a program or library declares. A span has two: its entry and its exit. */
struct declared_event {
	/* The event's type. It comes first, so that a pointer to it can be cast to this struct. */
	struct event_type type;
	char *declaration; /* the event's declaration, as the ELF note has it */
	char *object;	   /* the path of the file that declares the event */
};

/*
 * A list of declared events. An event appears once for each file that declares it. A zeroed list is
 * empty.
 */
struct declared_events {
	struct declared_event **items;
	size_t count;
};

void declared_events_destroy(struct declared_events *list);

/* Sorts the list by event name, and then by the path of the declaring file. */
void declared_events_sort(struct declared_events *list);

/* Appends the events that the ELF file at `path` declares. */
struct error *declared_events_read_file(struct declared_events *list, const char *path);

/*
 * Appends the events of a running process: those that its program and its currently loaded
 * libraries declare, and those that it has defined at run time.
 */
struct error *declared_events_read_process(struct declared_events *list, uint32_t pid);
