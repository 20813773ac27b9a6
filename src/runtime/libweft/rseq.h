/*
 * Appends a record to a per-CPU ring in one restartable sequence. The kernel abandons the sequence
 * if the thread is preempted, moved or signalled inside it, so it needs no atomic instruction, and
 * its last store either publishes a whole record or never happens.
 *
 * It uses glibc's registration. rseq_cs is cleared afterwards, so that a plugin that holds a copy
 * of libweft can be unloaded.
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

static inline bool rseq_available(void)
{
	return &__rseq_size && __rseq_size;
}

static inline ptrdiff_t rseq_offset(void)
{
	return rseq_available() ? __rseq_offset : 0;
}

static always_inline struct rseq_area *rseq_area(ptrdiff_t offset)
{
	return (struct rseq_area *)((char *)__builtin_thread_pointer() + offset);
}

struct piece {
	const void *data;
	size_t size;
};

/*
 * Staged numbers on either side of one field that is copied from where it is. Staging that too
 * would stall the copy, which reads it before the processor has finished storing it.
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

/* A sequence fails unless the thread is still on cpu, the ring is open, and its head is head. */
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

#define RSEQ_DESCRIPTOR                    \
	".pushsection __rseq_cs, \"aw\"\n" \
	".balign 32\n"                     \
	"3: .long 0, 0\n"                  \
	".quad 1f, 2f - 1f, 4f\n"          \
	".popsection\n"

/* A slot of runtime/shm/count_table.h, and what its row must begin with. */
struct row_search {
	const _Atomic uint32_t *slot;
	const void *rows;
	uint32_t row_count;
	uint64_t head, key;
	uint64_t *cells; /* the rows', on this CPU */
};

/* A debugger that single-steps aborts every sequence. */
enum { ATTEMPTS_MAX = 2000 };

#define ROW_SEARCH_INPUTS(s)                                                           \
	[slot] "r"((s)->slot), [rows] "r"((s)->rows), [row_count] "r"((s)->row_count), \
		[head] "r"((s)->head), [key] "r"((s)->key), [cells] "r"((s)->cells)

#ifdef __x86_64__
#include "runtime/libweft/rseq_x86_64.h"
#else
#include "runtime/libweft/rseq_arm64.h"
#endif
