#include "ctf/read/merge.h"

#include <stdlib.h>

void merge_add(struct merge *merge, const struct schema *schema, struct packet_source *source)
{
	struct merged_stream *stream = xcalloc(1, sizeof(*stream));
	stream->rank = merge->stream_count;
	decoder_init(&stream->decoder, schema, source, &merge->shared);
	size_t heap_room = merge->stream_count;
	*array_push(merge->heap, heap_room) = stream;
	*array_push(merge->streams, merge->stream_count) = stream;
	merge->has_several_traces |= merge->streams[0]->decoder.schema != schema;
}

void merge_destroy(struct merge *merge)
{
	for (size_t i = 0; i < merge->stream_count; i++) {
		decoder_destroy(&merge->streams[i]->decoder);
		free(merge->streams[i]);
	}
	free(merge->streams);
	free(merge->heap);
	free(merge->woken);
	string_map_destroy(&merge->shared.streams, free);
	map_destroy(&merge->ties, free);
}

/* Moves the first stream to its next event, or behind the live streams if it has ended. */
static inline void advance_first(struct merge *merge)
{
	struct merged_stream *stream = merge->heap[0];
	stream->is_ready = decoder_next(&stream->decoder);
	if (!stream->is_ready) {
		stream->is_awake = false;
		merge->heap[0] = merge->heap[--merge->live_count];
		merge->heap[merge->live_count] = stream;
	}
	merge_sift_down(merge, 0);
}

void merge_skip(struct merge *merge, int64_t wall_time)
{
	merge->running = NULL;
	merge->live_count = merge->is_started ? merge->live_count : merge->stream_count;
	merge->is_started = true;
	if (merge->has_returned_first)
		advance_first(merge);
	merge->has_returned_first = false;
	for (size_t i = merge->live_count; i-- > 0;) {
		struct merged_stream *stream = merge->heap[i];
		if (stream->decoder.event.wall_time < wall_time || !stream->decoder.stream)
			stream->is_ready &= !decoder_skip(&stream->decoder, wall_time);
	}
	for (size_t i = merge->live_count; i-- > 0;)
		merge_sift_down(merge, i);
}

/*
 * Where snapshots overlap, every event is looked up among the ties. So the hash stands for the
 * event, which saves a copy of its fields.
 */
static uint64_t event_hash(const struct event *event)
{
	uint64_t hash = text_hash(event->type ? event->type->name : "");
	hash = bytes_hash(hash, &event->cpu, sizeof(event->cpu));
	hash = bytes_hash(hash, &event->tid, sizeof(event->tid));
	hash = bytes_hash(hash, &event->lost, sizeof(event->lost));
	for (size_t i = 0; event->type && i < event->type->field_count; i++) {
		const struct field_value *value = &event->values[i];
		struct field_type type = event->type->fields[i].type;
		hash = bytes_hash(hash, &value->number, sizeof(value->number));
		if (type.shape != SHAPE_NUMBER)
			hash = bytes_hash(hash, value->data, value->count * type.size);
	}
	return hash;
}

/* Identical events of one time. One trace may have several, and the traces take turns. */
struct tie {
	const struct schema *trace; /* the trace that had the latest of them */
	uint64_t seen;		    /* how many that trace has had */
	uint64_t returned;	    /* how many the merge has returned */
};

static bool is_repeat(struct merge *merge, const struct decoder *decoder)
{
	if (merge->tie_time != decoder->event.wall_time)
		map_destroy(&merge->ties, free);
	merge->tie_time = decoder->event.wall_time;
	uint64_t hash = event_hash(&decoder->event) + decoder->schema->identity;
	struct tie *tie = map_get(&merge->ties, hash);
	if (!tie)
		map_put(&merge->ties, hash, tie = xcalloc(1, sizeof(*tie)));
	tie->seen = tie->trace == decoder->schema ? tie->seen + 1 : 1;
	tie->trace = decoder->schema;
	bool repeats = tie->seen <= tie->returned;
	tie->returned += !repeats;
	return repeats;
}

static inline bool is_tied(const struct merge *merge, int64_t time)
{
	return time == merge->tie_time ||
	       (merge->live_count > 1 && merge->heap[1]->decoder.event.wall_time == time) ||
	       (merge->live_count > 2 && merge->heap[2]->decoder.event.wall_time == time);
}

void merge_report_progress(const struct merge *merge)
{
	double done = 0, all = 1;
	for (size_t i = 0; i < merge->stream_count; i++) {
		const struct merged_stream *stream = merge->heap[i];
		done += (double)(i < merge->live_count ? stream->decoder.window_offset :
							 stream->decoder.source->size);
		all += (double)stream->decoder.source->size;
	}
	merge->on_progress(merge->progress_argument, done < all ? done / all : 1);
}

const struct event *merge_next(struct merge *merge)
{
	merge->running = NULL;
	if (!merge->is_started)
		merge_skip(merge, INT64_MIN);
	for (; merge->live_count; merge->has_returned_first = true) {
		if (merge->has_returned_first)
			advance_first(merge);
		const struct merged_stream *first = merge->heap[0];
		const struct event *event = &first->decoder.event;
		if (!first->is_ready)
			continue;
		merge->has_returned_first = true;
		if (event->type)
			merge_count_event(merge);
		if (!merge->has_several_traces || !is_tied(merge, event->wall_time) ||
		    !is_repeat(merge, &first->decoder))
			return merge_run_first(merge);
	}
	merge->has_returned_first = false;
	return NULL;
}

struct merged_stream *merge_add_growing(struct merge *merge, const struct schema *schema,
					const char *name)
{
	merge_add(merge, schema, memory_source_create(name));
	return merge->streams[merge->stream_count - 1];
}

void merge_append(struct merge *merge, struct merged_stream *stream, const char *packets,
		  size_t size)
{
	memory_source_append(stream->decoder.source, packets, size);
	if (!stream->is_awake)
		*array_push(merge->woken, merge->woken_count) = stream;
	stream->is_awake = true;
}

static void heap_insert(struct merge *merge, struct merged_stream *stream)
{
	size_t at = merge->live_count++;
	for (; at && merge_is_before(stream, merge->heap[(at - 1) / 2]); at = (at - 1) / 2)
		merge->heap[at] = merge->heap[(at - 1) / 2];
	merge->heap[at] = stream;
}

const struct event *merge_next_until(struct merge *merge, uint64_t until)
{
	if (merge->has_returned_first)
		advance_first(merge);
	while (merge->woken_count) {
		struct merged_stream *stream = merge->woken[--merge->woken_count];
		stream->is_awake = stream->is_ready = decoder_next(&stream->decoder);
		if (stream->is_ready)
			heap_insert(merge, stream);
	}
	merge->has_returned_first = merge->live_count &&
				    merge->heap[0]->decoder.event.time <= until;
	return merge->has_returned_first ? &merge->heap[0]->decoder.event : NULL;
}

bool merge_has_pending(const struct merge *merge)
{
	return merge->live_count || merge->woken_count;
}
