/*
 * The event types of one buffer. Each is read from the buffer's type registry when a record first
 * refers to it, checked, and added to the trace's metadata. The registry may hold anything at all.
 */
#pragma once

#include "base/string_map.h"
#include "ctf/write/writer.h"
#include "runtime/shm/type_registry.h"

/* One step in copying an event's fields: a run of numbers, a duration, or a field of varying
 * length. */
struct copy_step {
	enum { COPY_NUMBERS, COPY_DURATION, COPY_STRING, COPY_ARRAY } kind : 8;
	bool is_unwritten; /* the step's fields are left out of the trace */
	uint8_t element_size;
	/* The bytes of the numbers, or of an array that has a fixed length, or else 0. */
	uint32_t size;
};

/* An event type, with what the transcoder needs at hand for each of its events. */
struct app_type {
	/* The type with all its fields, even those left out of the trace. */
	struct event_type declared;
	uint32_t id; /* the type's id in the trace */
	/* If `only_numbers`, the offset of a duration, which records have as a time; or else 0. */
	uint16_t duration_at;
	bool is_probe; /* the type of all patched probes, whose records begin with their own type */
	/* The first two fields are the addresses of a function and of its caller. */
	bool is_probed_call;
	bool has_unread; /* some fields stand for values that could not be read */
	/* The first field is a function's address, for the recorder to name. */
	bool is_function_entry;
	/* The event needs nothing but its fields copied, and its id fits a short header. */
	bool is_plain;
	/* The fields are all numbers, and can be copied to the trace as one block. */
	bool only_numbers;
	uint32_t size; /* the bytes in that block, or 0 */
	unsigned step_count;
	struct copy_step steps[];
};

/* Set the members up to `is_counting`, and zero the rest. */
struct app_types {
	struct recording *recording;
	const struct type_registry *registry;
	struct ctf_writer *writer;
	uint32_t class;	  /* the CTF stream class that the types are added to */
	bool is_counting; /* the buffer has a table of counts instead of rings */

	/* How many types were declared only to say why weft cannot record them. */
	unsigned refusals;
	size_t bytes_read; /* how many bytes of the registry's entries have been read */
	/*
	 * The next two arrays are indexed by a type's slot in the registry. `refused` marks the
	 * slots that were read and gave no usable type, so that they are not read again.
	 */
	struct app_type *known[REGISTRY_SLOTS];
	bool refused[REGISTRY_SLOTS];
	/* The types of patched probes' events by their numbers, or NULL before the first. */
	struct app_type **probes;
	size_t probe_count;
	struct string_map unread_probes; /* the same for events with unreadable fields */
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

/* The slow path of app_types_get_probe(). */
const struct app_type *app_types_load_probe(struct app_types *types, uint32_t number,
					    uint64_t unread);

/*
 * Returns the type of a patched probe's event, or NULL if there is none with this `number`.
 * `unread` has a bit for each field that could not be read.
 */
static inline const struct app_type *app_types_get_probe(struct app_types *types, uint32_t number,
							 uint64_t unread)
{
	return !unread && number < types->probe_count && types->probes[number] ?
		       types->probes[number] :
		       app_types_load_probe(types, number, unread);
}
