#include "record/common/ring_cursor.h"

#include <stdlib.h>
#include <sys/param.h>

void ring_list_destroy(struct ring_list *rings)
{
	free(rings->items);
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
	uint64_t used = head - cursor->tail;
	double share =
		used > cursor->size - cursor->packet_size ? 1 : (double)used / (double)cursor->size;
	usage->fullest = MAX(usage->fullest, share);
	usage->used += MIN(used, cursor->size);
	usage->discarded += discarded;
	usage->ring_count++;
	usage->busy_count += used > cursor->packet_size;
	usage->quiet_used += used > cursor->packet_size ? 0 : used;
}
