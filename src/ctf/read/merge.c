/* Puts the events of a reader's streams in order. A stream takes no memory until its time comes. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "ctf/read/reader_state.h"

enum { EVENTS_PER_PROGRESS = 1 << 16 };

/* One that has yet to read goes first, so that all events of one time meet. */
static inline bool is_before(const struct stream_reader *a, const struct stream_reader *b)
{
	int64_t a_time = a->decoder.event.wall_time, b_time = b->decoder.event.wall_time;
	if (__builtin_expect(a_time != b_time, 1))
		return a_time < b_time;
	if (a->is_ready != b->is_ready)
		return b->is_ready;
	// A loss begins at the time of the event before it, which may be in another stream.
	if (!a->decoder.event.type != !b->decoder.event.type)
		return a->decoder.event.type;
	// An edge that another trace covers is then a repeat.
	return a->decoder.event.gap != b->decoder.event.gap ?
		       a->decoder.event.gap < b->decoder.event.gap :
		       a->rank < b->rank;
}

static inline void heap_sink(struct reader *reader, size_t at)
{
	struct stream_reader **heap = reader->heap, *source = heap[at];
	for (size_t child; (child = 2 * at + 1) < reader->live_count; at = child) {
		if (child + 1 < reader->live_count && is_before(heap[child + 1], heap[child]))
			child++;
		if (!is_before(heap[child], source))
			break;
		heap[at] = heap[child];
	}
	heap[at] = source;
}

/* Moves the first source on, or behind the live ones if it has ended. */
static inline void advance_first(struct reader *reader)
{
	struct stream_reader *source = reader->heap[0];
	source->is_ready = decoder_next(&source->decoder);
	if (!source->is_ready) {
		reader->heap[0] = reader->heap[--reader->live_count];
		reader->heap[reader->live_count] = source;
	}
	heap_sink(reader, 0);
}

static void skip_sources(struct reader *reader, int64_t wall_time)
{
	reader->live_count = reader->started ? reader->live_count : reader->source_count;
	reader->started = true;
	if (reader->holds_first)
		advance_first(reader);
	reader->holds_first = false;
	for (size_t i = reader->live_count; i-- > 0;) {
		struct stream_reader *source = reader->heap[i];
		if (source->decoder.event.wall_time < wall_time || !source->decoder.stream)
			source->is_ready &= !decoder_skip(&source->decoder, wall_time);
	}
	for (size_t i = reader->live_count; i-- > 0;)
		heap_sink(reader, i);
}

void reader_skip(struct reader *reader, int64_t wall_time)
{
	reader->has_skipped = true;
	reader->running = NULL;
	skip_sources(reader, wall_time);
}

static uint64_t event_hash(const struct event *event)
{
	uint64_t hash = text_hash(event->type ? event->type->name : "");
	hash = bytes_hash(hash, &event->cpu, sizeof(event->cpu));
	hash = bytes_hash(hash, &event->tid, sizeof(event->tid));
	hash = bytes_hash(hash, &event->lost, sizeof(event->lost));
	for (size_t i = 0; event->type && i < event->type->field_count; i++) {
		const struct value *value = &event->values[i];
		struct field_type type = event->type->fields[i].type;
		hash = bytes_hash(hash, &value->number, sizeof(value->number));
		if (type.shape != SHAPE_NUMBER)
			hash = bytes_hash(hash, value->data, value->count * type.size);
	}
	return hash;
}

/* Equal events of one time. One trace may have several, and the traces take their turns. */
struct tie {
	const struct schema *trace;
	uint64_t seen; /* in that trace */
	uint64_t given;
};

static bool is_repeat(struct reader *reader, const struct decoder *decoder)
{
	if (reader->tie_time != decoder->event.wall_time)
		map_destroy(&reader->ties, free);
	reader->tie_time = decoder->event.wall_time;
	uint64_t hash = event_hash(&decoder->event) + decoder->schema->identity;
	struct tie *tie = map_get(&reader->ties, hash);
	if (!tie)
		map_put(&reader->ties, hash, tie = xcalloc(1, sizeof(*tie)));
	tie->seen = tie->trace == decoder->schema ? tie->seen + 1 : 1;
	tie->trace = decoder->schema;
	bool repeats = tie->seen <= tie->given;
	tie->given += !repeats;
	return repeats;
}

static inline bool is_tied(const struct reader *reader, int64_t time)
{
	return time == reader->tie_time ||
	       (reader->live_count > 1 && reader->heap[1]->decoder.event.wall_time == time) ||
	       (reader->live_count > 2 && reader->heap[2]->decoder.event.wall_time == time);
}

static void tell_progress(const struct reader *reader)
{
	double done = 0, all = 1;
	for (size_t i = 0; i < reader->source_count; i++) {
		const struct stream_reader *source = reader->heap[i];
		done += (double)(i < reader->live_count ? source->decoder.window_offset :
							  source->decoder.source->size);
		all += (double)source->decoder.source->size;
	}
	reader->on_progress(reader->argument, done < all ? done / all : 1);
}

static void check_count(struct reader *reader)
{
	if (reader->events_read < reader->events_due && !reader->is_damaged && !reader->has_skipped)
		reader_note_damage(reader, error_new("%" PRIu64 " recorded events are missing: a "
						     "file was removed or cut short",
						     reader->events_due - reader->events_read));
}

/* Sets how far the first source can go before anything but its own decoder is needed. */
static inline const struct event *give_first(struct reader *reader)
{
	struct stream_reader **heap = reader->heap;
	int64_t second = reader->live_count > 1 ? heap[1]->decoder.event.wall_time : INT64_MAX;
	int64_t third = reader->live_count > 2 ? heap[2]->decoder.event.wall_time : INT64_MAX;
	reader->horizon = MIN(second, third);
	reader->running = heap[0]->decoder.event.type ? &heap[0]->decoder : NULL;
	return &heap[0]->decoder.event;
}

static inline void count_event(struct reader *reader)
{
	if (!(++reader->events_read % EVENTS_PER_PROGRESS) && reader->on_progress)
		tell_progress(reader);
}

__attribute__((noinline)) static const struct event *next_any(struct reader *reader)
{
	reader->running = NULL;
	if (!reader->started)
		skip_sources(reader, INT64_MIN);
	for (; reader->live_count; reader->holds_first = true) {
		if (reader->holds_first)
			advance_first(reader);
		const struct stream_reader *first = reader->heap[0];
		const struct event *event = &first->decoder.event;
		if (!first->is_ready)
			continue;
		reader->holds_first = true;
		if (event->type)
			count_event(reader);
		if (reader->trace_count == 1 || !is_tied(reader, event->wall_time) ||
		    !is_repeat(reader, &first->decoder))
			return give_first(reader);
	}
	reader->holds_first = false;
	check_count(reader);
	return NULL;
}

const struct event *reader_next(struct reader *reader)
{
	struct decoder *decoder = reader->running;
	if (!decoder || !decoder_next_packed(decoder))
		return next_any(reader);
	const struct event *event = &decoder->event;
	if (event->wall_time >= reader->horizon) {
		heap_sink(reader, 0);
		event = give_first(reader);
	}
	if (event->wall_time == reader->horizon || event->wall_time == reader->tie_time ||
	    !reader->heap[0]->is_ready || !event->type) {
		reader->holds_first = false;
		return next_any(reader);
	}
	count_event(reader);
	return event;
}
