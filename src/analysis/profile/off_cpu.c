#include "analysis/profile/off_cpu.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/state/covered_time.h"
#include "analysis/state/trace_state.h"
#include "analysis/state/wakers.h"

/* A task that has left its CPU, and the stack that is to get the time until it returns. */
struct sleeper {
	struct profile_node *node;
	const struct task *task;
	const struct recording_state *recording;
	int64_t since;
	bool is_woken;
};

struct off_cpu {
	struct profile_builder *builder;
	struct trace_state state;
	struct map sleepers; /* each struct sleeper, by the address of its task */
	struct map covered; /* each task's counted time, if several recordings may show one sleep */
};

static void add_sleep(struct off_cpu *off_cpu, const struct sleeper *sleeper, int64_t until)
{
	uint64_t length = until > sleeper->since ? (uint64_t)until - sleeper->since : 0;
	if (length && sleeper->task->covered) {
		uint64_t key = (uintptr_t)sleeper->task->covered;
		struct covered_time *covered = map_get(&off_cpu->covered, key);
		if (!covered)
			map_put(&off_cpu->covered, key, covered = xcalloc(1, sizeof(*covered)));
		length = covered_time_add(covered, sleeper->since, until);
	}
	profile_add_weight(sleeper->node, length);
	off_cpu->builder->profile->unweighted--;
}

static void take_switch(struct off_cpu *off_cpu, const struct event *event, bool is_wanted)
{
	struct profile *profile = off_cpu->builder->profile;
	const struct trace_state *state = &off_cpu->state;
	const struct recording_state *recording = state->info->recording;
	const struct task *leaving = state->change.leaving;
	scoped_free struct sleeper *woken =
		map_take(&off_cpu->sleepers, (uintptr_t)state->change.coming);
	if (woken && (woken->task->ran_on_absent_cpu_until > woken->since ||
		      pauses_end_between(&recording->info->gaps, woken->since, event->wall_time)))
		profile->missed_switch_ins++;
	else if (woken)
		add_sleep(off_cpu, woken, event->wall_time);
	scoped_free struct sleeper *missed = map_take(&off_cpu->sleepers, (uintptr_t)leaving);
	profile->missed_switch_ins += missed != NULL;
	if (!leaving->tid || !is_wanted || switch_state(state->info, event) & STATES_DEAD)
		return;
	struct profile_node *node = profile_builder_find_stack(off_cpu->builder, event);
	if (!node)
		return;
	struct sleeper *sleeper = xcalloc(1, sizeof(*sleeper));
	*sleeper = (struct sleeper){ node, leaving, recording, .since = event->wall_time };
	map_put(&off_cpu->sleepers, (uintptr_t)leaving, sleeper);
	profile->unweighted++;
}

/*
 * Handles a wake-up. If an interrupt ends a sleep, the stack gets a frame that names the interrupt.
 */
static void take_wake(struct off_cpu *off_cpu, const struct event *event)
{
	const struct trace_state *state = &off_cpu->state;
	const struct task *task =
		map_get(&state->info->recording->tasks,
			sched_field_number(state->info, event, SCHED_FIELD_TID, 0));
	struct sleeper *sleeper = map_get(&off_cpu->sleepers, (uintptr_t)task);
	if (!sleeper || sleeper->is_woken)
		return;
	sleeper->is_woken = true;
	struct waker waker = waker_find(event, state->info, state->thread, state->change.cpu);
	if (!waker_is_interrupt(&waker))
		return;
	scoped_free char *words = waker_describe_interrupt(&waker);
	scoped_free char *frame = xasprintf("[woken by %s]", words);
	sleeper->node = profile_builder_child(off_cpu->builder, sleeper->node, frame, true);
}

/* Counts the wait of a thread that is still off its CPU when the recording ends, up to that end. */
static void take_last_sleep(struct off_cpu *off_cpu, const struct sleeper *sleeper)
{
	const struct task *task = sleeper->task;
	const struct recording_state *recording = sleeper->recording;
	if (!task->thread || !thread_has_states(task->thread))
		return;
	const struct known_losses *losses = &off_cpu->state.pairs.losses[recording->info->index];
	int64_t end = recording_state_last_recorded(recording);
	if (task->state == TASK_RUNNING || losses->by_tracer[true] > sleeper->since ||
	    scheduler_lacks_a_cpu(recording) ||
	    pauses_end_between(&recording->info->gaps, sleeper->since, end))
		off_cpu->builder->profile->missed_switch_ins++;
	else
		add_sleep(off_cpu, sleeper, end);
}

void off_cpu_gather(struct profile_builder *builder, struct query *query)
{
	struct off_cpu off_cpu = { .builder = builder };
	struct trace_state *state = &off_cpu.state;
	static const struct custom_pairs none;
	error_destroy(trace_state_init(state, query->reader, &none, false));
	trace_state_follow_query(state, query);
	bool is_wanted;
	for (const struct event *event; (event = query_next_any(query, &is_wanted));) {
		trace_state_take(state, event, is_wanted);
		if (!event->type)
			builder->profile->lost += event->lost;
		else if (state->info->kind == EVENT_KIND_SWITCH)
			take_switch(&off_cpu, event, is_wanted);
		else if (state->info->kind == EVENT_KIND_WAKING ||
			 state->info->kind == EVENT_KIND_WAKEUP)
			take_wake(&off_cpu, event);
	}
	trace_state_finish(state);
	map_for_each (const struct sleeper, sleeper, &off_cpu.sleepers)
		take_last_sleep(&off_cpu, sleeper);
	map_destroy(&off_cpu.sleepers, free);
	map_destroy(&off_cpu.covered, covered_time_free);
	trace_state_destroy(state);
}
