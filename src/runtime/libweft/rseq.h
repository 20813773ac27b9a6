/*
 * Restartable sequences that append a record to a per-CPU ring, or add to a per-CPU count. The
 * kernel aborts a sequence if the thread is preempted, migrated or signalled inside it. So a
 * sequence needs no atomic instruction, and its last store either publishes a whole record or never
 * happens. Each sequence returns false if it was aborted, or if one of its checks failed.
 *
 * The sequences use the rseq area that glibc registers. They clear `rseq_cs` afterwards, so that a
 * plugin that holds a copy of libweft can be unloaded.
 */
#pragma once

#include "runtime/libweft/thread.h"
#include "runtime/shm/count_table.h"

extern const ptrdiff_t __rseq_offset __attribute__((weak));
extern const unsigned int __rseq_size __attribute__((weak));

/* The part of the kernel's struct rseq that is used here. */
struct rseq_area {
	uint32_t cpu_id_start;
	volatile uint32_t cpu_id;
	uint64_t rseq_cs;
};

/*
 * Returns whether libc has registered an rseq area for the calling thread. For libweft that is the
 * same in all threads. The agent also runs in a thread that has only just begun, and after vfork.
 */
static inline bool rseq_available(void)
{
#ifdef WEFT_AGENT
	return this_thread_row()->has_rseq;
#else
	return &__rseq_size && __rseq_size;
#endif
}

/* Returns the kind of buffer that the calling thread can write to. */
static inline enum buffer_mode thread_buffer_mode(void)
{
	return rseq_available() ? BUFFER_RSEQ : BUFFER_LOCKED;
}

/*
 * A copy of `__rseq_offset`, which takes one load less to reach, or 0 without rseq. It is set
 * before any attachment exists.
 */
extern hidden _Atomic ptrdiff_t rseq_offset;

/* Returns the calling thread's rseq area. */
static always_inline struct rseq_area *rseq_area(void)
{
	return (struct rseq_area *)(thread_pointer() + load_relaxed(&rseq_offset));
}

/* Bytes to copy into a record from where they are, like a struct iovec. */
struct piece {
	const void *data;
	size_t size;
};

/*
 * The fields of an event that has one variable-length field. The numbers `before` and `after` that
 * field are laid out here, and the field itself is copied from where it is. Copying it here first
 * would stall the copy to the ring, which would read it before the processor had finished storing
 * it.
 */
struct split_payload {
	struct piece varlen;
	size_t before_size;
	size_t after_size;
	char before[128];
	char after[128];
};

_Static_assert(offsetof(struct split_payload, before) == 32 &&
		       offsetof(struct split_payload, after) == 160,
	       "the sequences know these offsets");

/*
 * A record that a sequence is to append: its header's fields, its address `into`, and the ring's
 * head afterwards. The sequence fails unless the thread is still on `cpu`, the ring is open, and
 * the ring's head still equals `head`.
 */
struct commit {
	struct rseq_area *area;
	uint32_t cpu;
	struct ring *ring;
	uint64_t head;
	uint64_t new_head;
	char *into;
	uint32_t tag;
	uint64_t time;
	uint64_t writer;
};

/*
 * Emits the kernel's struct rseq_cs, at label 3. The sequence runs from label 1 to label 2, and the
 * kernel aborts it to label 4.
 */
#define RSEQ_DESCRIPTOR                    \
	".pushsection __rseq_cs, \"aw\"\n" \
	".balign 32\n"                     \
	"3: .long 0, 0\n"                  \
	".quad 1f, 2f - 1f, 4f\n"          \
	".popsection\n"

/*
 * One look-up in the hash table of a count table (runtime/shm/count_table.h). The row to which
 * `slot` points matches if its first word, the head of its struct table_row, equals `head`, and its
 * one value equals `key`.
 */
struct row_search {
	const _Atomic uint32_t *slot;
	const void *rows;
	uint32_t row_count;
	uint64_t head, key;
	uint64_t *cells; /* this CPU's cells for the rows */
};

/* How many times to try a sequence. There is a limit since single-stepping aborts every attempt. */
enum { ATTEMPTS_MAX = 2000 };

#define ROW_SEARCH_INPUTS(s)                                                           \
	[slot] "r"((s)->slot), [rows] "r"((s)->rows), [row_count] "r"((s)->row_count), \
		[head] "r"((s)->head), [key] "r"((s)->key), [cells] "r"((s)->cells)

#ifdef __x86_64__
#include "runtime/libweft/rseq_x86_64.h"
#else
#include "runtime/libweft/rseq_arm64.h"
#endif
