/* What ring_reader.c and snapshot.c share. */
#pragma once

#include "record/common/ring_copy.h"
#include "record/kernel/ring_reader.h"
#include "record/kernel/transcode.h"

struct kernel_ring {
	struct kernel_stream stream_state;
	struct cpu_area *area;
	uint32_t index;
	uint64_t head; /* when the latest drain began */
	uint64_t tail;
	uint64_t lost[LOSS_COUNT];
	struct ring_copy copy;
	bool is_behind; /* a thorough drain has yet to reach its head */
};

struct kernel_reader {
	struct recording *recording;
	struct tracer tracer;
	struct kernel_transcoder transcoder;

	uint64_t next_sweep;
	bool told_of_following[2]; /* of the gap, and of a failure */
	struct ring_buffer *side;
	struct map late_fields_by_ticket; /* by ticket */
	struct kernel_ring *rings;

	struct kernel_stream statedump_stream;
	struct cpu_tour *cpu_tour; /* the latest that was started to cause switches, or NULL */
	uint64_t without_ring;
	uint64_t unbinned;
	bool is_closed;
	bool is_impatient;
};

/* Where the records of the packet that begins there end, or 0 if some are being written. */
uint64_t kernel_ring_find_end(const struct kernel_memory *memory, const struct cpu_area *area,
			      uint64_t start);

/* Writes a record that is pending, with its amendment or with NULL for none. */
void kernel_ring_write_pending(struct kernel_reader *reader, struct kernel_ring *ring,
			       const struct kernel_record *record,
			       const struct kernel_record *late_fields);

void kernel_reader_write_state(struct kernel_reader *reader, struct kernel_stream *stream_state,
			       struct text *state, uint64_t time);

/* In a ring that overwrites, forgets those of records that are gone. */
void kernel_reader_sweep_late_fields(struct kernel_reader *reader);

static inline uint64_t kernel_ring_ticket(const struct kernel_ring *ring, uint64_t position)
{
	return (uint64_t)ring->index << TICKET_RING_SHIFT | position;
}
