/*
 * The memory that a session's programs share with its recorder.
 *
 * Each CPU has a ring, cut into packets. head and tail count bytes and only grow.
 *
 *  - Programs nest and may be preempted. One reserves room by a compare-and-swap of head, which it
 *    loaded before it read the clock. So times never fall from one record to the next.
 *  - It then writes its record, and adds the size to its packet's count. A packet may be read once
 *    that count has caught up with head.
 *  - No record crosses into the next packet. Whoever skips a packet's end counts those bytes too.
 *  - The recorder alone stores tail, and programs look at it only to begin a packet. In a ring that
 *    overwrites, they look instead whether that packet's last lap is all committed.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "event/loss.h"
#include "runtime/shm/buffer.h"

enum {
	STRING_MAX = 4096,
	/* One byte more shows that a string was cut. */
	STRING_BUFFER_SIZE = STRING_MAX + 2,
	STRINGS_SIZE_MAX = 16384,
	KERNEL_RECORD_MAX = 40960,
};

/*
 * Then come the recorded contexts and the fields, each in whole words. One of no fixed size has its
 * length there, and its bytes after all of those.
 */
struct kernel_record {
	uint16_t type;
	uint16_t words; /* of the whole record */
	uint32_t marks;
	uint64_t time;
	uint64_t writer; /* as in an application's record */
	char name[NAME_SIZE];
};

enum { KERNEL_TYPE_NONE = 0 }; /* in a ring, the rest of the packet is unused */

/*
 * The low marks are those of the fields that could not be read. With MARK_PENDING an amendment
 * follows, by the side channel: a record that has this one's ticket for its time, and its fields in
 * full or else no type. With MARK_UNDECIDED the event counts only once it is amended.
 */
#define MARK_PENDING (UINT32_C(1) << 30)
#define MARK_UNDECIDED (UINT32_C(1) << 29)
#define MARKS_OF_FIELDS (MARK_UNDECIDED - 1)
enum { TICKET_RING_SHIFT = 52 }; /* above the position */

#define NULL_TEXT "(null)"
#define TRUNCATED_TEXT "...(cut)"
#define LENGTH_IS_TRUNCATED (UINT64_C(1) << 32)

enum { SCRATCH_SLOTS = 8, SCRATCH_SIZE = 48 << 10 };

/* Where a program lays out what does not fit its stack. With stacks it is longer. */
struct scratch {
	uint64_t is_taken;
	uint64_t words[7]; /* for a loop */
	char bytes[SCRATCH_SIZE - 64];
};

struct kernel_packet {
	_Atomic uint64_t committed; /* in all laps */
	uint64_t lost;		    /* to a full ring, before it began */
};

/* The ring follows, and then the scratches, which the verifier thinks a record may overrun. */
struct cpu_area {
	_Alignas(64) _Atomic uint64_t head;
	uint64_t zero; /* of which the verifier knows nothing */
	_Atomic uint64_t lost[LOSS_COUNT];
	_Alignas(64) _Atomic uint64_t tail;
	_Alignas(64) struct kernel_packet packets[1024];
};

enum {
	TASK_ID_LIMIT = 1 << 22,
	CPU_OFF = 0,
	CPU_WITHOUT_RING = 1,
	CPU_FIRST_RING = 2,
	CONSTANTS_SIZE = 192 << 10,
};

struct globals {
	_Atomic uint16_t cpus[CPU_LIMIT];
	_Atomic uint64_t new_processes; /* in scope, where the recorder has asked */
	_Atomic uint64_t wants_wake;	/* at the next event, in a session that notifies */
	_Atomic uint64_t unbinned;
	_Atomic uint64_t command; /* the id of a COMMAND that has yet to enter the scope, or 0 */
	_Atomic uint64_t without_ring;		    /* events lost */
	_Atomic uint64_t scope[TASK_ID_LIMIT / 64]; /* a bit for each thread */
	char constants[CONSTANTS_SIZE];
	char zeros[SCRATCH_SIZE];
};

struct kernel_memory {
	int globals_fd;
	int areas_fd;
	int side_fd; /* a BPF ring buffer, for amendments and to wake the recorder */
	struct globals *globals;
	char *areas;
	size_t area_size;
	size_t scratch_at; /* in an area */
	size_t scratch_size;
	size_t record_max; /* with its stacks */
	size_t constants_used;
	uint64_t ring_size;
	uint32_t packet_size;
	uint32_t ringbuf_size;
	uint32_t ring_count;
	uint32_t *ring_cpus;
};

/* It must be destroyed after a failure too. */
struct error *kernel_memory_init(struct kernel_memory *memory, const struct geometry *geometry,
				 size_t stacks_size);
void kernel_memory_destroy(struct kernel_memory *memory);

/* All programs begin to write, or cease to, at once. */
void kernel_memory_switch(struct kernel_memory *memory, const struct geometry *geometry, bool on);
/* On one CPU, these programs begin to write and those of old cease to, in two adjacent stores. */
void kernel_memory_take_cpu(struct kernel_memory *memory, struct kernel_memory *old, uint32_t cpu);

/* The offset of a copy among the globals, or 0 if there is no room. Equal bytes get one copy. */
uint32_t kernel_memory_add_constant(struct kernel_memory *memory, const void *bytes, size_t size);

static inline struct cpu_area *kernel_memory_area(const struct kernel_memory *memory, uint32_t ring)
{
	return (struct cpu_area *)(memory->areas + ring * memory->area_size);
}
