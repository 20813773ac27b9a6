/* Writes a record to a session's buffer, or counts why not. It needs thread_enter() first. */
#pragma once

#include "runtime/libweft/binding.h"
#include "runtime/libweft/rseq.h"

enum { PIECES_MAX = 2 * DECLARED_FIELDS_MAX + 2 };

/* An event's fields, as a ring stores them. */
struct payload {
	const struct piece *pieces; /* ends with one that has no data */
	uint32_t size;
	bool is_truncated;
};

/*
 * Both give the time that the record has, or would have had. They expire the binding once its
 * session is over.
 */
uint64_t ring_write(struct binding *binding, const struct attachment *attachment, uint32_t type,
		    const struct payload *payload);
uint64_t ring_write_bytes(struct binding *binding, const struct attachment *attachment,
			  uint32_t type, const void *fields, uint32_t size);

/*
 * Logs a thread's name in a buffer that is held, unless that would overwrite one that the recorder
 * has yet to read. Then it writes the name to a ring. Returns false if the recorder may never get
 * the name, so that the thread should try again at its next event.
 */
bool announce_thread_name(const struct attachment *attachment, const struct name_entry *entry);

/* Gives the end of the copy. */
char *pieces_copy(char *into, const struct piece *pieces);

/* The most that can be staged. A stage has 16 bytes more, for copies that overrun. */
enum { STAGING_SIZE = 384, PREFETCH_DISTANCE = 2048 };

_Static_assert(sizeof(struct record_header) + STAGING_SIZE + PACKET_SLACK < RING_SIZE_MIN / 4,
	       "a staged event must fit any packet");

/*
 * The common path: there is room in this CPU's packet for fields of size bytes, which is at most
 * STAGING_SIZE. Fills in a commit for them, or gives false. type must be an id in the catalog.
 *
 * It loads no more before the clock than it must, so that little has to be kept across that call.
 */
static always_inline bool ring_prepare_commit(const struct attachment *attachment, uint32_t type,
					      uint32_t size, struct commit *ret)
{
	const struct buffer *buffer = &attachment->buffer;
	struct commit commit;
	commit.cpu = rseq_area(attachment->rseq_offset)->cpu_id;
	if (unlikely(commit.cpu >= attachment->rseq_rings))
		return false;
	commit.head = load_relaxed(&buffer->header->rings[commit.cpu].head);
	commit.time = thread_now(attachment->clock);

	// At offset 0 the subtraction wraps, so one test also finds a packet not yet begun.
	uint32_t whole = (sizeof(struct record_header) + size + 3) & ~3U;
	const struct ring_place *view = &attachment->ring_views[commit.cpu];
	uint32_t offset = commit.head & (view->packet_size - 1);
	if (unlikely(offset - 1 >= view->packet_size - PACKET_SLACK - whole))
		return false;
	commit.area = rseq_area(attachment->rseq_offset);
	commit.ring = &buffer->header->rings[commit.cpu];
	commit.new_head = commit.head + whole;
	commit.into = ring_place_at(view, commit.head);
	commit.tag = record_tag(type, whole);
	commit.writer = this_thread.writer;
	// The recorder read these lines last, a lap ago. The processor will not fetch across a
	// page.
	__builtin_prefetch(commit.into + PREFETCH_DISTANCE, 1);
	*ret = commit;
	return true;
}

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
