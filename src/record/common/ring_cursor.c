#include "record/common/ring_cursor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/priority.h"

/*
 * Writers are busy if they could fill their ring within this time, since a thread of ordinary
 * priority can wait that long for a CPU that others compete for.
 */
#define BUSY_LAP_TIME (50 * NS_PER_MS)

void ring_list_destroy(struct ring_list *rings)
{
	free(rings->items);
}

bool ring_cursor_check_load(struct ring_cursor *cursor)
{
	uint64_t stride = ring_wake_stride(cursor->size, cursor->packet_size);
	uint64_t written = cursor->head - cursor->measured_head;
	// An impossible head is damage, and no load.
	if (written < stride / 2 || cursor->head - cursor->tail > cursor->size)
		return false;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	bool is_busy = (double)written * BUSY_LAP_TIME >=
		       (double)cursor->size * (double)(now - cursor->measured_at);
	bool is_filling = cursor->head - cursor->tail >= stride + cursor->size / 8;
	cursor->measured_head = cursor->head;
	cursor->measured_at = now;
	if (is_busy || is_filling)
		priority_raise(now);
	return is_filling;
}

void ring_cursor_write_copy(struct ring_cursor *cursor, struct recording *recording)
{
	struct ring_copy *copy = &cursor->copy;
	// The stream shows that the records before the copy were overwritten or left out.
	if (copy->start > cursor->tail && copy->start < copy->end)
		ctf_stream_mark_overwritten(cursor->stream);
	for (uint64_t at = copy->start, end; at < copy->end; at = end) {
		end = ring_copy_packet_end(copy, at, cursor->packet_size);
		output_retry(recording->output);
		cursor->ops->write_copied(cursor, at, copy->bytes + (at - copy->start), end - at);
	}
	ctf_stream_flush(cursor->stream);
	free(copy->memory);
	*copy = (struct ring_copy){ 0 };
}

void ring_usage_add(struct ring_usage *usage, const struct ring_cursor *cursor, uint64_t head,
		    uint64_t discarded)
{
	// A worker may have moved the tail since `head` was loaded.
	uint64_t tail = cursor->tail, used = head - MIN(head, tail);
	// A monitor must see a ring that has filled up, even if a worker has got to it first.
	uint64_t peak = cursor->drained_backlog;
	peak = MAX(peak, used);
	double share =
		peak > cursor->size - cursor->packet_size ? 1 : (double)peak / (double)cursor->size;
	usage->fullest = MAX(usage->fullest, share);
	usage->used += MIN(used, cursor->size);
	usage->discarded += discarded;
	usage->ring_count++;
	usage->busy_count += used > cursor->packet_size;
	usage->quiet_used += used > cursor->packet_size ? 0 : used;
}
