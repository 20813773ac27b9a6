/* A kind of event that the kernel offers. A new one is a file, and a row in catalog.c. */
#pragma once

#include "kernel/hooks.h"

enum { HALVES = HALF_PAIR + 1 };

/* What a selector can name: one event, or the halves of a pair. */
struct point {
	const struct source *source;
	struct kernel_event events[HALVES]; /* those that it has, have a name */
	char *refusal;			    /* why it cannot be traced, or NULL */
	bool is_selected;
	bool is_named; /* without a wildcard */

	/* The source's own. */
	char *system;
	char *name;
	uint32_t number;
	const void *detail;
	uint64_t flags;
};

struct points {
	struct point *items;
	size_t count;
};

struct source {
	const char *word; /* that its selectors begin with */
	/* Adds its points, with their events' names but no fields. */
	struct error *(*list)(const struct kernel *kernel, struct points *points);
	/* Adds a point's fields, or its refusal. */
	void (*describe)(const struct kernel *kernel, struct point *point);
	/* Takes all its points, if any is selected, and queues their programs. */
	struct error *(*attach)(struct hooks *hooks, struct point *points, size_t count);
};

extern const struct source tracepoint_source, syscall_source, statedump_source;

/* Adds a point with one event, or with a pair. name is the event's, or the entry's. */
struct point *points_add(struct points *points, const struct source *source, enum half half,
			 const char *name, const char *spellings);

/* The event that a selector is matched against. */
static inline const struct event_type *point_type(const struct point *point)
{
	return &point->events[point->events[HALF_WHOLE].type.name ? HALF_WHOLE : HALF_ENTRY].type;
}

/* Once both halves have their fields: the exit's, the duration in the frame, and the entry's. */
void point_describe_pair(struct point *point);
