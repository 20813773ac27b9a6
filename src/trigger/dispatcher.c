#include "trigger/dispatcher.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/query/operands.h"
#include "analysis/query/trace_filter.h"
#include "base/escape.h"
#include "ctf/read/reader.h"
#include "event/loss.h"
#include "trigger/exec_launcher.h"
#include "trigger/name_expiry.h"

/*
 * A writer that is preempted between reading the clock and writing to its ring delivers its event
 * late. That is likely only when there are many events, so only then are events held back for this
 * long, to keep them in order.
 */
#define HOLD_BACK (20 * NS_PER_MS)
enum { MANY_EVENTS = 100, WAITING_MAX = 4096, BACKLOG_MAX = 16 << 20, WRITE_STEP = 64 << 10 };

struct armed_trigger {
	struct trigger *trigger;
	struct rules rules; /* the rule that tells its events from the other triggers' */
	struct trace_filter *trace_filter;
	struct evaluator *evaluators;
	struct capture *captures;
};

/* The actions that remain to be carried out for one hit. */
struct firing {
	const struct trigger *trigger;
	size_t next; /* the index of the first action that remains */
	uint64_t due;
	struct text line, json;
	bool has_trace_member;
};

struct dispatcher {
	struct dispatcher_options options;
	struct printer json_printer;
	struct armed_trigger *armed;
	struct rule everything;
	int launcher_fd;
	struct firing *waiting;
	size_t waiting_count;
	struct recorder *recording;
	uint64_t last_part_at; /* when the latest snapshot or chunk ended */
	char *last_part_path;
	uint64_t recent_since;
	unsigned recent_events;
	uint64_t holds_until;
	uint64_t names_expired_at;
	int64_t epoch_offset;	   /* from the trace clock to the date, as of the latest event */
	uint64_t unreported_drops; /* lines dropped since the last line that was printed */
	struct dispatcher_totals totals;
};

struct error *dispatcher_create(const struct dispatcher_options *options, struct dispatcher **ret)
{
	const struct triggers *triggers = options->triggers;
	int launcher_fd = -1;
	struct error *err = triggers_have_action(triggers, ACTION_EXEC) ?
				    exec_launcher_start(&launcher_fd) :
				    NULL;
	struct dispatcher *dispatcher = *ret = xcalloc(1, sizeof(*dispatcher));
	*dispatcher = (struct dispatcher){ *options,
					   { options->reader, .json = true,
					     .stacks.reader = options->reader },
					   xcalloc(triggers->count, sizeof(*dispatcher->armed)),
					   { .level_max = LEVEL_LAST, .selects_everything = true },
					   .launcher_fd = launcher_fd };
	for (size_t i = 0; i < triggers->count; i++) {
		struct armed_trigger *armed = &dispatcher->armed[i];
		const struct formulas *captures = &triggers->items[i].captures;
		*armed = (struct armed_trigger){
			&triggers->items[i],
			{ .items = triggers->count > 1 ? &options->rules->items[i] :
							 &dispatcher->everything,
			  .count = 1 },
			NULL,
			xcalloc(captures->count, sizeof(*armed->evaluators)),
			xcalloc(captures->count, sizeof(*armed->captures))
		};
		armed->trace_filter =
			trace_filter_create(&armed->rules, options->reader, captures->count);
		for (size_t j = 0; j < captures->count; j++)
			armed->evaluators[j] = (struct evaluator){ &captures->items[j],
								   .reader = options->reader };
	}
	return err;
}

static void firing_destroy(struct firing *firing)
{
	text_destroy(&firing->line);
	text_destroy(&firing->json);
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
	if (!dispatcher)
		return;
	for (struct armed_trigger *armed = dispatcher->armed;
	     armed < dispatcher->armed + dispatcher->options.triggers->count; armed++) {
		for (size_t i = 0; i < armed->trigger->captures.count; i++)
			evaluator_destroy(&armed->evaluators[i]);
		trace_filter_destroy(armed->trace_filter);
		free(armed->evaluators);
		free(armed->captures);
	}
	for (size_t i = 0; i < dispatcher->waiting_count; i++)
		firing_destroy(&dispatcher->waiting[i]);
	printer_destroy(&dispatcher->options.printer);
	printer_destroy(&dispatcher->json_printer);
	close_indirect(&dispatcher->launcher_fd);
	free(dispatcher->waiting);
	free(dispatcher->last_part_path);
	free(dispatcher->armed);
	free(dispatcher);
}

static void evaluate_captures(struct dispatcher *dispatcher, struct armed_trigger *armed,
			      const struct event *event)
{
	size_t left = CAPTURES_SIZE_MAX;
	for (size_t i = 0; i < armed->trigger->captures.count; i++) {
		struct capture *capture = &armed->captures[i];
		*capture = (struct capture){ armed->trigger->captures.items[i].text,
					     .state = CAPTURE_UNAVAILABLE };
		if (!evaluator_run(&armed->evaluators[i], event, &capture->field, &capture->value))
			continue;
		size_t size =
			capture->field.type.size *
			(capture->field.type.shape == SHAPE_NUMBER ? 1 : capture->value.count);
		capture->state = size <= left ? CAPTURED : CAPTURE_TOO_LARGE;
		left -= size <= left ? size : 0;
		if (capture->state == CAPTURE_TOO_LARGE && !dispatcher->totals.too_large++)
			dispatcher->totals.first_too_large = capture->expression;
	}
}

static const char *name_trigger(const struct dispatcher *dispatcher,
				const struct armed_trigger *armed, const struct event_type *type)
{
	if (armed->trigger->name)
		return armed->trigger->name;
	const struct rules *rules =
		dispatcher->options.triggers->count > 1 ? &armed->rules : dispatcher->options.rules;
	const struct rule *rule = rules->items;
	while (rule + 1 < rules->items + rules->count && !rule_selects(rule, type, type->phase))
		rule++;
	return rule->text;
}

static void rotate_or_snapshot(struct dispatcher *dispatcher, struct firing *firing)
{
	// A snapshot or chunk that ended after this action was due has all that it would add.
	if (firing->due >= dispatcher->last_part_at) {
		dispatcher->last_part_at = clock_ns(CLOCK_MONOTONIC);
		free(dispatcher->last_part_path);
		if ((dispatcher->last_part_path =
			     recorder_rotate_or_snapshot(dispatcher->recording)))
			dispatcher->options.on_part(dispatcher->last_part_path);
	}
	if (!dispatcher->last_part_path || !firing->json.length || firing->has_trace_member)
		return;
	firing->has_trace_member = true;
	struct document document = document_reopen_json(&firing->json);
	document_text(&document, "trace", dispatcher->last_part_path);
	document_close(&document);
}

static void print_line(struct dispatcher *dispatcher, const struct text *line)
{
	bool is_full = dispatcher->options.out->length > BACKLOG_MAX;
	dispatcher->totals.not_printed += is_full;
	dispatcher->unreported_drops += is_full;
	if (!is_full)
		text_add(dispatcher->options.out, line->data, line->length);
}

static void print_loss(struct dispatcher *dispatcher, const struct event *loss)
{
	if (dispatcher->options.out->length > BACKLOG_MAX)
		dispatcher->unreported_drops += loss->lost;
	else
		print_event(&dispatcher->options.printer, dispatcher->options.out, loss, NULL);
}

/* Prints a loss for the lines that were dropped, once `out` has room again or at the very end. */
static void report_dropped(struct dispatcher *dispatcher, uint64_t time, bool is_last)
{
	if (!dispatcher->unreported_drops ||
	    (dispatcher->options.out->length > BACKLOG_MAX && !is_last))
		return;
	print_event(&dispatcher->options.printer, dispatcher->options.out,
		    &(struct event){ .time = time,
				     .wall_time = (int64_t)time + dispatcher->epoch_offset,
				     .lost = dispatcher->unreported_drops,
				     .loss_cause = LOSS_BUFFER_FULL },
		    NULL);
	dispatcher->unreported_drops = 0;
}

/*
 * Carries out a hit's remaining actions. With `stops_at_recording`, it stops before the first
 * action on the recording.
 */
static void do_actions(struct dispatcher *dispatcher, struct firing *firing,
		       bool stops_at_recording)
{
	for (; firing->next < firing->trigger->action_count; firing->next++) {
		const struct action *action = &firing->trigger->actions[firing->next];
		if (action->kind == ACTION_NOTIFY) {
			print_line(dispatcher, &firing->line);
		} else if (action->kind == ACTION_EXEC) {
			dispatcher->totals.not_run += !exec_launcher_run(
				dispatcher->launcher_fd, action->program, &firing->json);
		} else if (stops_at_recording) {
			return;
		} else if (action->kind == ACTION_START || action->kind == ACTION_STOP) {
			recorder_pause_recording(dispatcher->recording,
						 action->kind == ACTION_STOP);
			dispatcher->totals.is_stopped =
				action->kind == ACTION_STOP &&
				!triggers_have_action(dispatcher->options.triggers, ACTION_START);
		} else {
			rotate_or_snapshot(dispatcher, firing);
		}
	}
}

static bool acts_on_recording(const struct trigger *trigger)
{
	for (size_t i = 0; i < trigger->action_count; i++)
		if (trigger->actions[i].kind != ACTION_NOTIFY &&
		    trigger->actions[i].kind != ACTION_EXEC)
			return true;
	return false;
}

static void report_hit(struct dispatcher *dispatcher, size_t index, const struct event *event,
		       const struct trigger_hit *hit)
{
	scoped_text struct text line = { 0 };
	scoped_text struct text json = { 0 };
	print_event(&dispatcher->options.printer, &line, event, hit);
	print_event(&dispatcher->json_printer, &json, event, hit);
	dispatcher->options.on_hit(dispatcher->options.argument, index, event, &line, &json);
}

static void fire(struct dispatcher *dispatcher, struct armed_trigger *armed,
		 const struct event *event, uint64_t now)
{
	const struct trigger *trigger = armed->trigger;
	evaluate_captures(dispatcher, armed, event);
	bool is_hit = dispatcher->options.shows_hits || trigger->captures.count;
	struct trigger_hit hit = { is_hit ? name_trigger(dispatcher, armed, event->type) : NULL,
				   armed->captures, trigger->captures.count };
	if (dispatcher->options.on_hit) {
		report_hit(dispatcher, armed - dispatcher->armed, event, &hit);
		return;
	}
	struct firing firing = { trigger, .due = now + trigger->after };
	if (trigger_has_action(trigger, ACTION_NOTIFY))
		print_event(&dispatcher->options.printer, &firing.line, event,
			    is_hit ? &hit : NULL);
	if (trigger_has_action(trigger, ACTION_EXEC))
		print_event(&dispatcher->json_printer, &firing.json, event, &hit);
	// The actions ahead of the first one on the recording need not wait for it. But if a
	// trigger has no action on the recording, --after delays all of its actions.
	if (!trigger->after || acts_on_recording(trigger))
		do_actions(dispatcher, &firing, true);
	bool has_more = firing.next < trigger->action_count;
	dispatcher->totals.not_delayed += has_more && dispatcher->waiting_count == WAITING_MAX;
	if (has_more && dispatcher->waiting_count < WAITING_MAX)
		*array_push(dispatcher->waiting, dispatcher->waiting_count) = firing;
	else
		firing_destroy(&firing);
}

/* Carries out the waiting actions that are due. Returns when the next will be. */
static uint64_t do_what_is_due(struct dispatcher *dispatcher, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	size_t kept = 0;
	for (struct firing *firing = dispatcher->waiting;
	     firing < dispatcher->waiting + dispatcher->waiting_count; firing++) {
		if (firing->due > now) {
			next = MIN(next, firing->due);
			dispatcher->waiting[kept++] = *firing;
			continue;
		}
		do_actions(dispatcher, firing, false);
		firing_destroy(firing);
	}
	dispatcher->waiting_count = kept;
	return next;
}

/*
 * An exit that carries its entry's fields has passed a filter on their whole values, but may fail
 * the same filter here because they have been truncated. Returns the trigger that selects such an
 * exit if there is only one, and otherwise NULL.
 */
static struct armed_trigger *find_sole_trigger(struct dispatcher *dispatcher,
					       const struct event_type *type)
{
	if (type->phase < PHASE_EXIT || event_type_exit_field_count(type) == type->field_count)
		return NULL;
	struct armed_trigger *found = NULL;
	for (size_t i = 0; i < dispatcher->options.triggers->count; i++) {
		if (!rules_select_phase(&dispatcher->armed[i].rules, type, PHASE_EXIT))
			continue;
		if (found)
			return NULL;
		found = &dispatcher->armed[i];
	}
	return found;
}

static void match_event(struct dispatcher *dispatcher, const struct event *event, uint64_t now)
{
	bool has_passed = false;
	for (struct armed_trigger *armed = dispatcher->armed;
	     armed < dispatcher->armed + dispatcher->options.triggers->count; armed++) {
		const struct event *passed = trace_filter_apply(armed->trace_filter, event);
		has_passed |= passed != NULL;
		if (passed && rate_policy_passes(&armed->trigger->policy, event->time))
			fire(dispatcher, armed, passed, now);
	}
	struct armed_trigger *only = has_passed ? NULL : find_sole_trigger(dispatcher, event->type);
	if (only && rate_policy_passes(&only->trigger->policy, event->time))
		fire(dispatcher, only, event, now);
}

/* Writing out moves the rest of the text, so a longer text may grow by more until the next try. */
static size_t choose_next_write(const struct dispatcher_options *options)
{
	return options->out->length + options->out->length / 8 + WRITE_STEP;
}

static void read_events(struct dispatcher *dispatcher, uint64_t until, uint64_t now)
{
	const struct dispatcher_options *options = &dispatcher->options;
	const struct triggers *triggers = options->triggers;
	size_t write_at = options->write_out ? choose_next_write(options) : 0;
	for (const struct event *event; (event = reader_next_until(options->reader, until));
	     dispatcher->recent_events++) {
		dispatcher->epoch_offset = event->wall_time - (int64_t)event->time;
		report_dropped(dispatcher, event->time, false);
		if (!event->type && options->on_hit)
			report_hit(dispatcher, triggers->count, event, NULL);
		else if (!event->type && triggers_have_action(triggers, ACTION_NOTIFY))
			print_loss(dispatcher, event);
		if (event->type)
			match_event(dispatcher, event, now);
		if (options->write_out && options->out->length >= write_at) {
			options->write_out(options->argument);
			write_at = choose_next_write(options);
		}
	}
}

uint64_t dispatcher_work(struct dispatcher *dispatcher, const struct recorder *notifying,
			 struct recorder *recording)
{
	// The due actions run before new events are read. So the caller has had a chance to write
	// out the notifications that came before them.
	dispatcher->recording = recording;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), next = do_what_is_due(dispatcher, now),
		 watermark = recorder_watermark(notifying);
	if (now >= dispatcher->recent_since + HOLD_BACK) {
		dispatcher->recent_since = now;
		dispatcher->recent_events = 0;
	}
	size_t waited = dispatcher->waiting_count;
	bool holds = now < dispatcher->holds_until;
	read_events(dispatcher, watermark - (holds ? MIN(watermark, HOLD_BACK) : 0), now);
	if (dispatcher->recent_events >= MANY_EVENTS)
		dispatcher->holds_until = now + 2 * HOLD_BACK;
	if (now >= dispatcher->names_expired_at + NAME_EXPIRY_PERIOD) {
		expire_ended_names(dispatcher->options.reader);
		dispatcher->names_expired_at = now;
	}
	for (size_t i = waited; i < dispatcher->waiting_count; i++)
		next = MIN(next, dispatcher->waiting[i].due);
	return reader_has_pending_events(dispatcher->options.reader) ?
		       MIN(next, now + (holds ? NS_PER_MS : NS_PER_MS / 20)) :
		       next;
}

void dispatcher_finish(struct dispatcher *dispatcher, struct recorder *recording)
{
	dispatcher->recording = recording;
	read_events(dispatcher, UINT64_MAX, clock_ns(CLOCK_MONOTONIC));
	// Nothing more will be recorded, so all actions are due, and share one snapshot or chunk.
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < dispatcher->waiting_count; i++)
		dispatcher->waiting[i].due = MIN(dispatcher->waiting[i].due, now);
	do_what_is_due(dispatcher, now);
	report_dropped(dispatcher, now, true);
}

struct dispatcher_totals dispatcher_totals(const struct dispatcher *dispatcher)
{
	return dispatcher->totals;
}
