#include "runtime/agent/fields.h"

#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "runtime/agent/libc.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

enum { PAGE = 4096, FIRST_STRING_READ = 256 };

void fields_release(struct event_fields *fields)
{
	if (fields->scratch)
		scratch_return(fields->scratch);
}

static const struct table_fetch *fetches_of(const struct event_fields *fields, enum phase phase)
{
	return table_at(fields->table, fields->layout->events[phase].fetches.at);
}

const struct table_fetch *fields_fetch(const struct event_fields *fields, unsigned index)
{
	if (fields->phase != PHASE_COMPLETE)
		return fetches_of(fields, fields->phase) + index;
	unsigned exit_count = fields->layout->events[PHASE_EXIT].field_count;
	return index < exit_count ?
		       fetches_of(fields, PHASE_EXIT) + index :
		       fetches_of(fields, PHASE_ENTRY) + index - exit_count + SHARED_FIELDS;
}

static bool read_bytes(const struct hit *hit, void *into, uint64_t address, size_t size)
{
	// The stack from the agent's own frame to the end of the caller's page is sure to be there.
	uint64_t stack_end = (hit->sp | (PAGE - 1)) + 1;
	if (address >= (uintptr_t)hit && address < stack_end && size <= stack_end - address &&
	    hit->sp % PAGE) {
		memcpy(into, (const void *)address, size);
		return true;
	}
	return address >= PAGE && memory_read(into, address, size) == size;
}

static bool load(const struct hit *hit, uint64_t *value, uint64_t address, size_t size)
{
	*value = 0;
	return read_bytes(hit, value, address, size);
}

static uint64_t word_of_hit(const struct hit *hit, int64_t offset)
{
	return *(const uint64_t *)((const char *)hit + offset);
}

/* Computes a number, or the address of a string or an array. */
static bool evaluate(const struct event_fields *fields, const struct table_fetch *fetch,
		     uint64_t *ret)
{
	const struct hit *hit = fields->hit;
	uint64_t value = fetch->start;
	if (fetch->origin == ORIGIN_UNREADABLE ||
	    (fetch->origin == ORIGIN_RESULT && fields->lacks_result))
		return false;
	if (fetch->origin == ORIGIN_HIT || fetch->origin == ORIGIN_RESULT)
		value = word_of_hit(hit, fetch->start);
	else if (fetch->origin == ORIGIN_ARGUMENT)
		value = fields->call->extras->arguments[fetch->start];
	else if (fetch->origin == ORIGIN_DURATION)
		value = thread_now(RECORD_CLOCK_MONOTONIC) - fields->call->extras->entered_ns;
	for (unsigned i = 0; i < fetch->deref_count; i++)
		if (!load(hit, &value, value + fetch->offsets[i], fetch->sizes[i]))
			return false;
	value += fetch->addend;
	const int32_t *args = fetch->args;
	if (fetch->finish == FINISH_BITS) {
		value <<= 64 - args[0] - args[1];
		value = args[2] ? (uint64_t)((int64_t)value >> (64 - args[0])) :
				  value >> (64 - args[0]);
	}
	*ret = value;
	return fetch->finish != FINISH_INDEXED ||
	       load(hit, ret, value + word_of_hit(hit, args[0]) * args[1], args[2]);
}

/* Returns the free part of the scratch buffer, or NULL if that has fewer than `size` bytes. */
static char *take_room(struct event_fields *fields, size_t size)
{
	// Half is kept free, so that the event's record is sure to fit its size limit.
	if (!fields->scratch)
		fields->scratch = scratch_take();
	return fields->scratch && size <= SCRATCH_SIZE / 2 - fields->scratch_used ?
		       fields->scratch + fields->scratch_used :
		       NULL;
}

/* Copies a string to `into`, and returns its length, or -1. */
static ptrdiff_t read_string(struct event_fields *fields, char *into, uint64_t address)
{
	if (!address)
		return str_append(into, NULL_TEXT) - into;
	// Most strings are short, and the page after one may be missing.
	for (size_t length = 0; length <= FETCHED_STRING_MAX;) {
		size_t size = MIN(PAGE - (address + length) % PAGE,
				  length ? FETCHED_STRING_MAX + 1 - length : FIRST_STRING_READ);
		if (!read_bytes(fields->hit, into + length, address + length, size))
			return -1;
		size_t part = strnlen(into + length, size);
		length += part;
		if (part < size)
			return (ptrdiff_t)length;
	}
	fields->is_truncated = true;
	return str_append(into + FETCHED_STRING_MAX, TRUNCATED_TEXT) - into;
}

static bool read_field(struct event_fields *fields, const struct table_fetch *fetch,
		       uint64_t *words)
{
	if (!evaluate(fields, fetch, words))
		return false;
	if (fetch->type.shape == SHAPE_NUMBER) {
		*words = number_widen(*words, fetch->type.size, fetch->type.is_signed);
		return true;
	}
	char *into = take_room(fields, fetch->size ? fetch->size :
						     FETCHED_STRING_MAX + sizeof(TRUNCATED_TEXT));
	if (!into)
		return false;
	ptrdiff_t size = (ptrdiff_t)fetch->size;
	if (!size)
		size = read_string(fields, into, *words);
	else if (fetch->origin == ORIGIN_THREAD_NAME ?
			 syscall(SYS_prctl, (long)PR_GET_NAME, into, 0L, 0L, 0L) < 0 :
			 !read_bytes(fields->hit, into, *words, size))
		size = -1;
	if (size < 0)
		return false;
	fields->scratch_used += size;
	words[0] = (uintptr_t)into;
	words[1] = fetch->type.shape == SHAPE_STRING ? strnlen(into, size) :
						       (size_t)size / fetch->type.size;
	return true;
}

static char *saved_fields(const struct event_fields *fields, const struct call *call)
{
	return call_carried(call) + fields->layout->carried_size;
}

/* Loads all the fields that the complete event has from the entry. */
static void load_saved(struct event_fields *fields)
{
	const struct table_event *events = fields->layout->events;
	const char *at = saved_fields(fields, fields->call);
	unsigned first = events[PHASE_EXIT].field_count;
	for (unsigned i = first; i < events[PHASE_COMPLETE].field_count; i++) {
		const struct table_fetch *fetch = fields_fetch(fields, i);
		uint64_t word = *(const uint64_t *)at;
		bool is_number = fetch->type.shape == SHAPE_NUMBER;
		fields->words[2 * i] = is_number ? word : (uintptr_t)at + sizeof(word);
		fields->words[2 * i + 1] = word;
		fields->is_truncated |= !is_number && !fetch->size && word > SAVED_STRING_MAX;
		at += table_fetch_saved_size(fetch);
	}
	fields->read |= ~first_fields(first);
	fields->unread |= fields->call->extras->unread >> SHARED_FIELDS << first;
}

void fields_read(struct event_fields *fields, uint64_t wanted)
{
	if (fields->phase == PHASE_COMPLETE &&
	    wanted & ~fields->read & ~first_fields(fields->layout->events[PHASE_EXIT].field_count))
		load_saved(fields);
	for (wanted &= ~fields->read, fields->read |= wanted; wanted; wanted &= wanted - 1) {
		size_t index = __builtin_ctzll(wanted);
		if (!read_field(fields, fields_fetch(fields, index), fields->words + 2 * index))
			fields->unread |= UINT64_C(1) << index;
	}
}

void fields_save(struct event_fields *fields, struct call *call)
{
	unsigned count = fields->layout->events[PHASE_ENTRY].field_count;
	fields_read(fields, first_fields(count));
	call->extras->unread = fields->unread;
	char *at = saved_fields(fields, call);
	for (size_t i = SHARED_FIELDS; i < count; i++) {
		const struct table_fetch *fetch = fields_fetch(fields, i);
		const uint64_t *words = fields->words + 2 * i;
		uint64_t *word = (uint64_t *)at;
		char *data = at + sizeof(*word);
		at += table_fetch_saved_size(fetch);
		*word = fields->unread >> i & 1 ? 0 : words[fetch->type.shape != SHAPE_NUMBER];
		if (fetch->type.shape == SHAPE_NUMBER || !*word)
			continue;
		bool is_cut = !fetch->size && *word > SAVED_STRING_MAX;
		memcpy(data, (const void *)words[0],
		       is_cut ? SAVED_STRING_MAX : *word * fetch->type.size);
		if (is_cut)
			*word = str_append(data + SAVED_STRING_MAX, TRUNCATED_TEXT) - data;
	}
}
