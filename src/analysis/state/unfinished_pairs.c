#include "analysis/state/unfinished_pairs.h"

#include <sys/param.h>

#include "analysis/common/probed_calls.h"
#include "ctf/read/trace_names.h"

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
	for (int i = 0; earlier && earlier->meant != type; i++)
		earlier = i < OPEN_CALLS_SEARCHED ? earlier->links[OF_THREAD].older : NULL;
	if (!earlier || earlier->marks.is_left)
		return;
	uint64_t caller = function_of(reader, event, event->values[CALL_CALLER_FIELD].number);
	if (caller == event->values[CALL_FUNCTION_FIELD].number ||
	    caller != function_of(reader, event, earlier->return_address))
		return;
	for (struct open_pair *at = earlier; at; at = at->links[OF_THREAD].newer)
		at->marks.is_left = true;
}

/* Only the threads that write applications' events are on the recorder's own list. */
static bool is_listed(const struct open_pair *entered)
{
	return entered->thread->tasks->recording->lists_thread_ends &&
	       !open_pair_is_kernels(entered);
}

static struct event event_at_start(const struct open_pair *entered, int64_t tid)
{
	struct event event = thread_as_event(entered->thread);
	event.tid = tid;
	event.time = (uint64_t)entered->time - entered->thread->tasks->clock_offset;
	return event;
}

/* Without that list and the scheduler's events, a process's new name is the only sign of an exec.
 */
static bool seems_replaced(const struct open_pair *entered, int64_t tid)
{
	const struct tasks *tasks = entered->thread->tasks;
	struct event event = event_at_start(entered, tid);
	if (tid <= 0 || tid != event.pid || tasks->has_switches || is_listed(entered))
		return false;
	const struct thread_name *before = reader_thread(tasks->reader, &event);
	event.time = (uint64_t)tasks->end - tasks->clock_offset;
	const struct thread_name *after = reader_thread(tasks->reader, &event);
	return before && after && strcmp(before->process, after->process) != 0;
}

/* Whether a death is the one that ended the recording, and so says nothing against a hang. */
static bool is_killing(const struct open_pair *entered, int64_t death)
{
	const struct tasks *tasks = entered->thread->tasks;
	// A system call returns before its thread dies.
	return entered->type->kind != PAIR_SYSCALL && entered->time < tasks->recording->killing &&
	       tasks_were_killed_at(tasks, death);
}

/* It brings the end forward to the thread's death, if that was the killing. */
static enum open_fate fate_by_thread(const struct open_pair *entered, int64_t *end)
{
	const struct thread *thread = entered->thread;
	struct process_ends process = thread_process_ends(thread);
	if (process.exec >= entered->time)
		return FATE_ENDED;
	// Any thread may end a pair that has a key, so it lasts as long as the process.
	const struct thread *owner = entered->type->has_key ? thread_leader(thread) : thread;
	owner = owner ? owner : thread;
	int64_t death = owner->ended_at >= entered->time ? owner->ended_at : process.exit;
	enum open_fate fate = FATE_ENDED;
	if (death < entered->time) {
		struct event event = event_at_start(entered, owner->tid);
		uint64_t found_gone =
			owner->tid > 0 ? reader_thread_end(thread->tasks->reader, &event) : 0;
		if (!found_gone)
			return seems_replaced(entered, owner->tid) ? FATE_MAYBE_UNFINISHED :
								     FATE_UNFINISHED;
		death = (int64_t)(found_gone + thread->tasks->clock_offset);
		fate = FATE_THREAD_IS_GONE;
	}
	if (!is_killing(entered, death))
		return fate;
	*end = MIN(*end, death);
	return FATE_UNFINISHED;
}

/* Whether a chosen pair's thread has started it again, with the same key if it has one. */
static bool is_started_again(const struct open_pair *entered)
{
	const struct open_pair *newer = entered;
	for (int i = 0; i < SAME_KEY_SEARCH && (newer = newer->links[OF_KEY].newer); i++)
		if (open_pair_is_on(entered, newer->thread, newer->place))
			return true;
	return false;
}

static bool may_have_lost_end(const struct pairs *pairs, const struct open_pair *entered)
{
	const struct known_losses *losses =
		&pairs->losses[entered->thread->tasks->recording->index];
	// The two events of a chosen pair may come from different tracers.
	enum pair_kind kind = entered->type->kind;
	int64_t until = kind == PAIR_CHOSEN ? MAX(losses->by_tracer[0], losses->by_tracer[1]) :
					      losses->by_tracer[open_pair_is_kernels(entered)];
	if (open_pair_is_kernels(entered) && kind != PAIR_SYSCALL)
		until = MAX(until, losses->of_probes);
	return until > entered->time ||
	       (open_pair_is_kernels(entered) && tasks_lack_a_cpu(entered->thread->tasks));
}

enum open_fate open_pair_fate(const struct pairs *pairs, const struct open_pair *entered,
			      struct instance *ret)
{
	const struct tasks *tasks = entered->thread->tasks;
	enum pair_kind kind = entered->type->kind;
	bool is_call = kind == PAIR_FUNCTION || kind == PAIR_INSTRUMENTED;
	bool is_repeated = kind == PAIR_CHOSEN && is_started_again(entered);
	const struct pauses *gaps = &tasks->recording->gaps;
	int64_t end = tasks_last_recorded(tasks);
	if (end < entered->time || pauses_divide(gaps, entered->time, end) ||
	    entered->meant->is_one_sided || (is_call && entered->marks.is_left) ||
	    (is_repeated && entered->type->has_key))
		return FATE_ENDED;
	enum open_fate fate = fate_by_thread(entered, &end);
	if (fate != FATE_ENDED &&
	    (is_repeated || entered->marks.may_be_stale || may_have_lost_end(pairs, entered)))
		fate = fate == FATE_THREAD_IS_GONE ? FATE_ENDED : FATE_MAYBE_UNFINISHED;
	uint64_t duration = (uint64_t)end - entered->time;
	*ret = (struct instance){
		entered->type, entered->thread, entered->time,	       end,
		duration,      duration,	.is_unfinished = true, .entered = entered
	};
	ret->may_have_died = kind != PAIR_SYSCALL && !tasks->shows_deaths && !is_listed(entered);
	return fate;
}
