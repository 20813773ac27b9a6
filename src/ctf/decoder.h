/*
 * Reads the events of one stream file, a packet at a time. Damage is reported and passed over: the
 * decoder goes on with the next packet that it can find.
 */
#pragma once

#include <sys/types.h>

#include "ctf/schema.h"

/* It holds until its decoder moves on. */
struct event {
	const struct event_type *type; /* NULL for a loss */
	size_t type_index;
	uint64_t time; /* in nanoseconds, by the trace's clock */
	int64_t cpu;   /* these three are -1 if the trace lacks them */
	int64_t pid;
	int64_t tid;
	uint32_t pid_ns;
	const struct value *values;
	const struct layout *context;
	const struct value *context_values;

	uint64_t lost;
	uint64_t loss_cause;
};

/* Takes the error. */
typedef void damage_handler(void *argument, struct error *damage);

struct decoder {
	struct event event;
	const struct schema *schema;
	char *path;
	damage_handler *on_damage;
	void *argument;

	bool is_fed; /* it has no file, but whole packets added to fed */
	struct text fed;
	struct text packet;
	off_t packet_offset;
	off_t next_offset;
	struct bit_cursor cursor;
	const struct stream_class *stream;
	uint64_t clock; /* in its own cycles */
	uint64_t packet_end;
	uint64_t discarded;
	uint64_t sequence;
	bool has_sequence;
	struct value *scratch;
};

void decoder_init(struct decoder *decoder, const struct schema *schema, const char *path,
		  damage_handler *on_damage, void *argument);
void decoder_destroy(struct decoder *decoder);
/* Moves to the next event or loss. False at the end. */
bool decoder_next(struct decoder *decoder);
