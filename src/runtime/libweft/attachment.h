/*
 * Joins this process to recorders. To join, a process checks that it is in the recorder's scope and
 * maps the recorder's buffer. The result is an attachment, which holds that mapping and copies of
 * the recorder's settings.
 *
 * An attachment never changes once other threads can see it, and neither it nor its mapping is ever
 * freed. So any thread may use an attachment at any time, even after its recorder has ended.
 */
#pragma once

#include "runtime/event/context.h"
#include "runtime/shm/control_page.h"

/* This process's link to one recorder. struct recorder_desc explains the copied settings. */
struct attachment {
	/* All that an event's fast path reads is in the first cache line. */
	/* The number of per-CPU rings. It is 0 if there is no buffer, or its rings are locked. */
	uint32_t rseq_rings;
	uint16_t clock; /* the clock of the timestamps, as an enum record_clock */
	/*
	 * Events cannot take the fast path, because the recorder wants contexts, perf counters, a
	 * stack, or a wake-up at each event.
	 */
	bool needs_general_path;
	struct ring_view *ring_views; /* a view of each ring of the buffer */
	struct buffer buffer; /* `buffer.header` is NULL if the buffer could not be mapped */

	uint64_t recorder_id;
	uint64_t replaces;
	uint64_t lineage;
	uint64_t block_ns;
	uint64_t contexts;  /* the set of contexts that records carry besides their thread's ids */
	bool uses_identity; /* records or filters use a user id, group id or namespace */
	enum delivery_mode delivery;
	unsigned counter_count;
	struct published_counter counters[CONTEXT_COUNTERS_MAX];
	enum control_page_role role;
	const struct control_page *page;
	const struct control_slot *slot;
	struct join_errors *join_errors;
	uint32_t cpu_count;
	uint8_t cpus[]; /* an enum cpu_role for each CPU */
};

/*
 * A recorder's description (its rules, scope and buffer sizes) that is being read in place on a
 * control page. The recorder may rewrite it at any time, so call desc_view_is_current() before
 * trusting what was read.
 */
struct desc_view {
	enum control_page_role role;
	unsigned index; /* the index of the slot in its control page */
	const struct control_page *page;
	const struct control_slot *slot;
	const struct recorder_desc *desc;
	uint32_t sequence;
	uint64_t recorder_id;
};

/* Does the part of joining a recorder that is the same for all. It may be called again. */
void attachments_prepare(void);

/*
 * Begins to read slot `index` of the control page for `role`. Returns false if no living recorder
 * has published there.
 */
bool desc_view_read(struct desc_view *view, enum control_page_role role, unsigned index,
		    uint64_t generation);
/* Returns whether the description is still published, unchanged since desc_view_read(). */
bool desc_view_is_current(const struct desc_view *view);
struct join_errors *desc_view_join_errors(const struct desc_view *view);

/*
 * NOT_JOINED means that the process is not in scope, or that the description is of an unknown
 * version or has changed.
 */
enum join_result { JOINED, NOT_JOINED, NO_MEMORY };

/*
 * Joins the recorder in `view`, and stores its attachment in `ret`. The scope is checked and the
 * buffer mapped at most once in each `generation` of the control page. If the buffer cannot be
 * mapped, the result is still JOINED, with an attachment that counts its events as lost.
 */
enum join_result attachment_join(const struct desc_view *view, uint64_t generation,
				 const struct attachment **ret);

/* Returns whether the attachment's recorder is still alive and published. */
static inline bool attachment_is_live(const struct attachment *attachment)
{
	return control_slot_recorder(attachment->slot) == attachment->recorder_id;
}

static inline enum cpu_role attachment_cpu_role(const struct attachment *attachment, uint32_t cpu)
{
	return cpu < attachment->cpu_count ? attachment->cpus[cpu] : CPU_NO_RING;
}

/*
 * Counts an event that came after the attachment's buffer was closed. It is counted as lost by the
 * recorder that has replaced this attachment's, if there is one.
 */
void attachment_lose_to_successor(const struct attachment *attachment);

/*
 * Keeps the recorder from freeing the buffer's memory, until attachment_release(). Returns false,
 * and holds nothing, if the buffer is closed or was never mapped.
 */
bool attachment_hold(const struct attachment *attachment);
void attachment_release(const struct attachment *attachment);

#ifdef WEFT_AGENT
/*
 * The agent can learn that no thread is using it, and so can free an ended recorder's buffers.
 * First it hides that recorder's attachments from attachments_visit(). Returns whether there were
 * any.
 */
bool attachments_forget(uint64_t recorder_id);
/* Unmaps the buffer of a forgotten attachment that no thread is using any more. */
void attachment_unmap(const struct attachment *attachment);
#endif

typedef void attachment_visitor(const struct attachment *attachment, const void *argument);
/* Calls `visit` for each attachment whose buffer is open, and holds that buffer during the call. */
void attachments_visit(attachment_visitor *visit, const void *argument);
/*
 * Two visitors that append their argument to a buffer's log. The argument is a struct name_entry
 * for the first, and a struct mapping_entry for the second.
 */
attachment_visitor attachment_log_name, attachment_log_mapping;
