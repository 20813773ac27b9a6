/*
 * Recognises the events of LTTng-UST's preloaded helper libraries, which weft analyses specially.
 */
#pragma once

#include "event/type.h"

/* The prefix of the events that record malloc(), free() and the other allocation functions. */
#define LTTNG_LIBC_PREFIX "lttng_ust_libc:"

/*
 * Returns PHASE_ENTRY or PHASE_EXIT if `type` records the entry or exit of a function that was
 * compiled with -finstrument-functions, and PHASE_INSTANT for any other event. The "fast" helper
 * library writes exits that have no fields.
 */
static inline enum phase function_event_phase(const struct event_type *type)
{
	const char *name = strchr(type->name, ':');
	bool has_address = type->field_count && type->fields[0].type.shape == SHAPE_NUMBER &&
			   type->fields[0].type.size == sizeof(uint64_t);
	if (!name || !text_has_prefix(type->name, "lttng_ust_cyg_profile"))
		return PHASE_INSTANT;
	if (strcmp(name, ":func_entry") == 0 && has_address)
		return PHASE_ENTRY;
	return strcmp(name, ":func_exit") == 0 && (has_address || !type->field_count) ?
		       PHASE_EXIT :
		       PHASE_INSTANT;
}
