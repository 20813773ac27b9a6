/*
 * Merges the events of many streams into one sequence in time order, by a heap of their decoders.
 *
 *  - Ties are broken the same way each time: events go before losses, and otherwise the streams go
 *    in the order in which they were added.
 *  - Snapshots overlap, so an event is dropped if another trace has an identical one with the same
 *    time. Identical events within one trace are all kept.
 *  - A stream takes no memory for its packets until its time comes.
 *  - A growing stream that has no event waiting is not in the heap, and so takes no time.
 */
#pragma once

#include <sys/param.h>

#include "ctf/read/decoder.h"

/* Receives the share of the traces' bytes that has been read, from 0 to 1. */
typedef void progress_handler(void *argument, double share);

struct merged_stream {
	struct decoder decoder;
	bool is_ready; /* whether the decoder is at an event or a loss */
	/* Whether a growing stream is in the heap or in `woken`, and so will be read again. */
	bool is_awake;
	size_t rank; /* how many streams were added before this one */
};

/* To set up a merge, set `shared` and optionally the progress handler, and zero the rest. */
struct merge {
	struct decoder_shared shared;
	progress_handler *on_progress; /* may be NULL */
	void *progress_argument;

	struct merged_stream **streams; /* all the streams, by rank */
	size_t stream_count;
	struct merged_stream **heap; /* the heap, which has room for all the streams */
	/* How many streams are in the heap. A stream leaves it when its source has no more. */
	size_t live_count;
	/*
	 * A stream in memory leaves the heap when it runs out of events. These are the streams that
	 * have been given packets since then, and must go back into the heap.
	 */
	struct merged_stream **woken;
	size_t woken_count;
	bool has_several_traces;
	bool is_started;
	bool has_returned_first; /* whether the event of `heap[0]` has been returned */
	/*
	 * The decoder that merge_next_packed() may advance. It is that of `heap[0]` if an event of
	 * that stream was returned last, and otherwise NULL.
	 */
	struct decoder *running;
	int64_t horizon; /* the earliest `wall_time` among the streams other than `heap[0]` */
	struct map ties; /* the events at `tie_time`, which other traces may repeat */
	int64_t tie_time;
	/* The number of events read, including dropped repeats but not losses. */
	uint64_t events_read;
};

/* Adds a stream of the trace that `schema` describes. The merge takes `source` and destroys it. */
void merge_add(struct merge *merge, const struct schema *schema, struct packet_source *source);
void merge_destroy(struct merge *merge);

/*
 * Returns the next event or loss, or NULL at the end. The result is valid until the next call. All
 * the streams must have been added before the first call.
 */
const struct event *merge_next(struct merge *merge);
/*
 * Passes over most of what precedes `wall_time`, without decoding it. Some earlier events may still
 * come. The event that was returned last becomes invalid.
 */
void merge_skip(struct merge *merge, int64_t wall_time);

/* Adds an empty stream that grows in memory, at any time. The merge owns the result. */
struct merged_stream *merge_add_growing(struct merge *merge, const struct schema *schema,
					const char *name);
/* Copies whole packets to the end of a growing stream. The event returned last stays valid. */
void merge_append(struct merge *merge, struct merged_stream *stream, const char *packets,
		  size_t size);
/*
 * Use this in place of merge_next() if the streams are growing ones, whose traces must share a
 * clock. Returns the earliest event or loss that has arrived, or NULL if none has arrived with a
 * time of `until` or before, by that clock. It keeps events that several traces repeat.
 */
const struct event *merge_next_until(struct merge *merge, uint64_t until);
/*
 * Call this after merge_next_until() has returned NULL. Returns whether later events are waiting.
 */
bool merge_has_pending(const struct merge *merge);

/* The rest is the path that nearly every event takes, inline for speed. */

enum { EVENTS_PER_PROGRESS = 1 << 16 };

void merge_report_progress(const struct merge *merge);

static inline bool merge_is_before(const struct merged_stream *a, const struct merged_stream *b)
{
	int64_t a_time = a->decoder.event.wall_time, b_time = b->decoder.event.wall_time;
	if (__builtin_expect(a_time != b_time, 1))
		return a_time < b_time;
	// A stream with no event yet goes first, so that all the events of one time meet.
	if (a->is_ready != b->is_ready)
		return b->is_ready;
	// A loss begins at the time of the event before it, which may be in another stream.
	if (!a->decoder.event.type != !b->decoder.event.type)
		return a->decoder.event.type;
	// If another trace covers a gap, the copy of the event that follows the gap is the repeat.
	return a->decoder.event.gap != b->decoder.event.gap ?
		       a->decoder.event.gap < b->decoder.event.gap :
		       a->rank < b->rank;
}

/* Restores the heap's order after the time of the stream at index `at` has risen. */
static inline void merge_sift_down(struct merge *merge, size_t at)
{
	struct merged_stream **heap = merge->heap, *stream = heap[at];
	for (size_t child; (child = 2 * at + 1) < merge->live_count; at = child) {
		if (child + 1 < merge->live_count && merge_is_before(heap[child + 1], heap[child]))
			child++;
		if (!merge_is_before(heap[child], stream))
			break;
		heap[at] = heap[child];
	}
	heap[at] = stream;
}

/*
 * Returns the event of `heap[0]`. Sets `horizon`, the time before which that stream stays first
 * without any reordering of the heap.
 */
static inline const struct event *merge_run_first(struct merge *merge)
{
	struct merged_stream **heap = merge->heap;
	int64_t second = merge->live_count > 1 ? heap[1]->decoder.event.wall_time : INT64_MAX;
	int64_t third = merge->live_count > 2 ? heap[2]->decoder.event.wall_time : INT64_MAX;
	merge->horizon = MIN(second, third);
	merge->running = heap[0]->decoder.event.type ? &heap[0]->decoder : NULL;
	return &heap[0]->decoder.event;
}

static inline void merge_count_event(struct merge *merge)
{
	if (!(++merge->events_read % EVENTS_PER_PROGRESS) && merge->on_progress)
		merge_report_progress(merge);
}

/*
 * The fast path of merge_next(). Returns the next event if decoder_next_packed() can read on in the
 * current stream, and the event's time ties with no other's. Otherwise it returns NULL, and the
 * caller must get the next event from merge_next().
 */
static inline const struct event *merge_next_packed(struct merge *merge)
{
	struct decoder *decoder = merge->running;
	if (!decoder || !decoder_next_packed(decoder))
		return NULL;
	const struct event *event = &decoder->event;
	if (event->wall_time >= merge->horizon) {
		merge_sift_down(merge, 0);
		event = merge_run_first(merge);
	}
	if (event->wall_time == merge->horizon || event->wall_time == merge->tie_time ||
	    !merge->heap[0]->is_ready || !event->type) {
		merge->has_returned_first = false;
		return NULL;
	}
	merge_count_event(merge);
	return event;
}
