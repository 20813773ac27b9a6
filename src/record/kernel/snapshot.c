/* Snapshots of the kernel's rings. */
#include <stdlib.h>
#include <sys/param.h>

#include "record/kernel/rings.h"

struct live_kernel_ring {
	struct live_ring base;
	const struct kernel_memory *memory;
	const struct cpu_area *area;
};

static uint64_t find_end(const struct live_ring *base, uint64_t start)
{
	const struct live_kernel_ring *ring = (const struct live_kernel_ring *)base;
	return kernel_ring_find_end(ring->memory, ring->area, start);
}

void kernel_reader_copy_rings(struct kernel_reader *reader, uint64_t size)
{
	const struct kernel_memory *memory = &reader->tracer.memory;
	for (struct kernel_ring *ring = reader->rings;
	     ring && ring < reader->rings + memory->ring_count; ring++) {
		struct live_kernel_ring live = {
			{ (const char *)(ring->area + 1), memory->ring_size, memory->packet_size,
			  &ring->area->head, find_end,
			  reader->tracer.options.overwrites ? UINT64_MAX : ring->tail },
			memory,
			ring->area
		};
		ring_copy_take(&ring->copy, &live.base, ring->tail, size);
	}
}

static void write_packet(struct kernel_reader *reader, struct kernel_ring *ring, uint64_t at,
			 uint64_t end)
{
	for (const struct kernel_record *record; at < end; at += 8 * record->words) {
		record = (const void *)(ring->copy.bytes + (at - ring->copy.start));
		if (record->type == KERNEL_TYPE_NONE)
			return;
		if (record->marks & MARK_PENDING)
			kernel_ring_write_pending(reader, ring, record,
						  map_get(&reader->late_fields_by_ticket,
							  kernel_ring_ticket(ring, at)));
		else
			kernel_transcode(&reader->transcoder, &ring->stream_state, record, record);
	}
}

void kernel_reader_write_copies(struct kernel_reader *reader)
{
	const struct kernel_memory *memory = &reader->tracer.memory;
	scoped(drain_destroy) struct drain drain = { .recording = reader->recording };
	kernel_reader_list_rings(reader, &drain);
	if (reader->rings)
		kernel_reader_drain(reader, &drain, &(uint64_t){ 0 });
	for (struct kernel_ring *ring = reader->rings;
	     ring && ring < reader->rings + memory->ring_count; ring++) {
		if (ring->copy.start > ring->tail && ring->copy.start < ring->copy.end)
			ctf_stream_begin_late(ring->stream_state.stream);
		for (uint64_t at = ring->copy.start, end; at < ring->copy.end; at = end) {
			end = ring_copy_packet_end(&ring->copy, at, memory->packet_size);
			output_retry(reader->recording->output);
			write_packet(reader, ring, at, end);
		}
		ctf_stream_flush(ring->stream_state.stream);
		free(take_ptr(&ring->copy.memory));
	}
	kernel_reader_write_state(reader, &reader->statedump_stream, &reader->state,
				  reader->state_time);
}

void kernel_reader_forget(struct kernel_reader *reader)
{
	reader->state.length = 0;
	for (struct kernel_ring *ring = reader->rings;
	     reader->recording->is_snapshot &&
	     ring < reader->rings + reader->tracer.memory.ring_count;
	     ring++) {
		ring->tail = load_acquire(&ring->area->head);
		store_release(&ring->area->tail, ring->tail);
	}
}

void kernel_reader_sweep_late_fields(struct kernel_reader *reader)
{
	struct map kept = { 0 };
	for (size_t i = 0; i < reader->late_fields_by_ticket.capacity; i++) {
		const struct map_entry *entry = &reader->late_fields_by_ticket.entries[i];
		const struct kernel_ring *ring =
			entry->value ? &reader->rings[entry->key >> TICKET_RING_SHIFT] : NULL;
		if (ring && kernel_ring_ticket(ring, ring->area->head) - entry->key <=
				    reader->tracer.memory.ring_size)
			map_put(&kept, entry->key, entry->value);
		else
			free(entry->value);
	}
	map_destroy(&reader->late_fields_by_ticket, NULL);
	reader->late_fields_by_ticket = kept;
}
