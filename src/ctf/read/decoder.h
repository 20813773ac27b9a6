/*
 * Decodes the events and losses of one CTF stream, through a window, which is a buffer that holds
 * some of the current packet. Damage is reported and passed over: the decoder goes on with the next
 * packet that it can find.
 */
#pragma once

#include <sys/types.h>

#include "base/string_map.h"
#include "ctf/read/layout_read.h"
#include "ctf/read/packet_source.h"
#include "ctf/read/schema.h"

/* Whether a stream lacks events at some point without reporting them as lost, and why. */
enum gap {
	GAP_NONE,
	GAP_EDGE,   /* the stream lacks its beginning, as in a snapshot */
	GAP_DAMAGE, /* some of the stream could not be read */
};

/*
 * An event, or a loss of events. The structure and its values are valid until the decoder moves on.
 */
struct event {
	const struct event_type *type; /* NULL for a loss */
	size_t type_index;	       /* the index of `type` in reader_types() */
	uint64_t time;		       /* nanoseconds by the trace's clock */
	int64_t wall_time;	       /* nanoseconds since 1970 */
	int64_t cpu;		       /* `cpu`, `pid` and `tid` are -1 if the trace lacks them */
	int64_t pid;
	int64_t tid;
	uint32_t pid_ns;
	bool is_kernel;
	uint8_t gap;			  /* the `enum gap` just before the event in its stream */
	const struct field_value *values; /* one for each field of `type` */
	const struct layout *context;
	const struct field_value *context_values; /* one for each field of `context` */
	const struct pauses *pauses; /* the recording's pauses, or NULL if it has none */
	const struct schema *schema; /* the schema of the event's trace */

	/* For a loss. */
	/*
	 * How many events were lost. If the cause is LOSS_OVERWRITTEN, which only LTTng's traces
	 * have, this counts packets instead.
	 */
	uint64_t lost;
	uint64_t loss_cause;	/* an `enum loss`, or a number that only a later Weft knows */
	uint64_t loss_duration; /* the loss lies within this many nanoseconds after `time` */
};

/* Receives a description of damage in a trace, and must destroy that error. */
typedef void damage_handler(void *argument, struct error *damage);

/* What the decoders of one reader share. */
struct decoder_shared {
	damage_handler *on_damage;
	void *argument;
	/*
	 * A `struct stream_counts` for each of LTTng's streams. Such a stream may span several
	 * files, each with its own decoder, and its counts run on from file to file.
	 */
	struct string_map streams;
};

/* How many lost events a stream has reported so far, and how many packets it has had. */
struct stream_counts {
	uint64_t discarded;
	uint64_t packets;
};

struct decoder {
	struct event event;
	struct bit_cursor cursor; /* the position of the next event in `window` */
	/* The current packet's stream class, or NULL before the first packet. */
	const struct stream_schema *stream;
	uint64_t clock;		    /* the current time, in the clock's cycles */
	uint64_t packet_end;	    /* when the packet ends, in cycles, or UINT64_MAX if unknown */
	struct nested_state scopes; /* the values last read in each `enum ctf_scope` */
	/*
	 * Room for values that `scopes` has no place for: first those of the variant in an event's
	 * header, and then the event's joined contexts (see `struct event_schema`).
	 */
	struct field_value *spare_values;
	/*
	 * Copies of the strings and arrays in the packet's context, which must stay valid when the
	 * window moves on.
	 */
	struct strings packet_texts;
	uint64_t frequency; /* `frequency` and `epoch_offset` describe the stream's clock */
	uint64_t epoch_offset;
	const struct schema *schema;

	struct packet_source *source;
	struct decoder_shared *shared;
	struct text window;
	off_t window_offset; /* the byte offset of `window` in the stream */
	/* The number of bits from the start of `window` to the end of the packet's content. */
	uint64_t content_left;
	off_t next_offset; /* the byte offset of the next packet in the stream */

	struct stream_counts counts;
	uint64_t pending_loss; /* how many lost events to report after the packet's events */
	uint64_t loss_cause;
	uint64_t sequence; /* the latest packet's sequence number, if `has_sequence` */
	bool has_sequence;
	enum gap gap; /* the gap to report with the next event */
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
 * that event has the usual simple form (`struct packed_form`), lies wholly in the window, and is
 * undamaged. Otherwise it returns false, and the caller must call decoder_next().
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
 * Skips the packets that end before `wall_time`, in nanoseconds since 1970, by reading only their
 * headers and contexts. Returns false, and skips nothing, if the current packet reaches that time
 * or the packets' times cannot be trusted. If it returns true, the decoder has no event until
 * decoder_next(), and `event.wall_time` is a time that the next event will not precede.
 */
bool decoder_skip(struct decoder *decoder, int64_t wall_time);

/*
 * Lowers `*begin` and raises `*end`, which are nanoseconds since 1970, to cover the times of all
 * the packets in a stream's file. It reads only the packets' headers and contexts, and reports no
 * damage.
 */
void stream_find_extent(const struct schema *schema, const char *path, int64_t *begin,
			int64_t *end);
