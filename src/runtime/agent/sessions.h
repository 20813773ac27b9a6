/*
 * A session is one recorder's probe table in this process, with the link to that recorder's
 * buffers. Sessions are never freed, since a thread may be using one at any time. An ended
 * session's table and buffers are, in two steps: it is retired, so that no thread can come to use
 * them, and they are unmapped once a recorder has since seen that no thread is in the agent.
 */
#pragma once

#include "runtime/libweft/attachment.h"
#include "runtime/libweft/rseq.h"
#include "runtime/shm/probe_table.h"

/* A session's link to the recorder's buffer of one mode. */
struct session_link {
	/* Twice the control page's generation for which the link is valid, plus 1 unless paused. */
	_Atomic uint64_t state;
	const struct attachment *attachment;   /* NULL if the process could not join the recorder */
	uint32_t record_type;		       /* the type id of all the probes' records */
	bool allows_plain;		       /* events can take the fast path */
	_Atomic uint16_t *_Atomic count_types; /* for counting, each event's type id, or 0 */
};

struct session {
	const struct probe_table *table; /* NULL once it has been unmapped */
	const struct control_slot *slot;
	const _Atomic uint64_t *generation;
	uint64_t recorder_id;
	/* Rises at the end of each pause, in which calls may have returned unseen. */
	_Atomic uint32_t run;
	_Atomic bool is_paused;
	_Atomic bool has_ended;
	bool is_retired;
	struct session_link links[BUFFER_MODES];
	enum control_page_role role;
	unsigned index; /* the slot's index in the control page */
	struct session *next;
};

/* Adds a session for `table`. Returns NULL if its recorder has ended or is out of reach. */
struct session *session_create(const struct probe_table *table);

extern hidden struct session *_Atomic newest_session;

/* Returns the newest session. The others follow by `next`. */
static always_inline struct session *sessions_first(void)
{
	return atomic_load(&newest_session);
}

/* Retires the sessions that have ended. The caller must then retire their placements. */
void sessions_retire_ended(void);
/* Unmaps the retired sessions' tables and buffers. */
void sessions_unmap_retired(void);

static always_inline bool session_is_live(const struct session *session)
{
	return control_slot_recorder(session->slot) == session->recorder_id &&
	       !load_relaxed(&session->has_ended);
}

/* Brings the calling thread's link up to date, and returns it. Call thread_row_enter() first. */
struct session_link *session_join(struct session *session);

/* Returns the link for a thread to write events through, or NULL while the recorder is paused. */
static always_inline struct session_link *session_link(struct session *session,
						       const struct thread_row *row)
{
	struct session_link *link = &session->links[row->has_rseq ? BUFFER_RSEQ : BUFFER_LOCKED];
	uint64_t state = load_acquire(&link->state);
	if (unlikely(state >> 1 != load_relaxed(session->generation)))
		state = load_acquire(&session_join(session)->state);
	return state & 1 ? link : NULL;
}

/* Returns the type id under which the event with this number is counted. */
uint32_t session_count_type(const struct session *session, struct session_link *link,
			    uint32_t event_number);

/* Counts an event as lost because the thread has no buffer to write it to. */
void session_lose_event(const struct session *session);

/* Tells the recorder something. `text` may be NULL. Call thread_row_enter() first. */
void session_report(struct session *session, enum patch_report report, uint64_t detail,
		    const char *text);
