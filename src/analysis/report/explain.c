/* Reads the times of the slowest instances again, and follows their threads through them. */
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/report/report.h"
#include "analysis/state/wakers.h"
#include "base/escape.h"

#define OWN_TIMER "its timer"

enum { CAUSES_MAX = 64, PIECES_MAX = 2000, MARKS_MAX = 200 };

struct follower {
	struct slow_instance *slow;
	int64_t end;   /* of the instance */
	int64_t until; /* of what is needed of it */
	enum task_state state;
	int64_t since;
	struct pause_period period;
	const struct thread *scheduled; /* its thread in a recording that follows that, or NULL */
	struct pauses blind;		/* when that recording does not */
	int64_t tid;			/* of its task */
	const struct cpu_state *preempted_on; /* while it waits there, or NULL */
	const char *syscall;
	char *waker;
	enum wake_source source;
	size_t unsure_cause; /* of this system call's last wait plus 1, if its waker is unknown */
	uint64_t unsure_duration;
	size_t marks;
	struct map samples; /* by the hash of their function */
};

struct sampled {
	char *function;
	uint64_t count;
};

struct explainer {
	struct report *report;
	struct trace_state state;
	struct printer printer;
};

void explanation_destroy(struct explanation *explanation)
{
	if (!explanation)
		return;
	for (size_t i = 0; i < explanation->cause_count; i++) {
		free(explanation->causes[i].syscall);
		free(explanation->causes[i].by);
	}
	for (size_t i = 0; i < explanation->piece_count; i++)
		free(explanation->pieces[i].name);
	free(explanation->causes);
	free(explanation->pieces);
	free(explanation->hot_function);
	free(explanation);
}

static struct cause *find_cause(struct explanation *explanation, enum task_state state,
				const char *syscall, const char *by, enum wake_source source)
{
	for (size_t i = 0; i < explanation->cause_count; i++) {
		struct cause *cause = &explanation->causes[i];
		if (cause->state == state && strings_equal(cause->syscall, syscall) &&
		    strings_equal(cause->by, by) && cause->source == source)
			return cause;
	}
	if (explanation->cause_count >= CAUSES_MAX && by)
		return find_cause(explanation, state, syscall, NULL, WAKE_UNKNOWN);
	struct cause *cause = array_push(explanation->causes, explanation->cause_count);
	*cause = (struct cause){ state, string_copy(syscall), string_copy(by), .source = source };
	return cause;
}

static void mark_steps(struct explanation *explanation, uint64_t duration, enum task_state state,
		       uint64_t from, uint64_t to)
{
	uint64_t step = duration / TIMELINE_STEPS + 1;
	for (uint64_t i = from / step; i < TIMELINE_STEPS && i * step < to; i++)
		explanation->steps[i][state] += MIN(to, (i + 1) * step) - MAX(from, i * step);
}

/* Ends the stretch that the thread has been in. by may be NULL. */
static void spend(struct follower *follower, int64_t time, const char *by)
{
	const struct instance *instance = &follower->slow->instance;
	struct explanation *explanation = follower->slow->explanation;
	time = MIN(time, follower->end);
	if (time <= follower->since)
		return;
	uint64_t duration = (uint64_t)time - follower->since,
		 offset = (uint64_t)follower->since - instance->begin;
	explanation->spent[follower->state] += duration;
	mark_steps(explanation, instance->duration, follower->state, offset, offset + duration);
	struct cause *cause =
		find_cause(explanation, follower->state,
			   follower->state == TASK_WAITING ? NULL : follower->syscall, by,
			   follower->state == TASK_BLOCKED && by ? follower->source : WAKE_UNKNOWN);
	if (follower->state == TASK_BLOCKED) {
		follower->unsure_cause = cause->source ? 0 : cause - explanation->causes + 1;
		follower->unsure_duration = duration;
	}
	cause->duration += duration;
	cause->times++;
	follower->since = time;
}

/* From either end of a pause, the thread's state is not known until an event shows it. */
static void pass_phase(struct follower *follower, int64_t time)
{
	if (!follower->period.is_paused)
		spend(follower, follower->period.until, NULL);
	follower->state = TASK_UNKNOWN;
	follower->syscall = NULL;
	free(take_ptr(&follower->waker));
	follower->slow->explanation->is_doubtful = true;
	follower->period = pauses_period_at(&follower->blind, time);
}

static bool is_sleep_call(const char *syscall)
{
	return syscall && strstr(syscall, "nanosleep");
}

static void name_waker(const struct explainer *explainer, struct follower *follower,
		       const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	// The first reading knows which threads the whole recording follows, and their names.
	const struct thread *known = trace_state_twin(&explainer->report->state, state->thread);
	state->thread->is_traced |= known && thread_is_followed(known);
	struct waker waker = waker_find(event, state->info, state->thread, state->change.cpu);
	free(take_ptr(&follower->waker));
	follower->source = waker.source;
	if (waker.source == WAKE_TIMER && is_sleep_call(follower->syscall)) {
		follower->waker = xstrdup(OWN_TIMER);
	} else if (waker_is_interrupt(&waker)) {
		follower->waker = waker_describe_interrupt(&waker);
	} else if (waker.thread && waker.thread->tid > 0) {
		scoped_free char *title = thread_title(known ? known : waker.thread);
		// A thread wakes the one that joins it in the last microseconds of its exit.
		const struct task *task = waker.thread->task;
		bool is_plain = waker.source == WAKE_TASK ||
				(task && task->is_exiting &&
				 threads_share_process(waker.thread, follower->scheduled));
		follower->waker = xasprintf("%s%s", title, is_plain ? "" : OR_AN_INTERRUPT);
	}
}

/* A sleep that has run its full time was ended by its timer, though the wake-up did not say so. */
static void credit_timer(struct follower *follower)
{
	struct explanation *explanation = follower->slow->explanation;
	struct cause *timer =
		find_cause(explanation, TASK_BLOCKED, follower->syscall, OWN_TIMER, WAKE_TIMER);
	timer->duration += follower->unsure_duration;
	timer->times++;
	struct cause *unsure = &explanation->causes[follower->unsure_cause - 1];
	unsure->duration -= follower->unsure_duration;
	if (--unsure->times)
		return;
	free(unsure->syscall);
	free(unsure->by);
	*unsure = explanation->causes[--explanation->cause_count];
}

static char *name_holder(const struct follower *follower, const struct task *leaving)
{
	const struct task *known = map_get(&follower->scheduled->tasks->tasks, leaving->tid);
	return leaving->tid ? task_title(known ? known : leaving) : NULL;
}

/* After a wake-up, the task that had the CPU last answers only for the time since it came. */
static void spend_before_last_holder(struct follower *follower, const struct sched_change *change)
{
	if (!change->earlier)
		return;
	scoped_free char *holder = name_holder(follower, change->earlier);
	spend(follower, change->earlier_since, NULL);
	spend(follower, change->cpu->left_since, holder);
}

static void follow_change(const struct explainer *explainer, struct follower *follower,
			  const struct event *event)
{
	const struct type_info *info = explainer->state.info;
	const struct sched_change *change = &explainer->state.change;
	int64_t tid = follower->tid;
	if (change->leaving && change->leaving->tid == tid) {
		follower->state = follower->state == TASK_RUNNING ? TASK_RUNNING : TASK_UNKNOWN;
		spend(follower, event->wall_time, NULL);
		follower->state = change->leaving->state;
		follower->preempted_on = follower->state == TASK_WAITING ? change->cpu : NULL;
	} else if (change->leaving && change->coming->tid == tid) {
		scoped_free char *holder = follower->state == TASK_WAITING ?
						   name_holder(follower, change->leaving) :
						   NULL;
		if (follower->state == TASK_WAITING)
			spend_before_last_holder(follower, change);
		follower->state = follower->state == TASK_RUNNING ? TASK_UNKNOWN : follower->state;
		spend(follower, event->wall_time,
		      holder			      ? holder :
		      follower->state == TASK_BLOCKED ? follower->waker :
							NULL);
		follower->state = TASK_RUNNING;
		free(take_ptr(&follower->waker));
	} else if (change->leaving && change->cpu == follower->preempted_on &&
		   follower->state == TASK_WAITING) {
		// Each task that has the CPU meanwhile answers for its own part of the wait.
		scoped_free char *holder = name_holder(follower, change->leaving);
		spend(follower, event->wall_time, holder);
	} else if ((info->kind == EVENT_KIND_WAKING || info->kind == EVENT_KIND_WOKEN) &&
		   sched_field_number(info, event, SCHED_FIELD_TID, -1) == tid) {
		// Only the first of the two is sure to be in the waker's own context.
		if (info->kind == EVENT_KIND_WAKING || !follower->waker)
			name_waker(explainer, follower, event);
		if (change->has_run_elsewhere)
			follower->state = TASK_UNKNOWN;
		if (follower->state == TASK_BLOCKED || change->has_run_elsewhere) {
			spend(follower, event->wall_time,
			      change->has_run_elsewhere ? NULL : follower->waker);
			follower->state = TASK_WAITING;
		}
	}
}

static void take_sample(struct explainer *explainer, struct follower *follower,
			const struct event *event)
{
	struct named_stack stack;
	scoped_text struct text function = { 0 };
	stack_read(&explainer->printer.stacks, event, STACK_USER, &stack);
	if (!stack.count)
		return;
	frame_describe(&function, stack.frames);
	uint64_t key = text_hash(text_string(&function));
	struct sampled *sampled = map_get(&follower->samples, key);
	if (!sampled) {
		map_put(&follower->samples, key, sampled = xcalloc(1, sizeof(*sampled)));
		sampled->function = escape_copy(function.data);
	}
	sampled->count++;
	follower->slow->explanation->samples++;
}

static void add_piece(struct follower *follower, const char *name, int64_t begin, uint64_t duration,
		      bool is_syscall)
{
	struct explanation *explanation = follower->slow->explanation;
	if (explanation->piece_count < PIECES_MAX)
		*array_push(explanation->pieces, explanation->piece_count) =
			(struct piece){ escape_copy(name),
					(uint64_t)begin - follower->slow->instance.begin, duration,
					is_syscall };
}

static bool is_of_recording(const struct tasks *tasks, const struct thread *thread)
{
	return thread && tasks->recording->index == thread->tasks->recording->index;
}

/* For an event of the instance's own thread, in the recording that has its states. */
static void follow_state(struct explainer *explainer, struct follower *follower,
			 const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	const struct pair_type *call = thread_syscall(state->thread, follower->period.since);
	const char *syscall = call ? pair_call_name(call) : NULL;
	if (follower->state != TASK_RUNNING && state->is_running &&
	    event->wall_time >= explainer->report->state.whole_from) {
		// The switch by which it came back is missing.
		follower->state = TASK_UNKNOWN;
		spend(follower, event->wall_time, NULL);
		follower->state = TASK_RUNNING;
	}
	if (syscall != follower->syscall && follower->state == TASK_RUNNING)
		spend(follower, event->wall_time, NULL);
	if (syscall != follower->syscall) {
		const struct instance *ended = state->ended;
		if (follower->unsure_cause && is_sleep_call(follower->syscall) && ended &&
		    ended->type->kind == PAIR_SYSCALL && ended->has_ret && !ended->ret)
			credit_timer(follower);
		follower->unsure_cause = 0;
	}
	follower->syscall = syscall;
}

/* For an event of the instance's own thread. */
static void follow_own(struct explainer *explainer, struct follower *follower,
		       const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	const struct instance *instance = &follower->slow->instance, *inner = state->ended;
	if (!follower->scheduled || is_of_recording(state->info->tasks, follower->scheduled))
		follow_state(explainer, follower, event);
	if (state->info->kind == EVENT_KIND_SAMPLE)
		take_sample(explainer, follower, event);
	if (!explainer->report->options->draws)
		return;
	if (inner && inner->is_nested && inner->begin > instance->begin &&
	    inner->duration > instance->duration / (2 * (uint64_t)TIMELINE_STEPS))
		add_piece(follower, inner->type->name, inner->begin, inner->duration,
			  inner->type->kind == PAIR_SYSCALL);
	else if (!event->is_kernel && !state->info->begins && !state->info->ends &&
		 follower->marks++ < MARKS_MAX)
		add_piece(follower, event->type->name, event->wall_time, 0, false);
}

static void follow(struct explainer *explainer, struct follower *follower,
		   const struct event *event)
{
	const struct trace_state *state = &explainer->state;
	struct slow_instance *slow = follower->slow;
	const struct thread *thread = slow->instance.thread;
	const struct tasks *tasks = trace_state_tasks(state, event);
	bool has_states = is_of_recording(tasks, follower->scheduled);
	if (!has_states && !is_of_recording(tasks, thread))
		return;
	if (!event->type) {
		slow->explanation->is_doubtful |= loss_leaves_gap(event) &&
						  loss_end(event) >= slow->instance.begin;
		return;
	}
	if (event->wall_time < slow->instance.begin)
		return;
	slow->explanation->is_doubtful |= event->gap == GAP_DAMAGE;
	if (event->wall_time >= follower->period.until)
		pass_phase(follower, event->wall_time);
	bool is_own = state->thread->tid == thread->tid && state->thread->pid_ns == thread->pid_ns;
	if (!slow->fields && state->begun && event->wall_time == slow->instance.begin &&
	    (is_own || state->thread->tid < 0) &&
	    strcmp(state->begun->type->name, slow->instance.type->name) == 0) {
		struct text fields = { 0 };
		print_fields(&explainer->printer, &fields, event);
		slow->fields = text_take(&fields);
	}
	if (is_own && !slow->instance.has_moved && thread->tid >= 0)
		follow_own(explainer, follower, event);
	// A container's id may have been several tasks'.
	if (is_own && has_states && state->info->kind == EVENT_KIND_SWITCH && thread->pid_ns)
		follower->tid = state->change.leaving->tid;
	if (state->info->kind && has_states)
		follow_change(explainer, follower, event);
}

static int by_length(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	return (a->duration < b->duration) - (a->duration > b->duration);
}

/* An outer one goes before those inside it. */
static int by_place(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset) :
					(a->duration < b->duration) - (a->duration > b->duration);
}

static void follower_finish(struct follower *follower)
{
	struct explanation *explanation = follower->slow->explanation;
	if (follower->period.is_paused || follower->period.until < follower->end)
		pass_phase(follower, follower->end);
	spend(follower, follower->end, NULL);
	for (size_t i = 0; i < explanation->cause_count; i++) {
		scoped_free char *raw = explanation->causes[i].syscall;
		explanation->causes[i].syscall = raw ? escape_copy(raw) : NULL;
	}
	if (explanation->causes)
		qsort(explanation->causes, explanation->cause_count, sizeof(struct cause),
		      by_length);
	if (explanation->pieces)
		qsort(explanation->pieces, explanation->piece_count, sizeof(struct piece),
		      by_place);
	map_for_each (struct sampled, sampled, &follower->samples) {
		if (sampled->count > explanation->hot_samples) {
			explanation->hot_samples = sampled->count;
			string_set(&explanation->hot_function, sampled->function);
		}
		free(sampled->function);
	}
	map_destroy(&follower->samples, free);
	free(follower->waker);
	pauses_destroy(&follower->blind);
}

/* Prefers the instance's own recording, and then the one that has most of its time. */
static const struct thread *find_scheduled(const struct trace_state *state,
					   const struct instance *instance)
{
	const struct thread *thread = instance->thread, *best = NULL;
	// Such a pair lasts without its first thread, whose time is then not the pair's.
	if (instance->has_moved ||
	    (instance->is_unfinished && thread->ended_at >= instance->begin &&
	     !tasks_were_killed_at(thread->tasks, thread->ended_at)))
		return NULL;
	if (thread_is_followed(thread))
		return thread;
	uint64_t most = 0;
	for (size_t i = 0; i < state->recording_count; i++) {
		const struct tasks *tasks = &state->recordings[i];
		const struct thread *twin = tasks_twin(tasks, thread);
		int64_t from = MAX(tasks->first, instance->begin),
			to = MIN(tasks->end, instance->end);
		if (twin && threads_are_same(twin, thread) && thread_is_followed(twin) &&
		    from < to && (uint64_t)to - from > most) {
			best = twin;
			most = (uint64_t)to - from;
		}
	}
	return best;
}

static struct pauses find_blind_times(const struct thread *scheduled, const struct thread *own)
{
	struct pauses blind = { 0 };
	if (!scheduled)
		return blind;
	const struct tasks *tasks = scheduled->tasks;
	pauses_add(&blind, &tasks->recording->gaps);
	if (scheduled != own) {
		*array_push(blind.items, blind.count) = (struct pause){ INT64_MIN, tasks->first };
		*array_push(blind.items, blind.count) = (struct pause){ tasks->end, INT64_MAX };
		pauses_merge(&blind);
	}
	return blind;
}

static struct follower follower_begin(const struct report *report, struct slow_instance *slow)
{
	const struct instance *instance = &slow->instance;
	struct explanation *explanation = slow->explanation = xcalloc(1, sizeof(*explanation));
	const struct tasks *own = instance->thread->tasks;
	const struct thread *scheduled = find_scheduled(&report->state, instance);
	const struct tasks *tasks = scheduled ? scheduled->tasks : own;
	explanation->has_states = scheduled;
	explanation->is_doubtful = instance->begin < report->state.whole_from ||
				   (scheduled && tasks_lack_a_cpu(tasks));
	int64_t end = (int64_t)((uint64_t)instance->begin + instance->duration);
	bool needs_all = explanation->has_states || report->options->draws || report->is_sampled;
	// It was running when it began, but a trace that begins later cannot say for how long.
	bool is_seen = instance->begin >= MAX(tasks->first, report->state.whole_from);
	struct pauses blind = find_blind_times(scheduled, instance->thread);
	return (struct follower){ slow,
				  end,
				  needs_all ? end : instance->begin,
				  is_seen ? TASK_RUNNING : TASK_UNKNOWN,
				  .since = instance->begin,
				  .period = pauses_period_at(&blind, instance->begin),
				  .scheduled = scheduled,
				  .blind = blind,
				  .tid = scheduled ? scheduled->task->tid : -1 };
}

/* When the next that is still to be read begins, or INT64_MAX. */
static int64_t next_needed(const struct follower *followers, size_t count, int64_t now)
{
	int64_t next = INT64_MAX;
	for (size_t i = 0; i < count; i++)
		if (followers[i].until >= now)
			next = MIN(next, followers[i].slow->instance.begin);
	return next;
}

static void read_instances(struct explainer *explainer, struct reader *reader,
			   struct follower *followers, size_t count)
{
	int64_t skipped_to = INT64_MIN;
	for (int64_t now = INT64_MIN, next;
	     (next = next_needed(followers, count, now)) != INT64_MAX;) {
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
			if (now <= followers[i].until)
				follow(explainer, &followers[i], event);
	}
}

void report_explain(struct report *report)
{
	if (!report->slow_count)
		return;
	scoped_free struct follower *followers = xcalloc(report->slow_count, sizeof(*followers));
	for (size_t i = 0; i < report->slow_count; i++)
		followers[i] = follower_begin(report, report->slowest[i]);
	struct reader *reader = reader_again(report->printer.reader);
	struct explainer explainer = {
		report,
		.printer = { reader, .stacks = { reader, .keeps_mangling =
								 report->options->keeps_mangling } }
	};
	// The trace has changed if this fails, and the instances go unexplained.
	struct error *err = trace_state_init(&explainer.state, reader, &report->options->chosen,
					     report->options->keeps_mangling);
	if (!err)
		read_instances(&explainer, reader, followers, report->slow_count);
	for (size_t i = 0; i < report->slow_count; i++) {
		followers[i].slow->explanation->has_states &= !err;
		follower_finish(&followers[i]);
	}
	error_destroy(err);
	printer_destroy(&explainer.printer);
	trace_state_destroy(&explainer.state);
	reader_destroy(reader);
}
