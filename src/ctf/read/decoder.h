/*
 * Decodes the events and losses of one CTF stream, through a window on its current packet. Damage
 * is reported and passed over: the decoder goes on with the next packet that it can find.
 */
#pragma once

#include <sys/types.h>

#include "base/string_map.h"
#include "ctf/read/layout_read.h"
#include "ctf/read/packet_source.h"
#include "ctf/read/schema.h"

/* Whether events are missing from a stream that no loss counts. */
enum gap {
	GAP_NONE,
	GAP_EDGE,   /* the stream lacks its beginning, as in a snapshot */
	GAP_DAMAGE, /* some of the stream could not be read */
};

/* An event, or a loss of events. It and its values are valid until its decoder moves on. */
struct event {
	const struct event_type *type; /* NULL for a loss */
	size_t type_index;	       /* its type's place in reader_types() */
	uint64_t time;		       /* in nanoseconds, by the trace's clock */
	int64_t wall_time;	       /* in nanoseconds since 1970 */
	int64_t cpu;		       /* `cpu`, `pid` and `tid` are -1 if the trace lacks them */
	int64_t pid;
	int64_t tid;
	uint32_t pid_ns;
	bool is_kernel;
	uint8_t gap;			  /* the `enum gap` just before the event in its stream */
	const struct field_value *values; /* one for each field of `type` */
	const struct layout *context;
	const struct field_value *context_values; /* one for each field of `context` */
	const struct pauses *pauses;		  /* of its recording, or NULL if there are none */
	const struct schema *schema;		  /* of its trace */

	/* For a loss. */
	uint64_t lost;		/* how many events; for LOSS_OVERWRITTEN, how many packets */
	uint64_t loss_cause;	/* an `enum loss`, or a number that only a later Weft knows */
	uint64_t loss_duration; /* the events are missing within this long after `time` */
};

/* Receives a description of damage in a trace, and must destroy that error. */
typedef void damage_handler(void *argument, struct error *damage);

/* What the decoders of one reader share. */
struct decoder_shared {
	damage_handler *on_damage;
	void *argument;
	/* The `struct stream_counts` of LTTng's streams, each of which may span several files. */
	struct string_map streams;
};

/* How many lost events a stream has reported so far, and how many packets it has had. */
struct stream_counts {
	uint64_t discarded;
	uint64_t packets;
};

struct decoder {
	struct event event;
	struct bit_cursor cursor;	    /* in `window` */
	const struct stream_schema *stream; /* of the current packet, or NULL before the first */
	uint64_t clock;			    /* the current time, in the clock's cycles */
	uint64_t packet_end;	    /* when the packet ends, in cycles, or UINT64_MAX if unknown */
	struct nested_state scopes; /* has the values of each scope */
	struct field_value *spare_values; /* for a header's option, and then for joined contexts */
	struct strings packet_texts; /* owns the packet's contexts, since the window moves on */
	uint64_t frequency; /* `frequency` and `epoch_offset` describe the stream's clock */
	uint64_t epoch_offset;
	const struct schema *schema;

	struct packet_source *source;
	struct decoder_shared *shared;
	struct text window;
	off_t window_offset;   /* where `window` begins in the stream */
	uint64_t content_left; /* the bits from the start of `window` to the end of the content */
	off_t next_offset;     /* where the next packet begins in the stream */

	struct stream_counts counts;
	uint64_t pending_loss; /* how many lost events to report after the packet's events */
	uint64_t loss_cause;
	uint64_t sequence; /* the number of the latest packet, if `has_sequence` */
	bool has_sequence;
	enum gap gap; /* before the next event */
};

/*
 * Sets up a decoder before the first event of a stream. It takes `source`, and borrows `schema` and
 * `shared`. The decoder must stay at its address.
 */
void decoder_init(struct decoder *decoder, const struct schema *schema,
		  struct packet_source *source, struct decoder_shared *shared);
void decoder_destroy(struct decoder *decoder);
/* Moves `decoder->event` to the next event or loss. Returns false if the source has no more. */
bool decoder_next(struct decoder *decoder);

/* Reads the contexts of a packed event from `data`. Only decoder_next_packed() calls this. */
void decoder_read_contexts(struct decoder *decoder, const char *data);

/*
 * The fast path of decoder_next(), for a decoder that is at an event. It moves to the next event if
 * that has the packed form, lies wholly in the window, and is sound. Otherwise it returns false,
 * and the caller must call decoder_next().
 */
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

	// Always reading FIXED_STEPS_MIN values saves a mispredicted branch in a short loop.
	struct field_value *restrict values = decoder->scopes.values[CTF_PAYLOAD];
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
	struct field_value *restrict contexts = decoder->scopes.values[CTF_STREAM_CONTEXT];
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
 * Passes over the packets that end before a time since 1970, and reads only their heads. Returns
 * false, and passes over nothing, if the current packet reaches that time or the packets' times
 * cannot be trusted. After true, the decoder has no event until decoder_next(), and
 * `event.wall_time` is a time that the next event will not precede.
 */
bool decoder_skip(struct decoder *decoder, int64_t wall_time);

/*
 * Lowers `*begin` and raises `*end`, which are times since 1970, to cover the times that the
 * packets of a stream file state. It reads only the packets' heads, and reports no damage.
 */
void stream_find_extent(const struct schema *schema, const char *path, int64_t *begin,
			int64_t *end);
