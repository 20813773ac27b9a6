#include "runtime/agent/events.h"

#include <string.h>

#include "runtime/agent/fields.h"
#include "runtime/libweft/contexts.h"
#include "runtime/libweft/count.h"
#include "runtime/libweft/ring_writer.h"
#include "runtime/libweft/scratch.h"

/* libweft marks a binding when its recorder has gone. The agent asks at each event instead. */
static struct binding unused_binding;

struct event {
	const struct passage *passage;
	const struct table_site *site;
	bool lacked_field; /* the latest filter needed a field that could not be read */
	uint64_t extras[APPLICATION_EXTRAS];
	struct event_fields fields;
};

static void event_init(struct event *event, const struct passage *passage,
		       const struct table_site *site, enum phase phase, const struct call *call)
{
	const struct probe_table *table = passage->action->session->table;
	event->passage = passage;
	event->site = site;
	fields_init(&event->fields, table, table_at(table, site->layout), phase, passage->hit);
	event->fields.call = call;
	event->fields.lacks_result = passage->action->use.role == USE_LEAVE;
}

static void event_release(struct event *event)
{
	fields_release(&event->fields);
}

#define scoped_event __attribute__((cleanup(event_release)))
#define scoped_caller_of(hit)                                                                    \
	scoped_caller((const void *)(hit)->ip, (const void *)(hit)->sp, (const void *)(hit)->bp, \
		      NULL)

/* Reads what `program` needs, and returns it in the form that the interpreter takes. */
static struct filter_program prepare(struct event *event, const struct table_program *program)
{
	fields_read(&event->fields, program->fields);
	if (program->reads_extras)
		contexts_read(event->passage->link->attachment, event->extras + EXTRA_CONTEXTS);
	return (struct filter_program){ .code = (struct filter_instruction *)table_at(
						event->fields.table, program->code.at),
					.length = program->code.count };
}

static bool passes(struct event *event, const struct table_program *program)
{
	event->lacked_field = false;
	if (program->accepts_all || !program->code.count)
		return program->accepts_all;
	struct filter_program filter = prepare(event, program);
	const struct event_fields *fields = &event->fields;
	return fields->unread & program->fields ?
		       program_run_partial(&filter, fields->words, fields->unread, event->extras,
					   &event->lacked_field) :
		       program_run(&filter, fields->words, event->extras);
}

/* An event that was rejected for want of a field might have passed, and so counts as lost. */
static bool passes_or_is_counted(struct event *event, const struct table_program *program)
{
	bool has_passed = passes(event, program);
	if (!has_passed && event->lacked_field)
		session_report(event->passage->action->session, REPORT_UNREADABLE, 0, NULL);
	return has_passed;
}

static char *put_bytes(char *at, const void *bytes, uint32_t size)
{
	__builtin_memcpy(at, &size, sizeof(size));
	return (char *)memcpy(at + sizeof(size), bytes, size) + size;
}

/* Lays out the recorded fields as a ring stores them. It may write 7 bytes beyond their end. */
static char *put_fields(char *at, const struct event_fields *fields, unsigned count)
{
	for (size_t i = 0; i < count; i++) {
		const struct table_fetch *fetch = fields_fetch(fields, i);
		const uint64_t *words = fields->words + 2 * i;
		if (fields->unread >> i & 1) {
			at = put_bytes(at, UNREADABLE_TEXT, sizeof(UNREADABLE_TEXT) - 1);
		} else if (fetch->type.shape != SHAPE_NUMBER) {
			at = put_bytes(at, (const void *)words[0], words[1] * fetch->type.size);
		} else {
			// The recorder turns the entry's time into the duration.
			__builtin_memcpy(
				at,
				fetch->origin == ORIGIN_DURATION ? &fields->hit->entry_time : words,
				sizeof(*words));
			at += fetch->type.size;
		}
	}
	return at;
}

static __attribute__((noinline)) uint64_t record(struct event *event)
{
	struct event_fields *fields = &event->fields;
	const struct table_event *described = &fields->layout->events[fields->phase];
	const struct session_link *link = event->passage->link;
	uint64_t recorded = first_fields(described->recorded_count);
	fields_read(fields, recorded & ~described->duration_field);

	char numbers[sizeof(uint32_t) + sizeof(uint64_t) * (TABLE_FIELDS_MAX + 1)];
	uint64_t unread = fields->unread & recorded;
	bool is_small = !unread && !described->has_data;
	char *start = is_small ? numbers : scratch_take(), *at = start;
	if (!start) {
		session_lose_event(event->passage->action->session);
		return thread_now(link->attachment->clock);
	}
	uint32_t number = probe_event_number(event->site->number, fields->phase) |
			  (unread ? EVENT_HAS_UNREAD : 0);
	__builtin_memcpy(at, &number, sizeof(number));
	__builtin_memcpy(at + sizeof(number), &unread, sizeof(unread));
	at = put_fields(at + sizeof(number) + (unread ? sizeof(unread) : 0), fields,
			described->recorded_count);
	struct payload payload = { (struct piece[]){ { start, at - start }, { NULL, 0 } },
				   at - start, fields->is_truncated };
	uint64_t time =
		link->attachment->needs_general_path ?
			ring_write_with_contexts(&unused_binding, link->attachment,
						 link->record_type, &payload, described->stacks) :
			ring_write(&unused_binding, link->attachment, link->record_type, &payload);
	if (!is_small)
		scratch_return(start);
	return time;
}

static __attribute__((noinline)) void count_with_formulas(struct event *event, uint32_t type,
							  const struct table_formula *formulas)
{
	struct bound_formulas bound;
	for (int i = 0; i < COUNT_FORMULAS; i++) {
		const struct table_formula *formula = &formulas[i];
		bound.items[i].form = EXPR_RESULT_NONE;
		if (formula->form == EXPR_RESULT_NONE)
			continue;
		struct filter_program program = prepare(event, &formula->program);
		if (!(event->fields.unread & formula->program.fields))
			bound.items[i] = (struct bound_formula){ program, formula->form,
								 formula->type, formula->bank,
								 formula->word };
	}
	count_event(&unused_binding, event->passage->link->attachment, type, &bound,
		    event->fields.words, event->extras);
}

/* Records or counts the event. Returns the record's timestamp, or 0 for a count. */
static uint64_t deliver(struct event *event)
{
	struct session_link *link = event->passage->link;
	if (!link->attachment->buffer.table_size)
		return record(event);
	const struct event_fields *fields = &event->fields;
	struct table_array formulas = fields->layout->events[fields->phase].formulas;
	uint32_t type = session_count_type(event->passage->action->session, link,
					   probe_event_number(event->site->number, fields->phase));
	if (formulas.count)
		count_with_formulas(event, type, table_at(fields->table, formulas.at));
	else
		count_event(&unused_binding, link->attachment, type, NULL, NULL, NULL);
	return 0;
}

uint64_t events_record(const struct passage *passage, const struct table_site *site,
		       enum phase phase, const struct call *call)
{
	scoped_event struct event event;
	event_init(&event, passage, site, phase, call);
	return record(&event);
}

void events_lose_call(const struct passage *passage)
{
	for (int i = 0; i <= (passage->action->layout->entry.code.count != 0); i++)
		session_report(passage->action->session, REPORT_NO_STATE, 0, NULL);
}

static void save_extras(struct event *event, struct call *call)
{
	const struct table_layout *layout = event->fields.layout;
	const struct hit *hit = event->fields.hit;
	const uint64_t arguments[] = { hit->di, hit->si, hit->dx, hit->cx, hit->r8, hit->r9 };
	__builtin_memcpy(call->extras->arguments, arguments, sizeof(arguments));
	if (call->state == CALL_UNDECIDED && layout->carry.code.count) {
		event->extras[EXTRA_CARRIED] = (uintptr_t)call_carried(call);
		passes(event, &layout->carry);
	}
	if (layout->has_complete)
		fields_save(&event->fields, call);
	if (layout->reads_duration)
		call->extras->entered_ns = thread_now(RECORD_CLOCK_MONOTONIC);
}

void events_enter(const struct passage *passage)
{
	const struct action *action = passage->action;
	const struct table_layout *layout = action->layout;
	scoped_caller_of(passage->hit);
	scoped_event struct event event;
	event_init(&event, passage, action->site, layout->entry_phase, NULL);
	struct call *call = NULL;
	if (layout->needs_exit) {
		enum call_state state = passes_or_is_counted(&event, &layout->exit_at_entry) ?
						CALL_RECORDS_EXIT :
					layout->exit_at_exit.code.count ? CALL_UNDECIDED :
									  CALL_FREE;
		// Even a call that is not wanted takes the place of one that was abandoned here.
		call = call_begin(passage->row, action, passage->hit,
				  state ? layout->extras_size : 0, state);
		if (!call && state) {
			events_lose_call(passage);
			return;
		}
		call = state ? call : NULL;
		if (call && layout->extras_size)
			save_extras(&event, call);
	}
	bool is_wanted = passes_or_is_counted(&event, &layout->entry);
	uint64_t time = is_wanted ? deliver(&event) : 0;
	// Readers match an exit to its entry by the duration, so that must count from the record.
	const struct attachment *attachment = passage->link->attachment;
	if (call && !attachment->buffer.table_size)
		call->time = is_wanted ? time : thread_now(attachment->clock);
}

void events_leave(const struct passage *passage, const struct call *call, enum call_state state)
{
	const struct table_layout *layout = table_at(call->session->table, call->site->layout);
	bool is_complete = state == CALL_UNDECIDED ? layout->has_complete : layout->counts_complete;
	scoped_caller_of(passage->hit);
	scoped_event struct event event;
	event_init(&event, passage, call->site, is_complete ? PHASE_COMPLETE : PHASE_EXIT, call);
	event.extras[EXTRA_CARRIED] = (uintptr_t)call_carried(call);
	if (state == CALL_RECORDS_EXIT || passes_or_is_counted(&event, &layout->exit_at_exit))
		deliver(&event);
}
