/*
 * Reads the events of one stream file, through a window on its current packet. Damage is reported
 * and passed over: the decoder goes on with the next packet that it can find.
 */
#pragma once

#include <sys/types.h>

#include "base/string_map.h"
#include "ctf/read/layout_read.h"
#include "ctf/read/packet_source.h"
#include "ctf/read/schema.h"

/* Events that are missing, and not counted. At an edge, the stream's earlier ones are. */
enum gap { GAP_NONE, GAP_EDGE, GAP_DAMAGE };

/* It holds until its decoder moves on. */
struct event {
	const struct event_type *type; /* NULL for a loss */
	size_t type_index;
	uint64_t time;	   /* in nanoseconds, by the trace's clock */
	int64_t wall_time; /* since 1970 */
	int64_t cpu;	   /* these three are -1 if the trace lacks them */
	int64_t pid;
	int64_t tid;
	uint32_t pid_ns;
	bool is_kernel;
	uint8_t gap; /* just before it in its stream */
	const struct value *values;
	const struct layout *context;
	const struct value *context_values;
	const struct pauses *pauses; /* of its recording, or NULL */
	const struct schema *schema;

	uint64_t lost;
	uint64_t loss_cause;
	uint64_t loss_duration; /* from its time, within which the events are missing */
};

/* Takes the error. */
typedef void damage_handler(void *argument, struct error *damage);

/* What the decoders of one reader share. */
struct decoder_shared {
	damage_handler *on_damage;
	void *argument;
	struct string_map
		streams; /* how far each of LTTng's has come, since it counts on across files */
};

struct stream_counts {
	uint64_t discarded;
	uint64_t packets;
};

struct decoder {
	struct event event;
	struct bit_cursor cursor; /* in the window */
	const struct stream_schema *stream;
	uint64_t clock; /* in its own cycles */
	uint64_t packet_end;
	struct nested_state scopes;  /* has the values of each scope */
	struct value *spare_values;  /* for a header's option, and then for joined contexts */
	struct strings packet_texts; /* owns the packet's contexts, since the window moves on */
	uint64_t frequency;	     /* these two are of the stream's clock */
	uint64_t epoch_offset;
	const struct schema *schema;

	struct packet_source *source;
	struct decoder_shared *shared;
	struct text window;
	off_t window_offset;
	uint64_t content_left; /* in bits, from the start of the window */
	off_t next_offset;

	struct stream_counts counts;
	uint64_t pending_loss; /* after the packet's events */
	uint64_t loss_cause;
	uint64_t sequence;
	bool has_sequence;
	enum gap gap; /* before the next event */
};

void decoder_init(struct decoder *decoder, const struct schema *schema,
		  struct packet_source *source, struct decoder_shared *shared);
void decoder_destroy(struct decoder *decoder);
/* For decoder_next_packed(). */
void decoder_read_contexts(struct decoder *decoder, const char *data);
/* Moves to the next event or loss. False at the end. */
bool decoder_next(struct decoder *decoder);

/* The same, if it is at an event and the next is packed, whole and sound. Otherwise false. */
static inline bool decoder_next_packed(struct decoder *decoder)
{
	const struct stream_schema *stream = decoder->stream;
	const struct packed_form *form = &stream->packed;
	const struct bit_cursor *cursor = &decoder->cursor;
	uint64_t at = bits_align(cursor->at, 8), word;
	const char *data = cursor->data + at / 8;
	memcpy(&word, data, sizeof(word));
	uint64_t id = word & form->id_mask;
	uint64_t clock =
		decoder->clock + (((word >> form->time_at) - decoder->clock) & form->time_mask);
	const struct event_schema *class = id < form->event_count ? form->events[id] : NULL;
	if (!class || clock > decoder->packet_end)
		return false;
	const struct layout *payload = &class->payload;
	at += form->bits + payload->fixed_bits;
	if (at > cursor->end)
		return false;

	// Always so many, which saves the processor a wrong guess at the end of a short loop.
	struct value *restrict values = decoder->scopes.values[CTF_PAYLOAD];
	const char *fields = data + form->bits / 8;
	values[0].number = fixed_read(&payload->fixed[0], fields);
	values[1].number = fixed_read(&payload->fixed[1], fields);
	values[2].number = fixed_read(&payload->fixed[2], fields);
	if (payload->fixed_count != payload->step_count || payload->fixed_count > FIXED_STEPS_MIN) {
		for (size_t i = FIXED_STEPS_MIN; i < payload->fixed_count; i++)
			values[i].number = fixed_read(&payload->fixed[i], fields);
		if ((at = layout_read_rest(payload, cursor, at, values)) > cursor->end)
			return false;
	}

	struct event *event = &decoder->event;
	struct value *restrict contexts = decoder->scopes.values[CTF_STREAM_CONTEXT];
	if (form->has_only_ids) {
		int32_t ids[2];
		memcpy(ids, fields - sizeof(ids), sizeof(ids));
		contexts[0].number = event->pid = ids[0];
		contexts[1].number = event->tid = ids[1];
	} else if (form->bits != form->header_bits) {
		decoder_read_contexts(decoder, data + form->header_bits / 8);
	}
	decoder->cursor.at = at;
	event->type = &class->type;
	event->type_index = class->index;
	event->wall_time += (int64_t)(clock - decoder->clock);
	event->time = decoder->clock = clock;
	event->gap = GAP_NONE;
	return true;
}

/*
 * Passes over the packets that end before a time since 1970, reading only their heads. False if the
 * current one does not. Otherwise there is no event until decoder_next(), but event.wall_time is
 * one that it will not precede.
 */
bool decoder_skip(struct decoder *decoder, int64_t wall_time);

/*
 * Lowers *begin and raises *end, which are times since 1970, to cover the times that the packets of
 * a stream file state. It reads only the packets' heads, and reports no damage.
 */
void stream_find_extent(const struct schema *schema, const char *path, int64_t *begin,
			int64_t *end);
