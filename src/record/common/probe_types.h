/*
 * The event types of patched probes, as a probe table stores them. The agent's records name their
 * event only by a number, so a recorder, or `weft recover` after it, finds the type here.
 */
#pragma once

#include "event/type.h"
#include "runtime/shm/probe_table.h"

/* An element of the table's `site_types`. Both members are offsets in the table. */
struct site_types {
	/* The site's selectors, and then its event's name in each phase, which may be empty. */
	uint32_t names;
	uint32_t fields; /* what probe_types_put_fields() has written for each phase */
};

struct probe_type {
	struct event_type type; /* the type, with the fields that only filters can see */
	size_t recorded_count;
	ptrdiff_t duration_index; /* the field that records hold as the entry's time, or -1 */
	bool has_code_addresses;  /* the first two fields are the function and its caller */
	bool exit_always_recorded;
};

struct kernel_event;
/* Appends the description of one event's fields. */
void probe_types_put_fields(struct text *out, const struct kernel_event *event);

/*
 * Reads the type of the event with this probe_event_number(). Returns false if there is none. The
 * caller destroys `ret->type` in either case.
 */
bool probe_types_read(const struct probe_table *table, uint32_t event_number,
		      struct probe_type *ret);

/* Returns a site's name without _entry or _exit, or NULL if it has none. The caller frees it. */
char *probe_types_site_name(const struct probe_table *table, uint32_t site);
