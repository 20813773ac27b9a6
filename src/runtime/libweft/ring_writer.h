/*
 * Writes records to a recorder's rings, by the protocol of runtime/shm/ring.h. An event that cannot
 * be written is counted as lost, by its cause. Call thread_enter() first.
 */
#pragma once

#include "runtime/libweft/binding.h"
#include "runtime/libweft/rseq.h"

enum { PIECES_MAX = 2 * DECLARED_FIELDS_MAX + 2 };

/* An event's fields, as a ring stores them. */
struct payload {
	const struct piece *pieces; /* the list ends with a piece whose `data` is NULL */
	uint32_t size;		    /* the bytes in all the pieces together */
	bool is_truncated;
};

/*
 * Writes an event of `type`, with the contexts and the stack that the recorder wants. Returns the
 * record's timestamp, or the present time if nothing was written. If the recorder has ended, this
 * expires `binding`, so that the event binds again at its next call.
 */
uint64_t ring_write(struct binding *binding, const struct attachment *attachment, uint32_t type,
		    const struct payload *payload);
/* Does what ring_write() does, with these `stacks` in place of those of the binding's target. */
uint64_t ring_write_with_contexts(struct binding *binding, const struct attachment *attachment,
				  uint32_t type, const struct payload *payload,
				  struct stack_options stacks);
/* Calls ring_write() for an event whose `fields` are already laid out in one block. */
uint64_t ring_write_bytes(struct binding *binding, const struct attachment *attachment,
			  uint32_t type, const void *fields, uint32_t size);

/*
 * Gives a thread's name to a recorder. Call attachment_hold() first. The name goes to the buffer's
 * log or, if it would overwrite an entry there that the recorder has yet to read, to a ring.
 * Returns false if the recorder may never get the name, in which case the thread must try again at
 * its next event.
 */
bool announce_thread_name(const struct attachment *attachment, const struct name_entry *entry);

/* Copies a list of pieces to `into`, one after another. Returns the end of the copy. */
char *pieces_copy(char *into, const struct piece *pieces);

/*
 * To stage an event's fields is to lay them out on the stack. STAGING_SIZE is the most bytes of
 * fields that can be staged. A staging buffer has 16 bytes more, for copies that overrun.
 */
enum { STAGING_SIZE = 384, PREFETCH_DISTANCE = 2048 };

_Static_assert(sizeof(struct record_header) + STAGING_SIZE + PACKET_SLACK < RING_SIZE_MIN / 4,
	       "a staged event must fit any packet");

/*
 * Begins the fast path, by loading the head of this CPU's ring and then reading the clock. Returns
 * false if the CPU has no such ring. Reading the clock waits for all earlier instructions, so this
 * does as little as it can before that.
 */
static always_inline bool ring_begin_commit(const struct attachment *attachment, struct commit *ret)
{
	ret->cpu = rseq_area()->cpu_id;
	if (unlikely(ret->cpu >= attachment->rseq_rings))
		return false;
	ret->ring = &attachment->buffer.header->rings[ret->cpu];
	ret->head = load_relaxed(&ret->ring->head);
	ret->time = thread_now(attachment->clock);
	return true;
}

/*
 * Goes on with the fast path for an event whose fields take `size` bytes, at most STAGING_SIZE. If
 * the current packet has room, it completes `commit` for one of the rseq_commit_*() functions, and
 * returns true. `type` must be an id in the type registry.
 */
static always_inline bool ring_place_commit(const struct attachment *attachment, uint32_t type,
					    uint32_t size, struct commit *commit)
{
	// At offset 0 the subtraction wraps, so one test also finds a packet not yet begun.
	uint32_t whole = (sizeof(struct record_header) + size + 3) & ~3U;
	const struct ring_view *view = &attachment->ring_views[commit->cpu];
	uint32_t offset = commit->head & (view->packet_size - 1);
	if (unlikely(offset - 1 >= view->packet_size - PACKET_SLACK - whole))
		return false;
	commit->area = rseq_area();
	commit->new_head = commit->head + whole;
	commit->into = ring_view_at(view, commit->head);
	commit->tag = record_tag(type, whole);
	commit->writer = this_thread.writer;
	// These cache lines were last read by the recorder, a lap ago, and the processor will not
	// prefetch across a page by itself.
	__builtin_prefetch(commit->into + PREFETCH_DISTANCE, 1);
	return true;
}

/* Takes both of the steps above. */
static always_inline bool ring_prepare_commit(const struct attachment *attachment, uint32_t type,
					      uint32_t size, struct commit *ret)
{
	return ring_begin_commit(attachment, ret) && ring_place_commit(attachment, type, size, ret);
}

/*
 * Writes an event whose fields are staged at `stage`, by the fast path if it can, and otherwise by
 * ring_write(). Returns the record's timestamp. The 16 bytes after the fields may be read.
 */
static always_inline uint64_t ring_write_staged(struct binding *binding,
						const struct attachment *attachment, uint32_t type,
						const void *stage, uint32_t size)
{
	struct commit commit;
	if (likely(type >= RECORD_FIRST_EVENT && !attachment->needs_general_path &&
		   ring_prepare_commit(attachment, type, size, &commit) &&
		   rseq_commit_staged(&commit, stage, size)))
		return commit.time;
	return ring_write_bytes(binding, attachment, type, stage, size);
}
