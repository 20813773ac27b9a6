/* Reads the times of the slowest instances again, and follows their threads through them. */
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/report.h"
#include "base/escape.h"

enum { CAUSES_MAX = 64, PIECES_MAX = 2000, MARKS_MAX = 200 };

struct follower {
	struct slow *slow;
	int64_t end;   /* of the instance */
	int64_t until; /* of what is needed of it */
	enum task_state state;
	int64_t since;
	struct phase phase;
	int64_t tid; /* of its task */
	const char *syscall;
	char *waker;
	size_t marks;
	struct map samples; /* by the hash of their function */
};

struct sampled {
	char *function;
	uint64_t count;
};

struct explainer {
	struct report *report;
	struct story story;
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
				const char *syscall, const char *by)
{
	for (size_t i = 0; i < explanation->cause_count; i++) {
		struct cause *cause = &explanation->causes[i];
		if (cause->state == state && strings_equal(cause->syscall, syscall) &&
		    strings_equal(cause->by, by))
			return cause;
	}
	if (explanation->cause_count >= CAUSES_MAX && by)
		return find_cause(explanation, state, syscall, NULL);
	struct cause *cause = array_push(explanation->causes, explanation->cause_count);
	*cause = (struct cause){ state, string_copy(syscall), .by = string_copy(by) };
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
	struct cause *cause = find_cause(explanation, follower->state,
					 follower->state == TASK_WAITING ? NULL : follower->syscall,
					 by);
	cause->duration += duration;
	cause->times++;
	follower->since = time;
}

/* From either end of a pause, the thread's state is not known until an event shows it. */
static void pass_phase(struct follower *follower, const struct reader *reader, int64_t time)
{
	if (!follower->phase.is_paused)
		spend(follower, follower->phase.until, NULL);
	follower->state = TASK_UNKNOWN;
	follower->syscall = NULL;
	free(take_ptr(&follower->waker));
	follower->slow->explanation->is_doubtful = true;
	follower->phase = pauses_phase(reader_kernel_pauses(reader), time);
}

static char *name_waker(const struct explainer *explainer, const struct follower *follower)
{
	const struct tasks *tasks = &explainer->report->story.tasks;
	const struct cpu_state *cpu = explainer->story.turn.cpu;
	const struct thread *waker = tasks_twin(tasks, explainer->story.thread);
	// Interrupts are in the trace only where they stop a task that is.
	bool is_certain = waker && !cpu->interrupts && thread_is_followed(tasks, waker);
	if (!is_certain && follower->syscall && strstr(follower->syscall, "nanosleep"))
		return xstrdup("its timer");
	scoped_free char *interrupt = escape_copy(cpu->interrupt);
	if (cpu->interrupts && *interrupt)
		return xasprintf("an interrupt (%s)", interrupt);
	if (cpu->interrupts || (waker && !waker->tid))
		return xstrdup("an interrupt");
	scoped_free char *title = waker && waker->tid > 0 ? thread_title(tasks, waker) : NULL;
	return !title	  ? NULL :
	       is_certain ? xstrdup(title) :
			    xasprintf("%s or an interrupt on its CPU", title);
}

static char *name_holder(const struct explainer *explainer, const struct task *leaving)
{
	const struct tasks *tasks = &explainer->report->story.tasks;
	const struct task *known = map_get(&tasks->tasks, leaving->tid);
	return leaving->tid ? task_title(tasks, known ? known : leaving) : NULL;
}

static void follow_turn(const struct explainer *explainer, struct follower *follower,
			const struct event *event)
{
	const struct meaning *meaning = explainer->story.meaning;
	const struct turn *turn = &explainer->story.turn;
	int64_t tid = follower->tid;
	if (turn->leaving && turn->leaving->tid == tid) {
		follower->state = follower->state == TASK_RUNNING ? TASK_RUNNING : TASK_UNKNOWN;
		spend(follower, event->wall_time, NULL);
		follower->state = turn->leaving->state;
	} else if (turn->leaving && turn->coming->tid == tid) {
		scoped_free char *holder = follower->state == TASK_WAITING ?
						   name_holder(explainer, turn->leaving) :
						   NULL;
		follower->state = follower->state == TASK_RUNNING ? TASK_UNKNOWN : follower->state;
		spend(follower, event->wall_time,
		      holder			      ? holder :
		      follower->state == TASK_BLOCKED ? follower->waker :
							NULL);
		follower->state = TASK_RUNNING;
		free(take_ptr(&follower->waker));
	} else if ((meaning->sense == SENSE_WAKING || meaning->sense == SENSE_WOKEN) &&
		   slot_number(meaning, event, SLOT_TID, -1) == tid) {
		// Only the first of the two is sure to be in the waker's own context.
		if (meaning->sense == SENSE_WAKING || !follower->waker) {
			free(follower->waker);
			follower->waker = name_waker(explainer, follower);
		}
		if (follower->state == TASK_BLOCKED) {
			spend(follower, event->wall_time, follower->waker);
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

/* For an event of the instance's own thread. */
static void follow_own(struct explainer *explainer, struct follower *follower,
		       const struct event *event)
{
	const struct story *story = &explainer->story;
	const struct instance *instance = &follower->slow->instance, *inner = story->ended;
	const struct pair_type *call = thread_syscall(story->thread, follower->phase.since);
	const char *syscall = call ? pair_call_name(call) : NULL;
	if (follower->state != TASK_RUNNING && story->is_running &&
	    event->wall_time >= explainer->report->whole_from) {
		// The switch by which it came back is missing.
		follower->state = TASK_UNKNOWN;
		spend(follower, event->wall_time, NULL);
		follower->state = TASK_RUNNING;
	}
	if (syscall != follower->syscall && follower->state == TASK_RUNNING)
		spend(follower, event->wall_time, NULL);
	follower->syscall = syscall;
	if (story->meaning->sense == SENSE_SAMPLE)
		take_sample(explainer, follower, event);
	if (!explainer->report->options->draws)
		return;
	if (inner && inner->is_nested && inner->begin > instance->begin &&
	    inner->duration > instance->duration / (2 * (uint64_t)TIMELINE_STEPS))
		add_piece(follower, inner->type->name, inner->begin, inner->duration,
			  inner->type->kind == PAIR_SYSCALL);
	else if (!event->is_kernel && !story->meaning->begins && !story->meaning->ends &&
		 follower->marks++ < MARKS_MAX)
		add_piece(follower, event->type->name, event->wall_time, 0, false);
}

static void follow(struct explainer *explainer, struct follower *follower,
		   const struct event *event)
{
	const struct story *story = &explainer->story;
	struct slow *slow = follower->slow;
	const struct thread *thread = slow->instance.thread;
	if (!event->type) {
		slow->explanation->is_doubtful |= loss_leaves_gap(event) &&
						  loss_end(event) >= slow->instance.begin;
		return;
	}
	if (event->wall_time < slow->instance.begin)
		return;
	slow->explanation->is_doubtful |= event->gap == GAP_DAMAGE;
	if (event->wall_time >= follower->phase.until)
		pass_phase(follower, story->tasks.reader, event->wall_time);
	bool is_own = story->thread->tid == thread->tid && story->thread->pid_ns == thread->pid_ns;
	if (!slow->fields && story->begun && event->wall_time == slow->instance.begin &&
	    (is_own || story->thread->tid < 0) &&
	    strcmp(story->begun->type->name, slow->instance.type->name) == 0) {
		struct text fields = { 0 };
		print_fields(&explainer->printer, &fields, event);
		slow->fields = text_take(&fields);
	}
	if (is_own && !slow->instance.has_moved && thread->tid >= 0)
		follow_own(explainer, follower, event);
	// A container's id may have been several tasks'.
	if (is_own && story->meaning->sense == SENSE_SWITCH && thread->pid_ns)
		follower->tid = story->turn.leaving->tid;
	if (story->meaning->sense && slow->explanation->has_states)
		follow_turn(explainer, follower, event);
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

static void follower_finish(struct follower *follower, const struct reader *reader)
{
	struct explanation *explanation = follower->slow->explanation;
	if (follower->phase.is_paused || follower->phase.until < follower->end)
		pass_phase(follower, reader, follower->end);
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
}

static struct follower follower_begin(const struct report *report, struct slow *slow)
{
	const struct instance *instance = &slow->instance;
	struct explanation *explanation = slow->explanation = xcalloc(1, sizeof(*explanation));
	explanation->has_states = !instance->has_moved &&
				  thread_is_followed(&report->story.tasks, instance->thread);
	explanation->is_doubtful = instance->begin < report->whole_from;
	int64_t end = (int64_t)((uint64_t)instance->begin + instance->duration);
	bool needs_all = explanation->has_states || report->options->draws || report->is_sampled;
	// It was running when it began, but a trace that begins later cannot say for how long.
	bool is_seen = instance->begin >= MAX(report->story.first, report->whole_from);
	const struct pauses *pauses = reader_kernel_pauses(report->printer.reader);
	return (struct follower){ slow,
				  end,
				  needs_all ? end : instance->begin,
				  is_seen ? TASK_RUNNING : TASK_UNKNOWN,
				  .since = instance->begin,
				  .phase = pauses_phase(pauses, instance->begin),
				  .tid = explanation->has_states ? instance->thread->task->tid :
								   -1 };
}

/* When the next that is unfinished begins, or INT64_MAX. */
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
			tasks_forget(&explainer->story.tasks, next);
		}
		const struct event *event = reader_next(reader);
		if (!event)
			break;
		now = event->wall_time;
		story_take(&explainer->story, event, true);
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
	struct error *err = story_init(&explainer.story, reader, &report->options->chosen,
				       report->options->keeps_mangling);
	if (!err)
		read_instances(&explainer, reader, followers, report->slow_count);
	for (size_t i = 0; i < report->slow_count; i++) {
		followers[i].slow->explanation->has_states &= !err;
		follower_finish(&followers[i], report->printer.reader);
	}
	error_destroy(err);
	printer_destroy(&explainer.printer);
	story_destroy(&explainer.story);
	reader_destroy(reader);
}
