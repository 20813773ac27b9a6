#include "record/common/ring_writers.h"

#include <stdlib.h>
#include <sys/param.h>

#include "bpf/stacks.h"
#include "record/kernel/rings.h"

void ring_writers_destroy(struct ring_writers *users)
{
	map_destroy(&users->by_writer, free);
}

static inline struct ring_writer *note_record(struct ring_writers *users, uint64_t writer,
					      uint64_t time)
{
	struct ring_writer *user = users->latest;
	if ((!user || user->writer != writer) && !(user = map_get(&users->by_writer, writer))) {
		map_put(&users->by_writer, writer, user = xcalloc(1, sizeof(*user)));
		*user = (struct ring_writer){ writer, .first = time };
	}
	user->first = MIN(user->first, time);
	user->last = MAX(user->last, time);
	return users->latest = user;
}

/* The start of the oldest packet that writers have not begun to overwrite. */
static uint64_t oldest_packet(uint64_t head, uint64_t ring_size, uint64_t packet_size)
{
	uint64_t top = align_up(head, packet_size);
	return top - MIN(top, ring_size);
}

void ring_writers_scan(struct ring_writers *users, const struct ring *ring,
		       const struct ring_place *place, uint64_t from, struct timebase *timebase)
{
	uint64_t head = load_acquire(&ring->head);
	timebase_advance(timebase);
	uint64_t at = MAX(from, oldest_packet(head, ring_place_size(place), place->packet_size));
	for (uint64_t left = at < head ? MIN(head - at, ring_place_size(place)) : 0; left;) {
		uint64_t rest = MIN(place->packet_size - at % place->packet_size, left);
		struct record_header header;
		uint64_t size = record_read_header(ring_place_at(place, at), rest, &header);
		if (!size)
			size = rest;
		else if (record_type(header.tag) >= RECORD_FIRST_EVENT)
			note_record(users, header.writer, timebase_convert(timebase, header.time));
		at += size;
		left -= size;
	}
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

uint64_t ring_writers_scan_kernel(struct ring_writers *users, const struct kernel_memory *memory,
				  const struct kernel_ring *ring, const struct hooks *hooks)
{
	const char *data = (const char *)(ring->area + 1);
	uint64_t head = load_acquire(&ring->area->head), packet = memory->packet_size;
	uint64_t seen_until = UINT64_MAX, time = 0;
	for (uint64_t at = MAX(ring->tail, oldest_packet(head, memory->ring_size, packet));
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
			struct ring_writer *user =
				note_record(users, record.writer, time = record.time);
			if (!user->machine_pid &&
			    hooks->events[record.type]->stacks.kinds & STACK_USER)
				user->machine_pid = find_machine_pid(place, size);
			next += size;
		}
	}
	return seen_until;
}
