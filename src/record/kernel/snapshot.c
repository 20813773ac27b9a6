/* Snapshots of the kernel's rings. */
#include <stdlib.h>
#include <sys/param.h>

#include "bpf/stacks.h"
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
	kernel_reader_write_state(reader, &reader->statedump_stream,
				  &reader->recording->state.dump.records,
				  reader->recording->state.dump.time);
}

void kernel_reader_forget(struct kernel_reader *reader)
{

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

/* A record with a stack says in its last word where that is. */
static uint32_t find_machine_pid(const char *record, uint64_t size)
{
	uint64_t offset = *(const volatile uint64_t *)(record + size - sizeof(offset));
	uint32_t pid = 0;
	if (offset && offset < size && size - offset >= offsetof(struct kernel_stacks, registers))
		memcpy(&pid, record + offset + offsetof(struct kernel_stacks, pid), sizeof(pid));
	return pid;
}

static uint64_t scan_writers(struct ring_writers *writers, const struct kernel_memory *memory,
			     const struct kernel_ring *ring, const struct hooks *hooks)
{
	const char *data = (const char *)(ring->area + 1);
	uint64_t head = load_acquire(&ring->area->head), packet = memory->packet_size;
	uint64_t seen_until = UINT64_MAX, time = 0;
	for (uint64_t at = MAX(ring->tail, ring_oldest_packet(head, memory->ring_size, packet));
	     at < head; at = align_up(at + 1, packet)) {
		uint64_t start = at & -packet,
			 end = kernel_ring_find_end(memory, ring->area, start);
		if (!end && load_relaxed(&ring->area->head) < start + memory->ring_size)
			seen_until = MIN(seen_until, time);
		for (uint64_t next = at; next + sizeof(struct kernel_record) <= end;) {
			struct kernel_record record;
			const char *place = data + next % memory->ring_size;
			memcpy(&record, place, sizeof(record));
			uint64_t size = sizeof(uint64_t) * record.words;
			if (record.type == KERNEL_TYPE_NONE || record.type >= hooks->event_count ||
			    size < sizeof(record) || size > end - next)
				break;
			struct ring_writer *entry =
				ring_writers_add(writers, record.writer, time = record.time);
			if (!entry->machine_pid &&
			    hooks->events[record.type]->stacks.kinds & STACK_USER)
				entry->machine_pid = find_machine_pid(place, size);
			next += size;
		}
	}
	return seen_until;
}

uint64_t kernel_reader_keep_state(struct kernel_reader *reader)
{
	struct state_store *state = &reader->recording->state;
	const struct kernel_memory *memory = &reader->tracer.memory;
	uint64_t seen_until = UINT64_MAX;
	for (uint32_t i = 0;
	     reader->rings && state->symbolizer.spaces.by_pid.count && i < memory->ring_count;
	     i++) {
		scoped(ring_writers_destroy) struct ring_writers writers = { 0 };
		uint64_t until =
			scan_writers(&writers, memory, &reader->rings[i], &reader->tracer.hooks);
		seen_until = MIN(seen_until, until);
		state_store_keep(state, NULL, &writers);
	}
	return seen_until;
}
