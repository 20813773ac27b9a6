/* The event types of one buffer, read from its catalog as records name them. */
#pragma once

#include "ctf/write/writer.h"
#include "runtime/shm/type_registry.h"

struct app_type {
	struct event_type declared;
	uint32_t id; /* in the trace */
	bool is_exit;
	bool is_function_entry; /* whose address is its first field */
	bool only_numbers;
	uint32_t size; /* of the fields, if they are only numbers */
	unsigned field_count;
	uint64_t unwritten; /* a bit for each field that the trace lacks */
	struct field_type fields[DECLARED_FIELDS_MAX + 3];
	uint16_t lengths[DECLARED_FIELDS_MAX + 3];
};

struct app_types {
	struct recording *recording;
	const struct type_registry *registry;
	struct ctf_writer *writer;
	uint32_t class;
	bool is_counting;
	unsigned refusals;
	size_t bytes_read;
	struct app_type *known[REGISTRY_SLOTS];
	bool refused[REGISTRY_SLOTS];
};

const struct app_type *app_types_load(struct app_types *types, uint32_t slot);
/* So that the trace also names the types whose events were all filtered out or lost. */
void app_types_load_all(struct app_types *types);
void app_types_destroy(struct app_types *types);

/* Adds the type to the trace the first time. NULL if the catalog has no such type. */
static inline const struct app_type *app_types_get(struct app_types *types, uint32_t slot)
{
	return types->known[slot] ? types->known[slot] : app_types_load(types, slot);
}
