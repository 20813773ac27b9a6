/* Event sites. */
#pragma once

#include "bpf/field_fetch.h"

enum { PHASES = PHASE_COMPLETE + 1 };

/* What a selector can name: one event, or the halves of a pair. */
struct event_site {
	const struct kernel_source *source;
	struct kernel_event events[PHASES]; /* those that it has, have a name */
	char *refusal;			    /* why it cannot be traced, or NULL */
	bool is_selected;
	bool is_named; /* without a wildcard */

	/* The source's own. */
	char *system;
	char *name;
	uint32_t number;
	const void *source_data;
	uint64_t flags;
};

struct event_sites {
	struct event_site *items;
	size_t count;
};

/* Adds a point with one event, or with a pair. name is the event's, or the entry's. */
struct event_site *event_sites_add(struct event_sites *sites, const struct kernel_source *source,
				   enum phase phase, const char *name, const char *spellings);

/* The event that a selector is matched against. */
static inline const struct event_type *event_site_type(const struct event_site *site)
{
	return &site->events[site->events[PHASE_INSTANT].type.name ? PHASE_INSTANT : PHASE_ENTRY]
			.type;
}
