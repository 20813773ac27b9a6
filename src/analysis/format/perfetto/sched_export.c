#include "analysis/format/perfetto/sched_export.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/state/wakers.h"

enum { CPUS_MAX = 8192, STATE_RUNNABLE = 0 };

/* What the latest exported switch left running on a CPU. */
struct exported_cpu {
	struct ftrace_task task;
	int64_t previous_tid;
	int64_t cpu;
	uint64_t since;
	const struct recording_state *recording; /* the recording that had the switch */
	const struct cpu_state *state;
	bool has_states;
};

/* A task to which the export has given a state. */
struct exported_task {
	struct ftrace_task task;
	int64_t machine_tid;
	int64_t cpu;
	/* The recording that last gave the task a state, or NULL if the task has none. */
	const struct recording_state *recording;
};

static const struct ftrace_task idle = { 0, 20, "swapper" };

void sched_export_init(struct sched_export *sched, struct tracks *tracks,
		       const struct trace_state *state, const struct query_options *options)
{
	*sched = (struct sched_export){ tracks, state, options, .next_change = INT64_MIN };
	const struct trace_state *first_pass = sched->tracks->first_pass;
	sched->periods = xcalloc(sched->state->recording_count, sizeof(struct pause_period));
	for (size_t i = 0; i < sched->state->recording_count; i++)
		sched->periods[i] = (struct pause_period){ true, INT64_MIN, INT64_MIN };
	for (size_t i = 0; i < first_pass->recording_count; i++) {
		const struct map *cpus = &first_pass->recordings[i].cpus;
		for (size_t k = 0; k < cpus->capacity; k++)
			if (cpus->entries[k].value && cpus->entries[k].key < CPUS_MAX)
				sched->cpus_per_boot = MAX(sched->cpus_per_boot,
							   (int64_t)cpus->entries[k].key + 1);
	}
}

void sched_export_destroy(struct sched_export *sched)
{
	map_destroy(&sched->cpus, free);
	map_destroy(&sched->tasks, free);
	free(sched->periods);
	text_destroy(&sched->annotations);
}

int64_t sched_export_cpu(const struct sched_export *sched, const struct event *event)
{
	if (event->cpu < 0 || event->cpu >= CPUS_MAX)
		return -1;
	size_t boot = sched->state->info->recording->info->boot;
	int64_t cpu = event->cpu + (int64_t)boot * sched->cpus_per_boot;
	return cpu < CPUS_MAX ? cpu : -1;
}

/* Returns the first pass's thread for the machine's thread id `tid`, or NULL if it has none. */
static struct thread *known_thread(const struct sched_export *sched, size_t recording_index,
				   int64_t tid)
{
	const struct task *task =
		recording_index < sched->tracks->first_pass->recording_count ?
			map_get(&sched->tracks->first_pass->recordings[recording_index].tasks,
				tid) :
			NULL;
	return task ? task->thread : NULL;
}

static struct thread *named_thread(const struct sched_export *sched, const struct event *event,
				   enum sched_field field)
{
	const struct type_info *info = sched->state->info;
	return known_thread(sched, info->recording->info->index,
			    sched_field_number(info, event, field, 0));
}

static bool is_of_wanted_process(const struct sched_export *sched, const struct thread *thread)
{
	struct event event = thread_as_event(thread);
	return !sched->options->pids.count || query_has_process(sched->options, &event);
}

/*
 * Returns the task whose id, name and priority are in the event's fields from `first`. The task has
 * a state from here on, if its states are known and -p allows it.
 */
static struct exported_task *export_task(struct sched_export *sched, const struct event *event,
					 enum sched_field first)
{
	const struct type_info *info = sched->state->info;
	int64_t tid = sched_field_number(info, event, first, 0);
	const struct thread *known = named_thread(sched, event, first);
	int64_t id = tracks_id(sched->tracks, info->recording, known ? known->pid_ns : 0,
			       known ? known->tid : tid);
	struct exported_task *shown = map_get(&sched->tasks, id);
	if (!shown)
		map_put(&sched->tasks, id, shown = xcalloc(1, sizeof(*shown)));
	*shown = (struct exported_task){
		{ id,
		  .prio = sched_field_number(info, event, first + SCHED_FIELD_PRIO, idle.prio) },
		tid,
		sched_export_cpu(sched, event),
		known && thread_has_states(known) && is_of_wanted_process(sched, known) ?
			info->recording :
			NULL
	};
	struct field_value comm = sched_field_text(info, event, first + SCHED_FIELD_COMM);
	memcpy(shown->task.comm, comm.data, MIN(comm.count, THREAD_NAME_SIZE));
	return shown;
}

static struct exported_cpu *find_exported_cpu(struct sched_export *sched, int64_t cpu)
{
	struct exported_cpu *occupant = map_get(&sched->cpus, cpu);
	if (!occupant) {
		map_put(&sched->cpus, cpu, occupant = xcalloc(1, sizeof(*occupant)));
		*occupant = (struct exported_cpu){ idle, .cpu = cpu };
	}
	return occupant;
}

/*
 * Shows a CPU as idle from `occupant->since`, and its task's state as unknown. It is not known how
 * long the task stayed, or what it did next.
 */
static void mark_cpu_unknown(struct sched_export *sched, struct exported_cpu *occupant)
{
	if (occupant->task.tid)
		packets_switch(sched->tracks->packets, occupant->cpu, occupant->since,
			       &occupant->task, STATE_UNKNOWN, &idle);
	struct exported_task *shown = map_get(&sched->tasks, occupant->task.tid);
	if (shown && shown->cpu == occupant->cpu)
		shown->recording = NULL;
	occupant->task = idle;
}

static bool has_states_elsewhere(const struct sched_export *sched,
				 const struct exported_task *shown)
{
	for (size_t i = 0; i < sched->state->recording_count; i++) {
		const struct recording_state *other = &sched->state->recordings[i];
		const struct thread *thread = known_thread(sched, i, shown->machine_tid);
		if (other->has_begun && !sched->periods[i].is_paused &&
		    other->info->boot == shown->recording->info->boot && thread &&
		    thread_has_states(thread))
			return true;
	}
	return false;
}

/*
 * Makes the state of a task that is off its CPU unknown. Perfetto changes a state only at a switch,
 * so the task gets a CPU for no time at all.
 */
static void end_state(struct sched_export *sched, struct exported_task *shown, uint64_t time)
{
	struct exported_cpu *occupant = find_exported_cpu(sched, shown->cpu);
	if (!occupant->has_states)
		mark_cpu_unknown(sched, occupant);
	time = MAX(time, occupant->since);
	packets_switch(sched->tracks->packets, shown->cpu, time, &occupant->task, STATE_RUNNABLE,
		       &shown->task);
	packets_switch(sched->tracks->packets, shown->cpu, time, &shown->task, STATE_UNKNOWN,
		       &occupant->task);
	occupant->since = time;
	shown->recording = NULL;
}

/*
 * Ends the states that `recording` has given, once the period `past` is over. This is done at both
 * ends of a pause, since a switch may have been under way as the pause began.
 */
static void end_states(struct sched_export *sched, const struct recording_state *recording,
		       struct pause_period past)
{
	uint64_t time = tracks_time(sched->tracks, past.is_paused ? past.since : past.until);
	map_for_each (struct exported_cpu, occupant, &sched->cpus) {
		const struct exported_task *shown = map_get(&sched->tasks, occupant->task.tid);
		if (occupant->recording != recording ||
		    (shown && shown->recording && has_states_elsewhere(sched, shown)))
			continue;
		// The query may have rejected the switch by which the task left.
		if (occupant->has_states &&
		    tracks_time(sched->tracks, occupant->state->since) == occupant->since)
			occupant->since = MAX(occupant->since, time);
		mark_cpu_unknown(sched, occupant);
	}
	map_for_each (struct exported_task, shown, &sched->tasks) {
		if (shown->recording != recording)
			continue;
		const struct exported_cpu *occupant = map_get(&sched->cpus, shown->cpu);
		if (!has_states_elsewhere(sched, shown) &&
		    !(occupant && occupant->task.tid == shown->task.tid))
			end_state(sched, shown, time);
	}
}

static struct pause_period period_at(const struct sched_export *sched, size_t recording_index,
				     int64_t time)
{
	const struct trace_state *first_pass = sched->tracks->first_pass;
	if (recording_index >= first_pass->recording_count ||
	    !first_pass->recordings[recording_index].has_begun)
		return (struct pause_period){ true, INT64_MIN, INT64_MAX };
	const struct recording_state *known = &first_pass->recordings[recording_index];
	if (time > known->end)
		return (struct pause_period){ true, known->end, INT64_MAX };
	struct pause_period period = pauses_period_at(&known->info->gaps, time);
	period.until = MIN(period.until, known->end);
	return period;
}

void sched_export_advance(struct sched_export *sched, int64_t wall_time)
{
	sched->next_change = INT64_MAX;
	for (size_t i = 0; i < sched->state->recording_count; i++) {
		struct pause_period past = sched->periods[i];
		if (past.until < wall_time) {
			sched->periods[i].is_paused = true;
			end_states(sched, &sched->state->recordings[i], past);
			sched->periods[i] = period_at(sched, i, wall_time);
		}
		sched->next_change = MIN(sched->next_change, sched->periods[i].until);
	}
}

static void put_switch(struct sched_export *sched, const struct event *event, int64_t cpu)
{
	const struct type_info *info = sched->state->info;
	struct exported_task *shown = export_task(sched, event, SCHED_FIELD_TID);
	struct ftrace_task leaving = shown->task;
	int64_t state = switch_state(info, event);
	if (state & STATES_DEAD)
		shown->recording = NULL;
	else if (leaving.tid && !shown->recording)
		state = STATE_UNKNOWN;
	struct ftrace_task coming = export_task(sched, event, SCHED_FIELD_NEXT_TID)->task;
	const struct thread *known = named_thread(sched, event, SCHED_FIELD_NEXT_TID);
	bool has_states = known && thread_has_states(known);
	uint64_t time = tracks_time(sched->tracks, event->wall_time);
	struct exported_cpu *occupant = find_exported_cpu(sched, cpu);
	if (occupant->recording != info->recording && occupant->previous_tid == leaving.tid &&
	    occupant->task.tid == coming.tid) {
		// Another recording has the same switch.
		occupant->has_states |= has_states;
		return;
	}
	if (occupant->recording && occupant->task.tid != leaving.tid) {
		// Switches are missing. What the CPU did meanwhile is left blank.
		mark_cpu_unknown(sched, occupant);
		if (leaving.tid)
			packets_switch(sched->tracks->packets, cpu, time, &idle, STATE_RUNNABLE,
				       &leaving);
	}
	*occupant = (struct exported_cpu){ coming,    leaving.tid,     cpu,
					   time,      info->recording, sched->state->change.cpu,
					   has_states };
	packets_switch(sched->tracks->packets, cpu, time, &leaving, state, &coming);
}

/* Adds an instant to the woken thread's track, which says what interrupt woke it. */
static void put_interrupt(struct sched_export *sched, struct thread *woken, int64_t wall_time,
			  const char *words)
{
	struct tracks *tracks = sched->tracks;
	struct text *annotations = &sched->annotations;
	annotations->length = 0;
	packets_text_annotation(tracks->packets, annotations, "by", words);
	packets_slice(tracks->packets, SLICE_INSTANT, tracks_add_thread(tracks, woken)->track,
		      tracks_time(tracks, wall_time), "weft:woken", annotations->data,
		      annotations->length);
}

static void put_wake(struct sched_export *sched, const struct event *event, int64_t cpu)
{
	const struct trace_state *state = sched->state;
	const struct type_info *info = state->info;
	struct waker waker = info->kind == EVENT_KIND_WAKEUP_NEW ?
				     (struct waker){ WAKE_TASK, state->thread, "" } :
				     waker_find(event, info, state->thread, state->change.cpu);
	const struct thread *by = waker.thread;
	struct ftrace_wake wake = {
		info->kind == EVENT_KIND_WAKEUP ? FTRACE_WAKEUP : FTRACE_WAKING,
		export_task(sched, event, SCHED_FIELD_TID)->task,
		sched_field_number(info, event, SCHED_FIELD_TARGET_CPU, 0) + cpu - event->cpu,
		by ? tracks_id(sched->tracks, info->recording, by->pid_ns, by->tid) : 0,
	};
	packets_wake(sched->tracks->packets, cpu, tracks_time(sched->tracks, event->wall_time),
		     &wake);
	struct thread *woken = named_thread(sched, event, SCHED_FIELD_TID);
	if (info->kind == EVENT_KIND_WAKING && waker_is_interrupt(&waker) && woken) {
		scoped_free char *words = waker_describe_interrupt(&waker);
		put_interrupt(sched, woken, event->wall_time, words);
	}
}

void sched_export_put(struct sched_export *sched, const struct event *event)
{
	(sched->state->info->kind == EVENT_KIND_SWITCH ? put_switch : put_wake)(
		sched, event, sched_export_cpu(sched, event));
}

bool sched_export_concerns_wanted_process(const struct sched_export *sched,
					  const struct event *event)
{
	const struct thread *thread = named_thread(sched, event,
						   sched->state->info->kind == EVENT_KIND_SWITCH ?
							   SCHED_FIELD_NEXT_TID :
							   SCHED_FIELD_TID);
	return thread && is_of_wanted_process(sched, thread);
}
