/* Turns a ring's records into a CTF stream's events. The records may hold anything at all. */
#pragma once

#include "record/common/ring_copy.h"
#include "record/common/timebase.h"
#include "record/state/state_store.h"
#include "record/user/app_types.h"

/* A ring, as the recorder knows it. */
struct ring_cursor {
	struct ctf_stream *stream; /* NULL if the ring has no memory */
	uint32_t cpu;		   /* unless it is locked */
	uint64_t head;
	uint64_t tail;
	uint64_t lost;
	uint64_t owner;	 /* at the last look */
	uint64_t writer; /* of the latest event in this packet */
	struct ring_copy copy;
};

struct named_function {
	uint64_t address;
	uint64_t writer;
	uint64_t revision;
	uint64_t since, until; /* another library may have the address at other times */
};

enum { NAMED_FUNCTIONS = 1024 };

struct app_transcoder {
	struct app_types types;
	struct timebase *timebase;
	struct symbolizer *symbolizer; /* or NULL, without stacks */
	uid_t uid;
	struct app_threads *threads;
	uint64_t contexts;
	size_t counters_size;
	size_t carried_size; /* of the contexts in a record */
	bool is_locked;
	struct named_function functions[NAMED_FUNCTIONS]; /* a cache */
};

void app_transcoder_set_contexts(struct app_transcoder *transcoder,
				 const struct contexts *contexts);

/* Takes a name that a thread has announced, in the buffer's log or in a ring. */
void app_transcoder_take_name(struct app_transcoder *transcoder, const struct name_entry *entry);

enum { TRANSCODE_OVERREAD = 32 };

/* Takes a private copy of part of one packet, from a position, with TRANSCODE_OVERREAD readable
 * bytes after it. */
void app_transcode(struct app_transcoder *transcoder, struct ring_cursor *cursor, uint64_t position,
		   const char *records, size_t size);
/* Takes a reading of the ring's count of lost events. */
void ring_cursor_note_lost(struct ring_cursor *cursor, uint64_t lost, uint64_t time);

/* How far a counter that only grows has risen, which known then includes. Nonsense is no rise. */
static inline uint64_t counter_rise(uint64_t *known, uint64_t seen)
{
	if (seen <= *known || seen >> 48)
		return 0;
	uint64_t rise = seen - *known;
	*known = seen;
	return rise;
}
