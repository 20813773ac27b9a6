/*
 * The event types of one buffer. Each is read from the buffer's type registry when a record first
 * refers to it, checked, and added to the trace's metadata. The registry may hold anything at all.
 */
#pragma once

#include "ctf/write/writer.h"
#include "runtime/shm/type_registry.h"

/* An event type, with what the transcoder needs at hand for each of its events. */
struct app_type {
	struct event_type declared; /* has all the fields, even those that the trace lacks */
	uint32_t id;		    /* the type's id in the trace */
	bool is_exit;
	bool is_function_entry; /* its first field is the address of a function, to be named */
	bool only_numbers;	/* its fields can be copied to the trace as one block */
	uint32_t size;		/* the size of that block */
	unsigned field_count;
	uint64_t unwritten; /* a bit for each field that the trace lacks */
	struct field_type fields[DECLARED_FIELDS_MAX + 3];
	uint16_t lengths[DECLARED_FIELDS_MAX + 3]; /* for an array of fixed length; otherwise 0 */
};

/* Set the members up to `is_counting`, and zero the rest. */
struct app_types {
	struct recording *recording;
	const struct type_registry *registry;
	struct ctf_writer *writer;
	uint32_t class;	  /* the CTF stream class that the types are added to */
	bool is_counting; /* the buffer has a table of counts instead of rings */

	unsigned refusals; /* how many types libweft has marked as unusable */
	size_t bytes_read; /* how much of the registry's data has been read */
	/* These two are indexed by a type's slot in the registry. */
	struct app_type *known[REGISTRY_SLOTS];
	bool refused[REGISTRY_SLOTS];
};

/* The slow path of app_types_get(): reads the type in `slot`, and adds it to the trace. */
const struct app_type *app_types_load(struct app_types *types, uint32_t slot);
/* Adds every registered type to the trace, even one whose events were all filtered or lost. */
void app_types_load_all(struct app_types *types);
void app_types_destroy(struct app_types *types);

/*
 * Returns the type in a slot of the registry, or NULL if the slot has no valid type. The first call
 * for a type adds it to the trace.
 */
static inline const struct app_type *app_types_get(struct app_types *types, uint32_t slot)
{
	return types->known[slot] ? types->known[slot] : app_types_load(types, slot);
}
