/*
 * Reads the fields of a probe's event, each only when something needs it. A pointer is followed
 * through the kernel, so that a bad one cannot fault.
 */
#pragma once

#include "runtime/agent/calls.h"

/* The fields of one event, as far as they have been read. Begin with fields_init(). */
struct event_fields {
	const struct probe_table *table;
	const struct table_layout *layout;
	enum phase phase;
	struct hit *hit;
	const struct call *call; /* at an exit, the call that ends; otherwise NULL */
	bool lacks_result;	 /* the exit is a jump */
	bool is_truncated;
	uint64_t read;	 /* a bit for each field that has been tried */
	uint64_t unread; /* a bit for each of those that could not be read */
	char *scratch;	 /* holds strings and arrays; NULL until the first */
	size_t scratch_used;
	uint64_t words[2 * TABLE_FIELDS_MAX]; /* the fields, as filter programs take them */
};

static inline void fields_init(struct event_fields *fields, const struct probe_table *table,
			       const struct table_layout *layout, enum phase phase, struct hit *hit)
{
	fields->table = table;
	fields->layout = layout;
	fields->phase = phase;
	fields->hit = hit;
	fields->call = NULL;
	fields->lacks_result = fields->is_truncated = false;
	fields->read = fields->unread = fields->scratch_used = 0;
	fields->scratch = NULL;
}

void fields_release(struct event_fields *fields);

/* Returns the set of the first `count` fields. */
static inline uint64_t first_fields(unsigned count)
{
	return count ? UINT64_MAX >> (64 - count) : 0;
}

/* Reads those of the set `wanted` that have not been tried. */
void fields_read(struct event_fields *fields, uint64_t wanted);

/* Returns how the field at `index` is read. */
const struct table_fetch *fields_fetch(const struct event_fields *fields, unsigned index);

/* Returns where a call keeps the results that its entry carries to the exit's filter. */
static inline char *call_carried(const struct call *call)
{
	return (char *)(call->extras + 1);
}

/* Stores all the fields of an entry in `call`, for the complete event. */
void fields_save(struct event_fields *fields, struct call *call);
