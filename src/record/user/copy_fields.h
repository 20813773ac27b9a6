/*
 * Copies an event's fields from an application's ring to a CTF packet, by the steps of its type.
 * The application can change the ring meanwhile. So each size is loaded once, and a string is
 * measured only after it has been copied.
 *
 * A copy may read up to TRANSCODE_OVERREAD bytes beyond the fields, and write as many too many.
 */
#pragma once

#include "record/common/timebase.h"
#include "record/user/app_types.h"
#include "runtime/shm/hints.h"

/* The compiler may repeat an ordinary load, and an application could change the value between. */
static always_inline uint32_t load_u32_once(const char *from)
{
	return ((const volatile struct __attribute__((packed, may_alias)) {
		       uint32_t value;
	       } *)from)
		->value;
}

static always_inline struct record_header load_header_once(const char *record)
{
	const volatile struct record_header *header = (const void *)record;
	return (struct record_header){ header->tag, header->time, header->writer };
}

/*
 * Copies `size` bytes. To save a call for a short field, it reads and writes up to 16 bytes too
 * many.
 */
static always_inline char *copy_loosely(char *into, const char *from, size_t size)
{
	memcpy(into, from, 16);
	if (size > 32)
		memcpy(into + 16, from + 16, size - 16);
	else if (size > 16)
		memcpy(into + 16, from + 16, 16);
	return into + size;
}

/* Copies a string of at most `size` bytes, which may lack its NUL or have one sooner. */
static always_inline char *put_string(char *at, const char *from, size_t size)
{
	*copy_loosely(at, from, size) = '\0';
	return at + strlen(at) + 1;
}

static always_inline char *put_u32(char *at, uint32_t value)
{
	return mempcpy(at, &value, sizeof(value));
}

/* An exit has the time of its entry in the ring, and its duration in the trace. */
static inline void put_duration(struct time_converter *times, char *field, uint64_t time)
{
	uint64_t began;
	memcpy(&began, field, sizeof(began));
	began = time_convert(times, began);
	uint64_t duration = time > began ? time - began : 0;
	memcpy(field, &duration, sizeof(duration));
}

/* Writes fields of any kind, and returns their end, or NULL if the record lacks some. */
static inline char *put_steps(char *at, const struct app_type *type, const char *from, size_t left,
			      struct time_converter *times, uint64_t time)
{
	for (const struct copy_step *step = type->steps; step < type->steps + type->step_count;
	     step++) {
		size_t size = step->size;
		if (step->kind >= COPY_STRING) {
			if (left < sizeof(uint32_t))
				return NULL;
			size = load_u32_once(from);
			from += sizeof(uint32_t);
			left -= sizeof(uint32_t);
			if (size & (step->element_size - 1) || (step->size && size != step->size))
				return NULL;
		}
		if (size > left)
			return NULL;
		if (step->kind == COPY_ARRAY && !step->size && !step->is_unwritten)
			at = put_u32(at, size >> __builtin_ctz(step->element_size));
		if (!step->is_unwritten)
			at = step->kind == COPY_STRING ? put_string(at, from, size) :
							 copy_loosely(at, from, size);
		if (step->kind == COPY_DURATION)
			put_duration(times, at - size, time);
		from += size;
		left -= size;
	}
	return at;
}

/*
 * Writes the `size` bytes of an event's fields, which are at least `type->size`. Returns their end,
 * or NULL if the record lacks some. No field is larger in the trace than in the ring.
 */
static always_inline char *put_fields(char *at, const struct app_type *type, const char *from,
				      size_t size, struct time_converter *times, uint64_t time)
{
	if (!type->only_numbers)
		return put_steps(at, type, from, size, times, time);
	char *end = copy_loosely(at, from, type->size);
	if (type->duration_at)
		put_duration(times, at + type->duration_at, time);
	return end;
}
