#include "trigger/dispatcher.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/query/operands.h"
#include "analysis/query/trace_filter.h"
#include "base/escape.h"
#include "ctf/read/feed.h"
#include "event/loss.h"
#include "trigger/exec_launcher.h"
#include "trigger/name_expiry.h"

/*
 * A writer that is preempted between its clock and its ring comes late. That is likely only where
 * there are many events, so only then are they held back for it.
 */
#define HOLD_BACK (20 * NS_PER_MS)
enum { MANY_EVENTS = 100, WAITING_MAX = 4096, BACKLOG_MAX = 16 << 20 };

struct armed_trigger {
	struct trigger *trigger;
	struct rules rules; /* that tell its events from the other triggers' */
	struct sifter *sifter;
	struct evaluator *evaluators;
	struct capture *captures;
};

/* A trigger's deeds from one on, for one event. */
struct firing {
	const struct trigger *trigger;
	size_t next;
	uint64_t due;
	struct text line, json;
	bool names_trace;
};

struct reactor {
	struct reactor_options options;
	struct printer json_printer;
	struct armed_trigger *armed;
	struct rule everything;
	int launcher_fd;
	struct firing *waiting;
	size_t waiting_count;
	struct session *recording;
	uint64_t cut_at; /* when the latest snapshot or chunk ended */
	char *cut_path;
	uint64_t counted_since;
	unsigned counted;
	uint64_t holds_until;
	uint64_t swept_at;
	int64_t epoch_offset; /* of the latest event */
	uint64_t untold;      /* lines dropped since the last that was printed */
	struct reactor_totals totals;
};

struct error *reactor_create(const struct reactor_options *options, struct reactor **ret)
{
	const struct triggers *triggers = options->triggers;
	int launcher_fd = -1;
	struct error *err = triggers_do(triggers, DEED_EXEC) ? launcher_start(&launcher_fd) : NULL;
	struct reactor *reactor = *ret = xcalloc(1, sizeof(*reactor));
	*reactor = (struct reactor){ *options,
				     { options->reader, .json = true,
				       .stacks.reader = options->reader },
				     xcalloc(triggers->count, sizeof(*reactor->armed)),
				     { .level_max = LEVEL_LAST, .is_universal = true },
				     .launcher_fd = launcher_fd };
	for (size_t i = 0; i < triggers->count; i++) {
		struct armed_trigger *armed = &reactor->armed[i];
		const struct formulas *captures = &triggers->items[i].captures;
		*armed = (struct armed_trigger){
			&triggers->items[i],
			{ .items = triggers->count > 1 ? &options->rules->items[i] :
							 &reactor->everything,
			  .count = 1 },
			NULL,
			xcalloc(captures->count, sizeof(*armed->evaluators)),
			xcalloc(captures->count, sizeof(*armed->captures))
		};
		armed->sifter = sifter_create(&armed->rules, options->reader, captures->count);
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

void reactor_destroy(struct reactor *reactor)
{
	if (!reactor)
		return;
	for (struct armed_trigger *armed = reactor->armed;
	     armed < reactor->armed + reactor->options.triggers->count; armed++) {
		for (size_t i = 0; i < armed->trigger->captures.count; i++)
			evaluator_destroy(&armed->evaluators[i]);
		sifter_destroy(armed->sifter);
		free(armed->evaluators);
		free(armed->captures);
	}
	for (size_t i = 0; i < reactor->waiting_count; i++)
		firing_destroy(&reactor->waiting[i]);
	printer_destroy(&reactor->options.printer);
	printer_destroy(&reactor->json_printer);
	close_indirect(&reactor->launcher_fd);
	free(reactor->waiting);
	free(reactor->cut_path);
	free(reactor->armed);
	free(reactor);
}

static void take_captures(struct reactor *reactor, struct armed_trigger *armed,
			  const struct event *event)
{
	size_t left = CAPTURES_SIZE_MAX;
	for (size_t i = 0; i < armed->trigger->captures.count; i++) {
		struct capture *capture = &armed->captures[i];
		*capture = (struct capture){ armed->trigger->captures.items[i].text,
					     .state = CAPTURE_UNAVAILABLE };
		if (!evaluate(&armed->evaluators[i], event, &capture->field, &capture->value))
			continue;
		size_t size =
			capture->field.type.size *
			(capture->field.type.shape == SHAPE_NUMBER ? 1 : capture->value.count);
		capture->state = size <= left ? CAPTURED : CAPTURE_TOO_LARGE;
		left -= size <= left ? size : 0;
		if (capture->state == CAPTURE_TOO_LARGE && !reactor->totals.too_large++)
			reactor->totals.first_too_large = capture->expression;
	}
}

static const char *name_trigger(const struct reactor *reactor, const struct armed_trigger *armed,
				const struct event_type *type)
{
	if (armed->trigger->name)
		return armed->trigger->name;
	const struct rules *rules = reactor->options.triggers->count > 1 ? &armed->rules :
									   reactor->options.rules;
	const struct rule *rule = rules->items;
	while (rule + 1 < rules->items + rules->count && !rule_selects(rule, type, type->half))
		rule++;
	return rule->text;
}

static void cut(struct reactor *reactor, struct firing *firing)
{
	// One that was made since then has all that this one would add.
	if (firing->due >= reactor->cut_at) {
		reactor->cut_at = clock_ns(CLOCK_MONOTONIC);
		free(reactor->cut_path);
		if ((reactor->cut_path = session_cut(reactor->recording)))
			reactor->options.on_part(reactor->cut_path);
	}
	if (!reactor->cut_path || !firing->json.length || firing->names_trace)
		return;
	firing->names_trace = true;
	firing->json.length -= strlen("}\n");
	text_puts(&firing->json, ", \"trace\": ");
	escape_json(&firing->json, reactor->cut_path, strlen(reactor->cut_path));
	text_puts(&firing->json, "}\n");
}

static void print_line(struct reactor *reactor, const struct text *line)
{
	bool is_full = reactor->options.out->length > BACKLOG_MAX;
	reactor->totals.not_printed += is_full;
	reactor->untold += is_full;
	if (!is_full)
		text_add(reactor->options.out, line->data, line->length);
}

static void print_loss(struct reactor *reactor, const struct event *loss)
{
	if (reactor->options.out->length > BACKLOG_MAX)
		reactor->untold += loss->lost;
	else
		print_event(&reactor->options.printer, reactor->options.out, loss, NULL);
}

/* In its place among the events, if there is room by now. */
static void tell_of_dropped(struct reactor *reactor, uint64_t time, bool is_last)
{
	if (!reactor->untold || (reactor->options.out->length > BACKLOG_MAX && !is_last))
		return;
	print_event(&reactor->options.printer, reactor->options.out,
		    &(struct event){ .time = time,
				     .wall_time = (int64_t)time + reactor->epoch_offset,
				     .lost = reactor->untold,
				     .loss_cause = LOSS_BUFFER_FULL },
		    NULL);
	reactor->untold = 0;
}

/* With only_prompt, up to the first that touches the recording. */
static void do_deeds(struct reactor *reactor, struct firing *firing, bool only_prompt)
{
	for (; firing->next < firing->trigger->deed_count; firing->next++) {
		const struct deed *deed = &firing->trigger->deeds[firing->next];
		if (deed->kind == DEED_NOTIFY) {
			print_line(reactor, &firing->line);
		} else if (deed->kind == DEED_EXEC) {
			reactor->totals.not_run +=
				!launcher_run(reactor->launcher_fd, deed->program, &firing->json);
		} else if (only_prompt) {
			return;
		} else if (deed->kind == DEED_START || deed->kind == DEED_STOP) {
			session_pause_recording(reactor->recording, deed->kind == DEED_STOP);
			reactor->totals.is_stopped =
				deed->kind == DEED_STOP &&
				!triggers_do(reactor->options.triggers, DEED_START);
		} else {
			cut(reactor, firing);
		}
	}
}

static bool has_deed(const struct trigger *trigger, enum deed_kind first, enum deed_kind last)
{
	for (size_t i = 0; i < trigger->deed_count; i++)
		if (trigger->deeds[i].kind >= first && trigger->deeds[i].kind <= last)
			return true;
	return false;
}

static void pass_on(struct reactor *reactor, size_t index, const struct event *event,
		    const struct hit *hit)
{
	scoped_text struct text line = { 0 };
	scoped_text struct text json = { 0 };
	print_event(&reactor->options.printer, &line, event, hit);
	print_event(&reactor->json_printer, &json, event, hit);
	reactor->options.on_hit(reactor->options.argument, index, event, &line, &json);
}

static void fire(struct reactor *reactor, struct armed_trigger *armed, const struct event *event,
		 uint64_t now)
{
	const struct trigger *trigger = armed->trigger;
	take_captures(reactor, armed, event);
	bool is_hit = reactor->options.shows_hits || trigger->captures.count;
	struct hit hit = { is_hit ? name_trigger(reactor, armed, event->type) : NULL,
			   armed->captures, trigger->captures.count };
	if (reactor->options.on_hit) {
		pass_on(reactor, armed - reactor->armed, event, &hit);
		return;
	}
	struct firing firing = { trigger, .due = now + trigger->after };
	if (has_deed(trigger, DEED_NOTIFY, DEED_NOTIFY))
		print_event(&reactor->options.printer, &firing.line, event, is_hit ? &hit : NULL);
	if (has_deed(trigger, DEED_EXEC, DEED_EXEC))
		print_event(&reactor->json_printer, &firing.json, event, &hit);
	// What is said first need not wait for a snapshot. With nothing else to do, it is what
	// waits.
	if (!trigger->after || has_deed(trigger, DEED_SNAPSHOT, DEED_STOP))
		do_deeds(reactor, &firing, true);
	bool has_more = firing.next < trigger->deed_count;
	reactor->totals.not_delayed += has_more && reactor->waiting_count == WAITING_MAX;
	if (has_more && reactor->waiting_count < WAITING_MAX)
		*array_push(reactor->waiting, reactor->waiting_count) = firing;
	else
		firing_destroy(&firing);
}

/* Gives when the next is due. */
static uint64_t do_what_is_due(struct reactor *reactor, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	size_t kept = 0;
	for (struct firing *firing = reactor->waiting;
	     firing < reactor->waiting + reactor->waiting_count; firing++) {
		if (firing->due > now) {
			next = MIN(next, firing->due);
			reactor->waiting[kept++] = *firing;
			continue;
		}
		do_deeds(reactor, firing, false);
		firing_destroy(firing);
	}
	reactor->waiting_count = kept;
	return next;
}

/*
 * An exit that has its entry's fields has passed a filter on their whole values, and may fail it
 * here because they are cut. Returns the one trigger that selects such an exit, or NULL.
 */
static struct armed_trigger *find_only_selector(struct reactor *reactor,
						const struct event_type *type)
{
	if (type->half < HALF_EXIT || event_type_exit_fields(type) == type->field_count)
		return NULL;
	struct armed_trigger *found = NULL;
	for (size_t i = 0; i < reactor->options.triggers->count; i++) {
		if (!rules_select_half(&reactor->armed[i].rules, type, HALF_EXIT))
			continue;
		if (found)
			return NULL;
		found = &reactor->armed[i];
	}
	return found;
}

static void offer_event(struct reactor *reactor, const struct event *event, uint64_t now)
{
	bool has_passed = false;
	for (struct armed_trigger *armed = reactor->armed;
	     armed < reactor->armed + reactor->options.triggers->count; armed++) {
		const struct event *passed = sifter_pass(armed->sifter, event);
		has_passed |= passed != NULL;
		if (passed && trigger_fires(armed->trigger, event->time))
			fire(reactor, armed, passed, now);
	}
	struct armed_trigger *only = has_passed ? NULL : find_only_selector(reactor, event->type);
	if (only && trigger_fires(only->trigger, event->time))
		fire(reactor, only, event, now);
}

static void take_events(struct reactor *reactor, uint64_t until, uint64_t now)
{
	const struct triggers *triggers = reactor->options.triggers;
	for (const struct event *event; (event = reader_next_fed(reactor->options.reader, until));
	     reactor->counted++) {
		reactor->epoch_offset = event->wall_time - (int64_t)event->time;
		tell_of_dropped(reactor, event->time, false);
		if (!event->type && reactor->options.on_hit)
			pass_on(reactor, triggers->count, event, NULL);
		else if (!event->type && triggers_do(triggers, DEED_NOTIFY))
			print_loss(reactor, event);
		if (event->type)
			offer_event(reactor, event, now);
	}
}

uint64_t reactor_work(struct reactor *reactor, const struct session *notifying,
		      struct session *recording)
{
	// What was said last time has been written out by now.
	reactor->recording = recording;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), next = do_what_is_due(reactor, now),
		 settled = session_settled(notifying);
	if (now >= reactor->counted_since + HOLD_BACK) {
		reactor->counted_since = now;
		reactor->counted = 0;
	}
	size_t waited = reactor->waiting_count;
	bool holds = now < reactor->holds_until;
	take_events(reactor, settled - (holds ? MIN(settled, HOLD_BACK) : 0), now);
	if (reactor->counted >= MANY_EVENTS)
		reactor->holds_until = now + 2 * HOLD_BACK;
	if (now >= reactor->swept_at + NAMES_PATIENCE) {
		sweep_names(reactor->options.reader);
		reactor->swept_at = now;
	}
	for (size_t i = waited; i < reactor->waiting_count; i++)
		next = MIN(next, reactor->waiting[i].due);
	return reader_holds_events(reactor->options.reader) ?
		       MIN(next, now + (holds ? NS_PER_MS : NS_PER_MS / 20)) :
		       next;
}

void reactor_finish(struct reactor *reactor, struct session *recording)
{
	reactor->recording = recording;
	take_events(reactor, UINT64_MAX, clock_ns(CLOCK_MONOTONIC));
	// Nothing more will be recorded, so they are all due, and share one cut.
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < reactor->waiting_count; i++)
		reactor->waiting[i].due = MIN(reactor->waiting[i].due, now);
	do_what_is_due(reactor, now);
	tell_of_dropped(reactor, now, true);
}

struct reactor_totals reactor_totals(const struct reactor *reactor)
{
	return reactor->totals;
}
