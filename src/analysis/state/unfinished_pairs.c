#include "analysis/state/unfinished_pairs.h"

#include <sys/param.h>

#include "analysis/common/probed_calls.h"
#include "analysis/state/scheduler.h"
#include "ctf/read/reader.h"

enum { OPEN_CALLS_SEARCHED = 16 };

/* Returns the start of the function that has an address, or the address if that is not known. */
static uint64_t function_of(const struct reader *reader, const struct event *event,
			    uint64_t address)
{
	const struct code_name *name = reader_code_name(reader, event, address);
	return name && *name->function ? address - name->offset : address;
}

void note_repeated_call(const struct reader *reader, struct open_pair *newest,
			const struct pair_type *type, const struct event *event)
{
	struct open_pair *earlier = newest;
	for (int i = 0; earlier && earlier->declared_type != type; i++)
		earlier = i < OPEN_CALLS_SEARCHED ? earlier->links[OF_THREAD].older : NULL;
	if (!earlier || earlier->marks.is_unwound)
		return;
	uint64_t caller = function_of(reader, event, event->values[CALL_CALLER_FIELD].number);
	if (caller == event->values[CALL_FUNCTION_FIELD].number ||
	    caller != function_of(reader, event, earlier->return_address))
		return;
	for (struct open_pair *at = earlier; at; at = at->links[OF_THREAD].newer)
		at->marks.is_unwound = true;
}

/*
 * Returns whether the trace's sidecar file would list the end of the pair's thread. The recorder
 * lists only the threads that write application events.
 */
static bool is_listed(const struct open_pair *open)
{
	return open->thread->recording->info->lists_thread_ends && !open_pair_is_from_kernel(open);
}

static struct event event_at_start(const struct open_pair *open, int64_t tid)
{
	struct event event = thread_as_event(open->thread);
	event.tid = tid;
	event.time = (uint64_t)open->time - open->thread->recording->clock_offset;
	return event;
}

/*
 * Returns whether the process seems to have called exec since the pair began. Without context
 * switches or a list of threads' ends, a new process name is the only sign of that.
 */
static bool seems_replaced(const struct open_pair *open, int64_t tid)
{
	const struct recording_state *recording = open->thread->recording;
	struct event event = event_at_start(open, tid);
	if (tid <= 0 || tid != event.pid || recording->has_switches || is_listed(open))
		return false;
	const struct thread_name *before = reader_thread_name(recording->reader, &event);
	event.time = (uint64_t)recording->end - recording->clock_offset;
	const struct thread_name *after = reader_thread_name(recording->reader, &event);
	return before && after && strcmp(before->process, after->process) != 0;
}

/*
 * Returns whether a death is part of the killing that ended the recording. A pair that was open
 * then may well have been stuck.
 */
static bool is_killing(const struct open_pair *open, int64_t death)
{
	const struct recording_state *recording = open->thread->recording;
	// A system call returns before its thread dies.
	return open->type->kind != PAIR_SYSCALL && open->time < recording->info->killed_at &&
	       recording_state_was_killed_at(recording, death);
}

/*
 * Classifies a pair by what became of its thread. If the thread died in the killing that ended the
 * recording, the pair is unfinished, and `*end` is moved back to that death.
 */
static enum open_pair_status status_by_thread(const struct open_pair *open, int64_t *end)
{
	const struct thread *thread = open->thread;
	struct process_ends process = thread_process_ends(thread);
	if (process.exec >= open->time)
		return OPEN_PAIR_ENDED;
	// Any thread may end a pair that has a key, so such a pair lasts as long as the process.
	const struct thread *owner = open->type->has_key ? thread_leader(thread) : thread;
	owner = owner ? owner : thread;
	int64_t death = owner->ended_at >= open->time ? owner->ended_at : process.exit;
	enum open_pair_status status = OPEN_PAIR_ENDED;
	if (death < open->time) {
		struct event event = event_at_start(open, owner->tid);
		uint64_t found_gone =
			owner->tid > 0 ? reader_thread_end(thread->recording->reader, &event) : 0;
		if (!found_gone)
			return seems_replaced(open, owner->tid) ? OPEN_PAIR_MAYBE_UNFINISHED :
								  OPEN_PAIR_UNFINISHED;
		death = (int64_t)(found_gone + thread->recording->clock_offset);
		status = OPEN_PAIR_THREAD_GONE;
	}
	if (!is_killing(open, death))
		return status;
	*end = MIN(*end, death);
	return OPEN_PAIR_UNFINISHED;
}

/* Returns whether a custom pair's thread has started it again, with the same key if it has one. */
static bool is_started_again(const struct open_pair *open)
{
	const struct open_pair *newer = open;
	for (int i = 0; i < SAME_KEY_SEARCH && (newer = newer->links[OF_KEY].newer); i++)
		if (open_pair_is_on(open, newer->thread, newer->stream_slot))
			return true;
	return false;
}

static bool may_have_lost_end(const struct pairs *pairs, const struct open_pair *open)
{
	const struct known_losses *losses = &pairs->losses[open->thread->recording->info->index];
	// The two events of a custom pair may come from different tracers.
	enum pair_kind kind = open->type->kind;
	int64_t until = kind == PAIR_CUSTOM ? MAX(losses->by_tracer[0], losses->by_tracer[1]) :
					      losses->by_tracer[open_pair_is_from_kernel(open)];
	if (kind == PAIR_FUNCTION || (open_pair_is_from_kernel(open) && kind != PAIR_SYSCALL))
		until = MAX(until, losses->of_probes);
	return until > open->time ||
	       (open_pair_is_from_kernel(open) && scheduler_lacks_a_cpu(open->thread->recording));
}

enum open_pair_status open_pair_classify(const struct pairs *pairs, const struct open_pair *open,
					 struct pair_instance *ret)
{
	const struct recording_state *recording = open->thread->recording;
	enum pair_kind kind = open->type->kind;
	bool is_call = kind == PAIR_FUNCTION || kind == PAIR_INSTRUMENTED;
	bool is_repeated = kind == PAIR_CUSTOM && is_started_again(open);
	const struct pauses *gaps = &recording->info->gaps;
	int64_t end = recording_state_last_recorded(recording);
	if (end < open->time || pauses_end_between(gaps, open->time, end) ||
	    open->declared_type->is_entry_only || (is_call && open->marks.is_unwound) ||
	    (is_repeated && open->type->has_key))
		return OPEN_PAIR_ENDED;
	enum open_pair_status status = status_by_thread(open, &end);
	if (status != OPEN_PAIR_ENDED &&
	    (is_repeated || open->marks.may_be_stale || may_have_lost_end(pairs, open)))
		status = status == OPEN_PAIR_THREAD_GONE ? OPEN_PAIR_ENDED :
							   OPEN_PAIR_MAYBE_UNFINISHED;
	uint64_t duration = (uint64_t)end - open->time;
	*ret = (struct pair_instance){
		open->type, open->thread,	   open->time,	     end, duration,
		duration,   .is_unfinished = true, .open_pair = open
	};
	ret->may_have_died = kind != PAIR_SYSCALL && !recording->shows_deaths && !is_listed(open);
	return status;
}
