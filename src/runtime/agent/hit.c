/* What the agent does when a thread passes a point, and the fast path for plain events. */
#include "runtime/agent/events.h"
#include "runtime/agent/libc.h"
#include "runtime/agent/modules.h"
#include "runtime/agent/signal_stack.h"
#include "runtime/agent/syscall_watch.h"
#include "runtime/agent/threads.h"
#include "runtime/libweft/mappings.h"
#include "runtime/libweft/ring_writer.h"
#include "runtime/libweft/thread_enter.h"

/* The stub calls this. */
hidden void agent_hit(struct hit *hit, struct point *point);

/* Returns the return address. A fibre's first function may have none, and no memory there. */
static always_inline uint64_t top_of_stack(const struct hit *hit)
{
	if (likely(hit->sp % STACK_PAGE_SIZE))
		return *(const uint64_t *)hit->sp;
	uint64_t word = 0;
	memory_read(&word, hit->sp, sizeof(word));
	return word;
}

/* Records an event whose fields are all in the struct hit. Returns the record's timestamp. */
static always_inline uint64_t record_plain(const struct passage *passage,
					   const struct table_site *site,
					   const struct table_layout *layout, enum phase phase,
					   const struct call *call)
{
	const struct table_event *event = &layout->events[phase];
	const struct session_link *link = passage->link;
	uint64_t values[1 + PLAIN_FIELDS_MAX];
	values[0] = probe_event_number(site->number, phase);
	for (unsigned i = 0; i < event->recorded_count; i++)
		values[i + 1] =
			*(const uint64_t *)((const char *)passage->hit + event->plain.offsets[i]);
	struct commit commit;
	if (likely(ring_prepare_commit(link->attachment, link->record_type, event->plain.total_size,
				       &commit) &&
		   rseq_commit_numbers(&commit, event->plain.sizes, values)))
		return commit.time;
	return events_record(passage, site, phase, call);
}

static always_inline void enter(const struct passage *passage)
{
	const struct action *action = passage->action;
	const struct table_layout *layout = action->layout;
	struct hit *hit = passage->hit;
	if (unlikely(action->site->has_loops) && calls_take_loop(passage->row, action, hit->sp))
		return;
	hit->function = action->function;
	if (layout->is_call) {
		hit->caller = top_of_stack(hit);
		// The recorder names the function and its caller by the process's mappings.
		mappings_report();
	}
	if (unlikely(!layout->is_plain || !passage->link->allows_plain)) {
		events_enter(passage);
		return;
	}
	struct call *call = NULL;
	if (layout->needs_exit &&
	    unlikely(!(call = call_begin(passage->row, action, hit, 0, CALL_RECORDS_EXIT)))) {
		events_lose_call(passage);
		return;
	}
	uint64_t time = record_plain(passage, action->site, layout, layout->entry_phase, NULL);
	if (call)
		call->time = time;
}

/* Ends the session's calls whose return address is at the top of the stack, innermost first. */
static always_inline void leave(const struct passage *passage)
{
	const struct action *action = passage->action;
	const struct session *session = action->session;
	struct hit *hit = passage->hit;
	struct call **list = calls_at(passage->row, hit->sp, false);
	uint32_t pid = writer_pid(passage->row->cache.writer);
	for (struct call *call; list && (call = calls_innermost(*list, session, pid));) {
		enum call_state state = call->state;
		call->state = CALL_FREE;
		// The call may have been abandoned, and this exit be that of another.
		if (unlikely(call->caller != top_of_stack(hit) || state == CALL_LOOPS ||
			     call->run != load_relaxed(&session->run) ||
			     (call->site != action->site && !site_has_exit(call->site, action))))
			continue;
		hit->function = call->function;
		hit->caller = call->caller;
		hit->entry_time = call->time;
		const struct table_layout *layout = table_at(session->table, call->site->layout);
		if (likely(layout->is_plain && passage->link->allows_plain &&
			   action->use.role == USE_RETURN))
			record_plain(passage, call->site, layout, PHASE_EXIT, call);
		else
			events_leave(passage, call, state);
	}
}

static __attribute__((noinline)) void note_loop(const struct passage *passage)
{
	struct hit *hit = passage->hit;
	struct call **list = calls_at(passage->row, hit->sp, true);
	struct call *mark = list ? calls_make_room(list, passage->row, NULL, top_of_stack(hit), 0) :
				   NULL;
	if (!mark) {
		events_lose_call(passage);
		return;
	}
	const struct action *action = passage->action;
	mark->site = action->site;
	mark->session = action->session;
	mark->pid = writer_pid(passage->row->cache.writer);
	mark->run = load_relaxed(&action->session->run);
	mark->state = CALL_LOOPS;
}

static always_inline void run_probe(const struct action *action, struct hit *hit,
				    struct thread_row *row)
{
	bool has_row = thread_row_enter(row);
	struct passage passage = { row, has_row ? session_link(action->session, row) : NULL, action,
				   hit };
	if (unlikely(!passage.link || !passage.link->attachment)) {
		bool is_paused = has_row ? !passage.link :
					   load_relaxed(&action->session->is_paused);
		for (int i = 0;
		     !is_paused && action->use.role == USE_ENTRY && i <= action->layout->needs_exit;
		     i++)
			session_lose_event(action->session);
		return;
	}
	thread_enter();
	if (action->use.role == USE_ENTRY)
		enter(&passage);
	else if (likely(action->use.role != USE_LOOP))
		leave(&passage);
	else
		note_loop(&passage);
}

static __attribute__((noinline)) void run_actions(struct hit *hit, struct point *point,
						  struct thread_row *row)
{
	hit->ip = point->ip;
	const struct action *first = load_acquire(&point->actions);
	bool is_wanted = false;
	for (const struct action *action = first; action; action = load_acquire(&action->next)) {
		if (unlikely(!libc_may_make_syscalls()))
			break;
		if (unlikely(!session_is_live(action->session))) {
			modules_end_session(action->session);
			continue;
		}
		is_wanted = true;
		if (likely(action->use.role <= USE_LEAVE))
			run_probe(action, hit, row);
		else if (action->use.role == USE_LOADER)
			modules_follow_loader();
		else
			syscall_watch(action, hit);
	}
	// A new action would replace `first`, since the actions of ended sessions are then dropped.
	if (unlikely(!is_wanted))
		atomic_compare_exchange_strong(&point->actions, &first, NULL);
}

static void check_thread_and_run_actions(struct hit *hit, struct point *point,
					 struct thread_row *row)
{
	syscall_watch_check_thread();
	run_actions(hit, point, row);
}

void agent_hit(struct hit *hit, struct point *point)
{
	struct thread_row *row = this_thread_row();
	if (likely(signal_stack_has_room(row, hit->sp)))
		run_actions(hit, point, row);
	else if (row->checked_at == sessions_first())
		signal_stack_call(hit, point, row, run_actions);
	else
		signal_stack_call(hit, point, row, check_thread_and_run_actions);
}
