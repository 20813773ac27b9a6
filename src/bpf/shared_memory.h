/*
 * The memory that a recorder shares with its eBPF programs: the rings, the scratch buffers and the
 * global variables.
 *
 * Each CPU has a ring, which is divided into packets. `head` and `tail` count bytes and only grow.
 *
 *  - Programs nest and may be preempted. A program reserves space by a compare-and-swap of `head`,
 *    which it loaded before it read the clock. So times never fall from one record to the next.
 *  - The program then writes its record, and adds the size to its packet's `committed`. A packet
 *    may be read once that count has caught up with `head`.
 *  - No record crosses into the next packet. A program that skips the end of a packet commits those
 *    bytes too.
 *  - The recorder alone stores `tail`, and programs look at it only to begin a packet. In a ring
 *    that overwrites, they check instead that everything that was written to the packet on the
 *    previous lap of the ring is committed.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "event/loss.h"
#include "runtime/event/field_type.h"
#include "runtime/shm/buffer.h"

enum {
	STRING_MAX = 4096, /* the most bytes of a string or array that are recorded */
	/*
	 * A string's buffer also holds the NUL, and one more character that shows that the string
	 * was truncated.
	 */
	STRING_BUFFER_SIZE = STRING_MAX + 2,
	STRINGS_SIZE_MAX = 16384,  /* a list of strings is truncated once it has this many bytes */
	KERNEL_RECORD_MAX = 40960, /* the most bytes in a record, without its stacks */
};

/*
 * The header of a record. The recorded contexts, perf counters and fields follow, each in a slot of
 * whole words. A field of variable size has its length in its slot, and its bytes after the last
 * slot.
 */
struct kernel_record {
	uint16_t type;	/* the event's type id, which is an index in the `events` of struct hooks */
	uint16_t words; /* the size of the whole record, in words of 8 bytes */
	/* The fields that could not be read, and the RECORD_* flags that are defined below. */
	uint32_t unread_bits;
	uint64_t time;
	uint64_t writer; /* the process, thread and PID namespace, as writer_make() packs them */
	char name[NAME_SIZE]; /* the thread's name */
};

/* In a ring, this type id means that the rest of the packet is unused. */
enum { KERNEL_TYPE_NONE = 0 };

/*
 * A record's `unread_bits` has a low bit for each field that could not be read.
 *
 * A system call's entry may have a string that is not paged in until the kernel reads it. Such a
 * record has RECORD_HAS_LATE_FIELDS, and the call's exit sends a second record through the BPF ring
 * buffer. That record's `time` holds the first one's id. It has all the fields again, or the type
 * KERNEL_TYPE_NONE if the filter has rejected the event after all.
 *
 * RECORD_IS_UNDECIDED means that the filter needed such a field, so the event may be recorded only
 * once its late fields have come.
 */
#define RECORD_HAS_LATE_FIELDS (UINT32_C(1) << 30)
#define RECORD_IS_UNDECIDED (UINT32_C(1) << 29)
#define UNREAD_FIELD_BITS (RECORD_IS_UNDECIDED - 1)
/*
 * A record's id holds the index of its ring in the bits from this one up, and its position in that
 * ring in the lower bits.
 */
enum { RECORD_ID_RING_SHIFT = 52 };

/* Set in the length of a variable-sized field if the data was longer than what is stored. */
#define LENGTH_IS_TRUNCATED (UINT64_C(1) << 32)

enum { SCRATCH_SLOTS = 8, SCRATCH_SIZE = 48 << 10 };

/*
 * A buffer for what does not fit in a program's frame. Each CPU has SCRATCH_SLOTS of them, because
 * programs nest. If stacks are recorded, `bytes` extends beyond this struct to hold them.
 */
struct scratch {
	uint64_t is_taken;
	uint64_t words[7]; /* the state of a loop */
	char bytes[SCRATCH_SIZE - 64];
};

/* The counters of one packet of a ring. */
struct kernel_packet {
	_Atomic uint64_t committed; /* the bytes committed in this packet, summed over all laps */
	/* The CPU's total of events lost to a full ring, at the time when the packet began. */
	uint64_t lost;
};

/*
 * The header of one CPU's memory. The ring follows, and then the scratch buffers. The buffers come
 * last because the verifier thinks that a record may overrun the ring, and so requires room after
 * it.
 */
struct cpu_area {
	_Alignas(64) _Atomic uint64_t head;
	/* Always 0. A program adds it to a number to hide that number's value from the verifier. */
	uint64_t zero;
	_Atomic uint64_t lost[LOSS_COUNT]; /* the events lost, by cause */
	_Atomic uint64_t probe_traps;	   /* how often tasks in scope have hit a probe in a file */
	_Alignas(64) _Atomic uint64_t tail;
	_Alignas(64) struct kernel_packet packets[1024];
};

enum {
	TASK_ID_LIMIT = 1 << 22, /* every thread id is below this */
	/* The next three constants are the values in `cpus` of struct globals. */
	CPU_OFF = 0,
	CPU_WITHOUT_RING = 1,
	CPU_FIRST_RING = 2,
	CONSTANTS_SIZE = 192 << 10,
};

/* The variables that all of a recorder's programs share. */
struct globals {
	/*
	 * For each CPU: CPU_OFF if it is not being traced, CPU_WITHOUT_RING, or its ring's number
	 * plus CPU_FIRST_RING.
	 */
	_Atomic uint16_t cpus[CPU_LIMIT];
	/* How often a task in scope has needed the recorder to place the uprobes in it. */
	_Atomic uint64_t probe_requests;
	/* A bit for each way in which a task in scope may have run without the uprobes. */
	_Atomic uint64_t probe_gaps;
	/* A notifying recorder sets this to be woken by the next event. */
	_Atomic uint64_t wants_wake;
	/* The number of values that histograms lack because the map of bins was full. */
	_Atomic uint64_t unbinned;
	/* The thread id of a traced command that has yet to enter the scope, or 0. */
	_Atomic uint64_t command;
	_Atomic uint64_t without_ring; /* the events lost on traced CPUs that have no ring */
	_Atomic uint64_t scope[TASK_ID_LIMIT / 64]; /* a bit for each thread id that is in scope */
	char constants[CONSTANTS_SIZE]; /* filters' strings, and tables that programs look up */
	/*
	 * Zeros, which are the initial value of new rows in maps. They also pad `constants`, since
	 * the verifier thinks that a read of a constant may overrun.
	 */
	char zeros[SCRATCH_SIZE];
};

/* The recorder's side of the shared memory: the maps, their mappings, and their sizes in bytes. */
struct kernel_memory {
	int globals_fd;
	int areas_fd;	/* an array with a struct cpu_area for each ring */
	int ringbuf_fd; /* a BPF ring buffer, which carries late fields and wakes the recorder */
	struct globals *globals;
	char *areas;
	size_t area_size;    /* the size of one struct cpu_area with its ring and scratch buffers */
	size_t scratch_at;   /* the offset of the first scratch buffer in an area */
	size_t scratch_size; /* the size of one scratch buffer */
	size_t record_max;   /* the size of the largest record, with its stacks */
	size_t constants_used;
	uint64_t ring_size;
	uint32_t packet_size;
	uint32_t ringbuf_size;
	uint32_t ring_count;
	uint32_t *ring_cpus; /* the CPU of each ring */
};

/*
 * Creates a ring for each traced CPU. `stacks_size` is the most bytes that stacks add to a record.
 * The caller destroys `memory` after a failure too.
 */
struct error *kernel_memory_init(struct kernel_memory *memory,
				 const struct buffer_geometry *geometry, size_t stacks_size);
void kernel_memory_destroy(struct kernel_memory *memory);

/* Makes all the programs start or stop writing events, without attaching or detaching them. */
void kernel_memory_set_enabled(struct kernel_memory *memory, const struct buffer_geometry *geometry,
			       bool on);
/*
 * Hands one CPU over from the programs that use `old` to those that use `memory`, by switching the
 * old ones off and the new ones on in two consecutive stores. It does nothing if `memory` has no
 * ring for that CPU.
 */
void kernel_memory_take_cpu(struct kernel_memory *memory, struct kernel_memory *old, uint32_t cpu);

/*
 * Copies `bytes` to the constants, unless an equal copy is already there. Returns the copy's offset
 * in struct globals, or 0 if there is no space left.
 */
uint32_t kernel_memory_add_constant(struct kernel_memory *memory, const void *bytes, size_t size);

static inline struct cpu_area *kernel_memory_area(const struct kernel_memory *memory, uint32_t ring)
{
	return (struct cpu_area *)(memory->areas + ring * memory->area_size);
}
