/* The events of LTTng's helper libraries that mean something to weft. */
#pragma once

#include "event/type.h"

#define MEMORY_PROVIDER "lttng_ust_libc:"

/* Of -finstrument-functions. The fast kind's exit has no fields. PHASE_INSTANT for any other event.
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
