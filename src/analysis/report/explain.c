#include "analysis/report/explain.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/state/wakers.h"
#include "base/escape.h"

#define SLEEP_TIMER "its timer"

enum { CAUSES_MAX = 64, TIMELINE_ITEMS_MAX = 2000, MARKS_MAX = 200 };

/* Follows the thread of one slow instance through the instance's time. */
struct instance_tracker {
	struct slow_instance *slow;
	int64_t end;   /* the wall time at which the instance ends */
	int64_t until; /* the wall time up to which its events are needed */
	enum task_state state;
	int64_t since; /* the wall time up to which causes have been counted */
	struct pause_period period;
	/* The thread in a recording that has its states, or NULL. */
	const struct thread *sched_thread;
	struct pauses unknown_times; /* the times that this recording does not cover */
	int64_t tid;		     /* the machine's id for the thread, or -1 */
	/* The CPU that the thread was preempted on, or NULL. */
	const struct cpu_state *preempted_on;
	const char *syscall;
	char *waker; /* describes what ended the present sleep, or NULL */
	enum wake_source source;
	/*
	 * The index plus 1 of the cause of this system call's last wait, if its waker is unknown.
	 */
	size_t unsure_cause;
	uint64_t unsure_duration;  /* the length of that wait */
	size_t marks;		   /* how many plain events have been offered to the timeline */
	struct string_map samples; /* counts, by function */
};

struct explainer {
	struct report *report;
	struct trace_state state;
	struct printer printer;
};

static struct time_cause *find_cause(struct explanation *explanation, enum task_state state,
				     const char *syscall, const char *by, enum wake_source source)
{
	for (size_t i = 0; i < explanation->cause_count; i++) {
		struct time_cause *cause = &explanation->causes[i];
		if (cause->state == state && string_equal(cause->syscall, syscall) &&
		    string_equal(cause->by, by) && cause->source == source)
			return cause;
	}
	if (explanation->cause_count >= CAUSES_MAX && by)
		return find_cause(explanation, state, syscall, NULL, WAKE_UNKNOWN);
	struct time_cause *cause = array_push(explanation->causes, explanation->cause_count);
	*cause = (struct time_cause){ state, string_copy(syscall), string_copy(by),
				      .source = source };
	return cause;
}

static void mark_steps(struct explanation *explanation, uint64_t duration, enum task_state state,
		       uint64_t from, uint64_t to)
{
	uint64_t step = duration / TIMELINE_STEPS + 1;
	for (uint64_t i = from / step; i < TIMELINE_STEPS && i * step < to; i++)
		explanation->steps[i][state] += MIN(to, (i + 1) * step) - MAX(from, i * step);
}

/*
 * Adds the time from `tracker->since` to `time` to the cause that the thread's state, its system
 * call and `by` make up. `by` is the waker or the task that had the CPU, or NULL.
 */
static void account_until(struct instance_tracker *tracker, int64_t time, const char *by)
{
	const struct pair_instance *instance = &tracker->slow->instance;
	struct explanation *explanation = tracker->slow->explanation;
	time = MIN(time, tracker->end);
	if (time <= tracker->since)
		return;
	uint64_t duration = (uint64_t)time - tracker->since,
		 offset = (uint64_t)tracker->since - instance->begin;
	explanation->spent[tracker->state] += duration;
	mark_steps(explanation, instance->duration, tracker->state, offset, offset + duration);
	struct time_cause *cause =
		find_cause(explanation, tracker->state,
			   tracker->state == TASK_WAITING ? NULL : tracker->syscall, by,
			   tracker->state == TASK_BLOCKED && by ? tracker->source : WAKE_UNKNOWN);
	if (tracker->state == TASK_BLOCKED) {
		tracker->unsure_cause = cause->source ? 0 : cause - explanation->causes + 1;
		tracker->unsure_duration = duration;
	}
	cause->duration += duration;
	cause->times++;
	tracker->since = time;
}

/*
 * Moves on to the pause, or the time between pauses, that contains `time`. From either end of a
 * pause, the thread's state is not known until an event shows it.
 */
static void enter_period(struct instance_tracker *tracker, int64_t time)
{
	if (!tracker->period.is_paused)
		account_until(tracker, tracker->period.until, NULL);
	tracker->state = TASK_UNKNOWN;
	tracker->syscall = NULL;
	free(take_ptr(&tracker->waker));
	tracker->slow->explanation->is_incomplete = true;
	tracker->period = pauses_period_at(&tracker->unknown_times, time);
}

static bool is_sleep_call(const char *syscall)
{
	return syscall && strstr(syscall, "nanosleep");
}

static void name_waker(const struct explainer *explainer, struct instance_tracker *tracker,
		       const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	// Only the first pass knows which threads the whole recording traces, and their names.
	const struct thread *known =
		trace_state_counterpart(&explainer->report->state, state->thread);
	state->thread->is_traced |= known && thread_has_states(known);
	struct waker waker = waker_find(event, state->info, state->thread, state->change.cpu);
	free(take_ptr(&tracker->waker));
	tracker->source = waker.source;
	if (waker.source == WAKE_TIMER && is_sleep_call(tracker->syscall)) {
		tracker->waker = xstrdup(SLEEP_TIMER);
	} else if (waker_is_interrupt(&waker)) {
		tracker->waker = waker_describe_interrupt(&waker);
	} else if (waker.thread && waker.thread->tid > 0) {
		scoped_free char *title = thread_title(known ? known : waker.thread);
		// A thread wakes the one that joins it in the last microseconds of its exit.
		const struct task *task = waker.thread->task;
		bool is_plain = waker.source == WAKE_TASK ||
				(task && task->is_exiting &&
				 threads_share_process(waker.thread, tracker->sched_thread));
		tracker->waker = xasprintf("%s%s", title, is_plain ? "" : OR_AN_INTERRUPT);
	}
}

/*
 * Credits the last wait to the thread's timer. A sleep that has run its full time was ended by its
 * timer, even if the wake-up did not say so.
 */
static void credit_timer(struct instance_tracker *tracker)
{
	struct explanation *explanation = tracker->slow->explanation;
	struct time_cause *timer =
		find_cause(explanation, TASK_BLOCKED, tracker->syscall, SLEEP_TIMER, WAKE_TIMER);
	timer->duration += tracker->unsure_duration;
	timer->times++;
	struct time_cause *unsure = &explanation->causes[tracker->unsure_cause - 1];
	unsure->duration -= tracker->unsure_duration;
	if (--unsure->times)
		return;
	free(unsure->syscall);
	free(unsure->by);
	*unsure = explanation->causes[--explanation->cause_count];
}

static char *name_holder(const struct instance_tracker *tracker, const struct task *leaving)
{
	const struct task *known = map_get(&tracker->sched_thread->recording->tasks, leaving->tid);
	return leaving->tid ? task_title(known ? known : leaving) : NULL;
}

/*
 * Accounts for a wait for a CPU up to when the CPU's last task came. That task is blamed only for
 * the time since then, and the one before it for its own time.
 */
static void account_before_last_holder(struct instance_tracker *tracker,
				       const struct sched_change *change)
{
	if (!change->earlier)
		return;
	scoped_free char *holder = name_holder(tracker, change->earlier);
	account_until(tracker, change->earlier_since, NULL);
	account_until(tracker, change->cpu->previous_since, holder);
}

static void track_sched_change(const struct explainer *explainer, struct instance_tracker *tracker,
			       const struct event *event)
{
	const struct type_info *info = explainer->state.info;
	const struct sched_change *change = &explainer->state.change;
	int64_t tid = tracker->tid;
	if (change->leaving && change->leaving->tid == tid) {
		tracker->state = tracker->state == TASK_RUNNING ? TASK_RUNNING : TASK_UNKNOWN;
		account_until(tracker, event->wall_time, NULL);
		tracker->state = change->leaving->state;
		tracker->preempted_on = tracker->state == TASK_WAITING ? change->cpu : NULL;
	} else if (change->leaving && change->coming->tid == tid) {
		scoped_free char *holder = tracker->state == TASK_WAITING ?
						   name_holder(tracker, change->leaving) :
						   NULL;
		if (tracker->state == TASK_WAITING)
			account_before_last_holder(tracker, change);
		tracker->state = tracker->state == TASK_RUNNING ? TASK_UNKNOWN : tracker->state;
		account_until(tracker, event->wall_time,
			      holder			     ? holder :
			      tracker->state == TASK_BLOCKED ? tracker->waker :
							       NULL);
		tracker->state = TASK_RUNNING;
		free(take_ptr(&tracker->waker));
	} else if (change->leaving && change->cpu == tracker->preempted_on &&
		   tracker->state == TASK_WAITING) {
		// Each task that has the CPU meanwhile is blamed for its own part of the wait.
		scoped_free char *holder = name_holder(tracker, change->leaving);
		account_until(tracker, event->wall_time, holder);
	} else if ((info->kind == EVENT_KIND_WAKING || info->kind == EVENT_KIND_WAKEUP) &&
		   sched_field_number(info, event, SCHED_FIELD_TID, -1) == tid) {
		// Only sched_waking is sure to be written in the waker's own context.
		if (info->kind == EVENT_KIND_WAKING || !tracker->waker)
			name_waker(explainer, tracker, event);
		if (change->ran_on_absent_cpu)
			tracker->state = TASK_UNKNOWN;
		if (tracker->state == TASK_BLOCKED || change->ran_on_absent_cpu) {
			account_until(tracker, event->wall_time,
				      change->ran_on_absent_cpu ? NULL : tracker->waker);
			tracker->state = TASK_WAITING;
		}
	}
}

static void take_sample(struct explainer *explainer, struct instance_tracker *tracker,
			const struct event *event)
{
	struct named_stack stack;
	scoped_text struct text function = { 0 };
	stack_read(&explainer->printer.stacks, event, STACK_USER, &stack);
	if (!stack.count)
		return;
	frame_describe(&function, stack.frames);
	struct string_map_entry *entry =
		string_map_enter(&tracker->samples, string_key(text_string(&function)));
	entry->value = (void *)((uintptr_t)entry->value + 1);
	tracker->slow->explanation->samples++;
}

static void add_timeline_item(struct instance_tracker *tracker, const char *name, int64_t begin,
			      uint64_t duration, bool is_syscall)
{
	struct explanation *explanation = tracker->slow->explanation;
	if (explanation->timeline_item_count < TIMELINE_ITEMS_MAX)
		*array_push(explanation->timeline_items, explanation->timeline_item_count) =
			(struct timeline_item){ escape_terminal_copy(name),
						(uint64_t)begin - tracker->slow->instance.begin,
						duration, is_syscall };
}

static bool is_of_recording(const struct recording_state *recording, const struct thread *thread)
{
	return thread && recording->info->index == thread->recording->info->index;
}

/*
 * Updates the state and the system call by an event of the instance's own thread, in the recording
 * that has the thread's states.
 */
static void track_state(struct explainer *explainer, struct instance_tracker *tracker,
			const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	const struct pair_type *call = thread_syscall(state->thread, tracker->period.since);
	const char *syscall = call ? pair_syscall_name(call) : NULL;
	if (tracker->state != TASK_RUNNING && state->is_running &&
	    event->wall_time >= explainer->report->state.whole_from) {
		// The switch by which the thread came back is missing.
		tracker->state = TASK_UNKNOWN;
		account_until(tracker, event->wall_time, NULL);
		tracker->state = TASK_RUNNING;
	}
	if (syscall != tracker->syscall && tracker->state == TASK_RUNNING)
		account_until(tracker, event->wall_time, NULL);
	if (syscall != tracker->syscall) {
		const struct pair_instance *ended = state->ended;
		if (tracker->unsure_cause && is_sleep_call(tracker->syscall) && ended &&
		    ended->type->kind == PAIR_SYSCALL && ended->has_ret && !ended->ret)
			credit_timer(tracker);
		tracker->unsure_cause = 0;
	}
	tracker->syscall = syscall;
}

/* Takes an event of the instance's own thread: its state, its sample, and its timeline item. */
static void track_own_event(struct explainer *explainer, struct instance_tracker *tracker,
			    const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	const struct pair_instance *instance = &tracker->slow->instance, *inner = state->ended;
	if (!tracker->sched_thread ||
	    is_of_recording(state->info->recording, tracker->sched_thread))
		track_state(explainer, tracker, event);
	if (state->info->kind == EVENT_KIND_SAMPLE)
		take_sample(explainer, tracker, event);
	if (!explainer->report->options->wants_timelines)
		return;
	if (inner && inner->is_nested && inner->begin > instance->begin &&
	    inner->duration > instance->duration / (2 * (uint64_t)TIMELINE_STEPS))
		add_timeline_item(tracker, inner->type->name, inner->begin, inner->duration,
				  inner->type->kind == PAIR_SYSCALL);
	else if (!event->type->selectors && !state->info->begins && !state->info->ends &&
		 tracker->marks++ < MARKS_MAX)
		add_timeline_item(tracker, event->type->name, event->wall_time, 0, false);
}

static void track(struct explainer *explainer, struct instance_tracker *tracker,
		  const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	struct slow_instance *slow = tracker->slow;
	const struct thread *thread = slow->instance.thread;
	const struct recording_state *recording = trace_state_recording(state, event);
	bool has_states = is_of_recording(recording, tracker->sched_thread);
	if (!has_states && !is_of_recording(recording, thread))
		return;
	if (!event->type) {
		slow->explanation->is_incomplete |= loss_leaves_gap(event) &&
						    loss_end(event) >= slow->instance.begin;
		return;
	}
	if (event->wall_time < slow->instance.begin)
		return;
	slow->explanation->is_incomplete |= event->gap == GAP_DAMAGE;
	if (event->wall_time >= tracker->period.until)
		enter_period(tracker, event->wall_time);
	bool is_own = state->thread->tid == thread->tid && state->thread->pid_ns == thread->pid_ns;
	if (!slow->fields && state->begun && event->wall_time == slow->instance.begin &&
	    (is_own || state->thread->tid < 0) &&
	    strcmp(state->begun->type->name, slow->instance.type->name) == 0) {
		struct text fields = { 0 };
		print_fields(&explainer->printer, &fields, event);
		slow->fields = text_take(&fields);
	}
	if (is_own && !slow->instance.ends_on_other_thread && thread->tid >= 0)
		track_own_event(explainer, tracker, event);
	// Several tasks may have had this id in the container, one after the other.
	if (is_own && has_states && state->info->kind == EVENT_KIND_SWITCH && thread->pid_ns)
		tracker->tid = state->change.leaving->tid;
	if (state->info->kind && has_states)
		track_sched_change(explainer, tracker, event);
}

static int by_length(const void *left, const void *right)
{
	const struct time_cause *a = left, *b = right;
	return (a->duration < b->duration) - (a->duration > b->duration);
}

/* Orders timeline items by their starts, with an outer item before those inside it. */
static int by_offset(const void *left, const void *right)
{
	const struct timeline_item *a = left, *b = right;
	return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset) :
					(a->duration < b->duration) - (a->duration > b->duration);
}

static void tracker_finish(struct instance_tracker *tracker)
{
	struct explanation *explanation = tracker->slow->explanation;
	if (tracker->period.is_paused || tracker->period.until < tracker->end)
		enter_period(tracker, tracker->end);
	account_until(tracker, tracker->end, NULL);
	for (size_t i = 0; i < explanation->cause_count; i++) {
		scoped_free char *raw = explanation->causes[i].syscall;
		explanation->causes[i].syscall = raw ? escape_terminal_copy(raw) : NULL;
	}
	if (explanation->causes)
		qsort(explanation->causes, explanation->cause_count, sizeof(struct time_cause),
		      by_length);
	if (explanation->timeline_items)
		qsort(explanation->timeline_items, explanation->timeline_item_count,
		      sizeof(struct timeline_item), by_offset);
	string_map_for_each (entry, &tracker->samples) {
		if ((uintptr_t)entry->value > explanation->hot_samples) {
			explanation->hot_samples = (uintptr_t)entry->value;
			free(explanation->hot_function);
			explanation->hot_function = escape_terminal_copy(entry->key);
		}
	}
	string_map_destroy(&tracker->samples, NULL);
	free(tracker->waker);
	pauses_destroy(&tracker->unknown_times);
}

/*
 * Returns the instance's thread in a recording that has its scheduler states, or NULL. It prefers
 * the instance's own recording, and then the one that covers most of the instance.
 */
static const struct thread *find_sched_thread(const struct trace_state *state,
					      const struct pair_instance *instance)
{
	const struct thread *thread = instance->thread, *best = NULL;
	// The pair went on without its first thread, so that thread's time does not explain it.
	if (instance->ends_on_other_thread ||
	    (instance->is_unfinished && thread->ended_at >= instance->begin &&
	     !recording_state_was_killed_at(thread->recording, thread->ended_at)))
		return NULL;
	if (thread_has_states(thread))
		return thread;
	uint64_t most = 0;
	for (size_t i = 0; i < state->recording_count; i++) {
		const struct recording_state *recording = &state->recordings[i];
		const struct thread *counterpart = thread_counterpart(recording, thread);
		int64_t from = MAX(recording->first, instance->begin),
			to = MIN(recording->end, instance->end);
		if (counterpart && threads_are_same(counterpart, thread) &&
		    thread_has_states(counterpart) && from < to && (uint64_t)to - from > most) {
			best = counterpart;
			most = (uint64_t)to - from;
		}
	}
	return best;
}

static struct pauses find_unknown_times(const struct thread *sched_thread, const struct thread *own)
{
	struct pauses unknown_times = { 0 };
	if (!sched_thread)
		return unknown_times;
	const struct recording_state *recording = sched_thread->recording;
	pauses_add(&unknown_times, &recording->info->gaps);
	if (sched_thread != own) {
		*array_push(unknown_times.items, unknown_times.count) =
			(struct pause){ INT64_MIN, recording->first };
		*array_push(unknown_times.items, unknown_times.count) =
			(struct pause){ recording->end, INT64_MAX };
		pauses_merge(&unknown_times);
	}
	return unknown_times;
}

static struct instance_tracker tracker_begin(const struct report *report,
					     struct slow_instance *slow)
{
	const struct pair_instance *instance = &slow->instance;
	struct explanation *explanation = slow->explanation = xcalloc(1, sizeof(*explanation));
	const struct recording_state *own = instance->thread->recording;
	const struct thread *sched_thread = find_sched_thread(&report->state, instance);
	const struct recording_state *recording = sched_thread ? sched_thread->recording : own;
	explanation->has_states = sched_thread;
	explanation->is_incomplete = instance->begin < report->state.whole_from ||
				     (sched_thread && scheduler_lacks_a_cpu(recording));
	int64_t end = (int64_t)((uint64_t)instance->begin + instance->duration);
	bool needs_all = explanation->has_states || report->options->wants_timelines ||
			 report->is_sampled;
	// The thread was running when the instance began. But if the trace begins later, it cannot
	// say for how long.
	bool is_seen = instance->begin >= MAX(recording->first, report->state.whole_from);
	struct pauses unknown_times = find_unknown_times(sched_thread, instance->thread);
	return (struct instance_tracker){ slow,
					  end,
					  needs_all ? end : instance->begin,
					  is_seen ? TASK_RUNNING : TASK_UNKNOWN,
					  .since = instance->begin,
					  .period =
						  pauses_period_at(&unknown_times, instance->begin),
					  .sched_thread = sched_thread,
					  .unknown_times = unknown_times,
					  .tid = sched_thread ? sched_thread->task->tid : -1 };
}

/* Returns the earliest start of the instances that still need events at `now`, or INT64_MAX. */
static int64_t next_needed(const struct instance_tracker *trackers, size_t count, int64_t now)
{
	int64_t next = INT64_MAX;
	for (size_t i = 0; i < count; i++)
		if (trackers[i].until >= now)
			next = MIN(next, trackers[i].slow->instance.begin);
	return next;
}

static void read_instances(struct explainer *explainer, struct reader *reader,
			   struct instance_tracker *trackers, size_t count)
{
	int64_t skipped_to = INT64_MIN;
	for (int64_t now = INT64_MIN, next;
	     (next = next_needed(trackers, count, now)) != INT64_MAX;) {
		if (next > now && next > skipped_to) {
			reader_skip(reader, skipped_to = next);
			trace_state_skip(&explainer->state, next);
		}
		const struct event *event = reader_next(reader);
		if (!event)
			break;
		now = event->wall_time;
		trace_state_take(&explainer->state, event, true);
		for (size_t i = 0; i < count && (now >= next || !event->type); i++)
			if (now <= trackers[i].until)
				track(explainer, &trackers[i], event);
	}
}

void report_explain(struct report *report)
{
	if (!report->slow_count)
		return;
	scoped_free struct instance_tracker *trackers =
		xcalloc(report->slow_count, sizeof(*trackers));
	for (size_t i = 0; i < report->slow_count; i++)
		trackers[i] = tracker_begin(report, report->slowest[i]);
	struct reader *reader = reader_reopen(report->printer.reader);
	struct explainer explainer = {
		report,
		.printer = { reader, .stacks = { reader, .keeps_mangling =
								 report->options->keeps_mangling } }
	};
	// This fails only if the trace has changed, and the instances then go unexplained.
	struct error *err = trace_state_init(&explainer.state, reader,
					     &report->options->custom_pairs,
					     report->options->keeps_mangling);
	if (!err)
		read_instances(&explainer, reader, trackers, report->slow_count);
	for (size_t i = 0; i < report->slow_count; i++) {
		trackers[i].slow->explanation->has_states &= !err;
		tracker_finish(&trackers[i]);
	}
	error_destroy(err);
	printer_destroy(&explainer.printer);
	trace_state_destroy(&explainer.state);
	reader_destroy(reader);
}
