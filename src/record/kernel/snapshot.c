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

void kernel_inlet_copy_rings(struct kernel_inlet *inlet, uint64_t size)
{
	const struct kernel_memory *memory = &inlet->tracer.memory;
	for (struct kernel_ring *ring = inlet->rings;
	     ring && ring < inlet->rings + memory->ring_count; ring++) {
		struct live_kernel_ring live = {
			{ (const char *)(ring->area + 1), memory->ring_size, memory->packet_size,
			  &ring->area->head, find_end,
			  inlet->tracer.options.overwrites ? UINT64_MAX : ring->tail },
			memory,
			ring->area
		};
		ring_copy_take(&ring->copy, &live.base, ring->tail, size);
	}
}

static void write_packet(struct kernel_inlet *inlet, struct kernel_ring *ring, uint64_t at,
			 uint64_t end)
{
	for (const struct kernel_record *record; at < end; at += 8 * record->words) {
		record = (const void *)(ring->copy.bytes + (at - ring->copy.start));
		if (record->type == KERNEL_TYPE_NONE)
			return;
		if (record->marks & MARK_PENDING)
			kernel_ring_write_pending(inlet, ring, record,
						  map_get(&inlet->amendments,
							  kernel_ring_ticket(ring, at)));
		else
			kernel_transcode(&inlet->transcoder, &ring->lane, record, record);
	}
}

void kernel_inlet_write_copies(struct kernel_inlet *inlet)
{
	const struct kernel_memory *memory = &inlet->tracer.memory;
	scoped(drain_destroy) struct drain drain = { .recording = inlet->recording };
	kernel_inlet_list_rings(inlet, &drain);
	if (inlet->rings)
		kernel_inlet_drain(inlet, &drain, &(uint64_t){ 0 });
	for (struct kernel_ring *ring = inlet->rings;
	     ring && ring < inlet->rings + memory->ring_count; ring++) {
		if (ring->copy.start > ring->tail && ring->copy.start < ring->copy.end)
			ctf_stream_begin_late(ring->lane.stream);
		for (uint64_t at = ring->copy.start, end; at < ring->copy.end; at = end) {
			end = ring_copy_packet_end(&ring->copy, at, memory->packet_size);
			output_retry(inlet->recording->output);
			write_packet(inlet, ring, at, end);
		}
		ctf_stream_flush(ring->lane.stream);
		free(take_ptr(&ring->copy.memory));
	}
	kernel_inlet_write_state(inlet, &inlet->state_lane, &inlet->state, inlet->state_time);
}

void kernel_inlet_forget(struct kernel_inlet *inlet)
{
	inlet->state.length = 0;
	for (struct kernel_ring *ring = inlet->rings;
	     inlet->recording->is_kept && ring < inlet->rings + inlet->tracer.memory.ring_count;
	     ring++) {
		ring->tail = load_acquire(&ring->area->head);
		store_release(&ring->area->tail, ring->tail);
	}
}

void kernel_inlet_sweep_amendments(struct kernel_inlet *inlet)
{
	struct map kept = { 0 };
	for (size_t i = 0; i < inlet->amendments.capacity; i++) {
		const struct map_entry *entry = &inlet->amendments.entries[i];
		const struct kernel_ring *ring =
			entry->value ? &inlet->rings[entry->key >> TICKET_RING_SHIFT] : NULL;
		if (ring && kernel_ring_ticket(ring, ring->area->head) - entry->key <=
				    inlet->tracer.memory.ring_size)
			map_put(&kept, entry->key, entry->value);
		else
			free(entry->value);
	}
	map_destroy(&inlet->amendments, NULL);
	inlet->amendments = kept;
}
