/*
 * This process's part in one session: its mapping of the buffer, and copies of what was posted.
 * An attachment never changes once it is published, and neither it nor its mapping is ever freed.
 */
#pragma once

#include "runtime/event/context.h"
#include "runtime/shm/control_page.h"

struct attachment {
	/* All that the common path of an event reads is in the first cache line. */
	ptrdiff_t rseq_offset;
	uint32_t rseq_rings; /* 0 if there is no buffer, or only locked rings */
	uint16_t clock;
	bool needs_general_path;       /* for contexts, stacks or prompt delivery */
	struct ring_place *ring_views; /* one for each ring of the buffer */
	struct buffer buffer;	       /* header is NULL if it could not be had */

	uint64_t recorder_id;
	uint64_t replaces;
	uint64_t lineage;
	uint64_t block_ns;
	uint64_t contexts; /* that records carry besides their writer */
	bool uses_identity;
	enum delivery_mode delivery;
	unsigned counter_count;
	struct published_counter counters[CONTEXT_COUNTERS_MAX];
	enum control_page_role role;
	const struct control_page *page;
	const struct control_slot *slot;
	struct join_errors *join_errors;
	uint32_t cpu_count;
	uint8_t cpus[];
};

/* A posting, and how to tell that it still stood after it was read. */
struct desc_view {
	enum control_page_role role;
	unsigned index;
	const struct control_page *page;
	const struct control_slot *slot;
	const struct recorder_desc *desc;
	uint32_t sequence;
	uint64_t recorder_id;
};

/* False if no living session is posted there. */
bool desc_view_read(struct desc_view *view, enum control_page_role role, unsigned index,
		    uint64_t generation);
bool desc_view_is_current(const struct desc_view *view);
struct join_errors *desc_view_join_errors(const struct desc_view *view);

enum join_result { JOINED, NOT_JOINED, NO_MEMORY };

/* Checks the scope and maps the buffer, each at most once in a generation. */
enum join_result attachment_join(const struct desc_view *view, uint64_t generation,
				 const struct attachment **ret);

static inline bool attachment_is_live(const struct attachment *attachment)
{
	return control_slot_recorder(attachment->slot) == attachment->recorder_id;
}

static inline enum cpu_role attachment_cpu_role(const struct attachment *attachment, uint32_t cpu)
{
	return cpu < attachment->cpu_count ? attachment->cpus[cpu] : CPU_NO_RING;
}

/* For what comes after its buffer has closed: a loss of the session that has taken its place. */
void attachment_lose_to_successor(const struct attachment *attachment);

/* Keeps the recorder from freeing the buffer's memory. False if it is closed, or there is none. */
bool attachment_hold(const struct attachment *attachment);
void attachment_release(const struct attachment *attachment);

/* Calls visit for each open buffer, and holds it meanwhile. */
typedef void attachment_visitor(const struct attachment *attachment, const void *argument);
void attachments_visit(attachment_visitor *visit, const void *argument);
/* Visitors that take a struct name_entry, and a struct mapping_entry. */
attachment_visitor attachment_log_name, attachment_log_mapping;
