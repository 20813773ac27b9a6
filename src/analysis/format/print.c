#include "analysis/format/print.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/common/probed_calls.h"
#include "analysis/format/print_value.h"
#include "analysis/format/syscall_values.h"
#include "base/escape.h"
#include "base/units.h"
#include "base/utc.h"
#include "binary/demangle.h"
#include "event/loss.h"

/* A short label is copied as a fixed LABEL_COPY bytes, which is quicker than by its length. */
enum { LABEL_COPY = 32, ORIGINS_CACHED = 64 };

struct column {
	struct text label;
	size_t index;
	bool is_context;
	struct syscall_style style;
};

/* What all the lines of an event type have in common. */
struct line_form {
	const struct event_type *type;
	struct text name;
	struct column *columns;
	size_t column_count;
	bool is_call;
	bool has_stacks;
};

/* The CPU and thread that an event came from. */
struct origin {
	int64_t cpu, pid, tid;
	uint64_t pid_ns;
	char name[THREAD_NAME_SIZE];
};

struct cached_origin {
	struct origin origin;
	struct text text;
};

static void form_clear(struct line_form *form)
{
	for (size_t i = 0; i < form->column_count; i++)
		text_destroy(&form->columns[i].label);
	free(form->columns);
	text_destroy(&form->name);
	*form = (struct line_form){ 0 };
}

void printer_destroy(struct printer *printer)
{
	for (size_t i = 0; i < printer->form_count; i++)
		form_clear(&printer->forms[i]);
	for (size_t i = 0; printer->origins && i < ORIGINS_CACHED; i++)
		text_destroy(&printer->origins[i].text);
	free(printer->forms);
	free(printer->origins);
	text_destroy(&printer->object);
	stack_reader_destroy(&printer->stacks);
}

/* Appends `label`, whose buffer must have room for at least LABEL_COPY bytes. */
static inline void put_label(struct text *out, const struct text *label)
{
	char *at = text_reserve(out, label->length + LABEL_COPY);
	memcpy(at, label->data, LABEL_COPY);
	if (label->length > LABEL_COPY)
		memcpy(at, label->data, label->length);
	out->length += label->length;
}

static void set_second(struct printer *printer, int64_t wall_time)
{
	const int64_t second = NS_PER_S;
	time_t whole = wall_time / second - (wall_time % second < 0);
	struct tm parts;
	if (printer->json)
		printer->stamp_length = strftime(printer->stamp, sizeof(printer->stamp),
						 "%Y-%m-%dT%H:%M:%S.",
						 utc_from_seconds(whole, &parts));
	else
		printer->stamp_length = strftime(printer->stamp, sizeof(printer->stamp),
						 "%H:%M:%S.", localtime_r(&whole, &parts));
	printer->second = (uint64_t)whole * NS_PER_S;
}

void printer_put_time(struct printer *printer, struct text *out, int64_t wall_time)
{
	if ((uint64_t)wall_time - printer->second >= NS_PER_S || !printer->stamp_length)
		set_second(printer, wall_time);
	memcpy(text_reserve(out, sizeof(printer->stamp)), printer->stamp, sizeof(printer->stamp));
	out->length += printer->stamp_length;
	text_nanoseconds(out, (uint64_t)wall_time - printer->second);
}

char *printer_name_code(const struct printer *printer, const struct event *event, int field)
{
	const struct code_name *name =
		reader_code_name(printer->reader, event, event->values[field].number);
	if (!name)
		return NULL;
	scoped_free char *plain = printer->stacks.keeps_mangling ? NULL :
								   demangle(name->function, false);
	const char *base = plain	   ? plain :
			   *name->function ? name->function :
					     basename(name->object);
	return name->offset ? xasprintf("%s+0x%" PRIx64, base, name->offset) : xstrdup(base);
}

static bool never_returned(const struct printer *printer, const struct event *event)
{
	return event->type->phase == PHASE_ENTRY && printer->unreturned &&
	       map_get(&printer->unreturned->entries, call_key(event));
}

static void put_plain(struct text *out, const char *text)
{
	escape_terminal(out, text, strlen(text));
}

static inline void put_style(const struct printer *printer, struct text *out, const char *code)
{
	if (printer->colour)
		text_puts(out, code);
}

/*
 * Appends " cpu1 shop[1200]" or " cpu1 worker[1200/1204]", with the PID namespace if that is not
 * the machine's own.
 */
static void describe_origin(struct text *out, const struct origin *origin)
{
	if (origin->cpu >= 0)
		text_printf(out, " cpu%" PRId64, origin->cpu);
	if (origin->pid < 0 && origin->tid < 0)
		return;
	text_putc(out, ' ');
	escape_terminal(out, origin->name, strnlen(origin->name, sizeof(origin->name)));
	thread_ids_describe(out, origin->pid_ns, origin->pid, origin->tid);
}

static void put_origin(struct printer *printer, struct text *out, const struct event *event)
{
	const struct thread_name *thread = reader_thread_name(printer->reader, event);
	struct origin origin = { event->cpu, event->pid < 0 && thread ? thread->pid : event->pid,
				 event->tid, .pid_ns = event->pid_ns };
	if (thread)
		memcpy(origin.name, thread->thread, sizeof(origin.name));
	if (!printer->origins)
		printer->origins = xcalloc(ORIGINS_CACHED, sizeof(*printer->origins));
	struct cached_origin *cached =
		&printer->origins[(7 * (uint64_t)event->cpu + (uint64_t)event->tid) %
				  ORIGINS_CACHED];
	if (!cached->text.data || memcmp(&cached->origin, &origin, sizeof(origin)) != 0) {
		cached->origin = origin;
		cached->text.length = 0;
		text_reserve(&cached->text, LABEL_COPY);
		describe_origin(&cached->text, &origin);
	}
	put_label(out, &cached->text);
}

static void add_column(struct line_form *form, const struct field *field, size_t index,
		       bool is_context)
{
	struct column *column = array_push(form->columns, form->column_count);
	*column =
		(struct column){ .index = index, is_context, syscall_style_of(form->type, field) };
	text_reserve(&column->label, LABEL_COPY);
	text_puts(&column->label, is_context ? " $ctx." : " ");
	put_plain(&column->label, field->name);
	text_putc(&column->label, '=');
}

static void form_init(struct line_form *form, const struct printer *printer,
		      const struct event *event)
{
	const struct event_type *type = form->type = event->type;
	form->is_call = type_is_call(type);
	text_reserve(&form->name, LABEL_COPY);
	text_putc(&form->name, ' ');
	put_style(printer, &form->name, "\033[1;36m");
	put_plain(&form->name, type->name);
	put_style(printer, &form->name, "\033[m");
	for (size_t i = form->is_call ? CALL_CALLER_FIELD + 1 : 0; i < type->field_count; i++)
		add_column(form, &type->fields[i], i, false);
	for (size_t i = 0; i < event->context->field_count; i++) {
		const struct field *field = &event->context->fields[i];
		form->has_stacks |= context_stack_kind(field) != 0;
		if (!context_is_thread_id(field) && !context_stack_kind(field))
			add_column(form, field, i, true);
	}
}

static inline const struct line_form *find_form(struct printer *printer, const struct event *event)
{
	while (printer->form_count <= event->type_index)
		*array_push(printer->forms, printer->form_count) = (struct line_form){ 0 };
	// An exit that the trace filter has merged has the exit's index, but another type.
	struct line_form *form = &printer->forms[event->type_index];
	if (form->type != event->type) {
		form_clear(form);
		form_init(form, printer, event);
	}
	return form;
}

static inline void put_value(struct text *out, struct syscall_style style,
			     const struct field *field, const struct field_value *value)
{
	if (!style.kind || !syscall_value_print(out, style, value->number))
		value_print(out, field, value, false);
}

static inline void put_columns(struct text *out, const struct line_form *form,
			       const struct event *event)
{
	for (const struct column *column = form->columns;
	     column < form->columns + form->column_count; column++) {
		const struct field *fields = column->is_context ? event->context->fields :
								  event->type->fields;
		const struct field_value *values = column->is_context ? event->context_values :
									event->values;
		put_label(out, &column->label);
		put_value(out, column->style, &fields[column->index], &values[column->index]);
	}
}

void print_fields(struct printer *printer, struct text *out, const struct event *event)
{
	put_columns(out, find_form(printer, event), event);
}

static void put_capture(struct text *out, const struct event_type *type,
			const struct capture *capture)
{
	text_putc(out, ' ');
	put_plain(out, capture->expression);
	text_putc(out, '=');
	if (capture->state == CAPTURED)
		put_value(out, syscall_style_of(type, &capture->field), &capture->field,
			  &capture->value);
	else
		text_puts(out,
			  capture->state == CAPTURE_TOO_LARGE ? "(too large)" : "(unavailable)");
}

static void put_code(const struct printer *printer, struct text *out, const char *before,
		     const struct event *event, int field)
{
	scoped_free char *name = printer_name_code(printer, event, field);
	text_puts(out, before);
	if (name)
		put_plain(out, name);
	else
		value_print(out, &event->type->fields[field], &event->values[field], false);
}

static void put_stack(struct printer *printer, struct text *out, const struct event *event,
		      unsigned kind)
{
	struct named_stack stack;
	stack_read(&printer->stacks, event, kind, &stack);
	for (size_t i = 0; i < stack.count; i++) {
		const struct named_frame *frame = &stack.frames[i];
		scoped_text struct text line = { 0 };
		frame_describe(&line, frame);
		if (frame->function && frame->offset)
			text_printf(&line, "+0x%" PRIx64, frame->offset);
		if (frame->file)
			text_printf(&line, " at %s:%u", basename(frame->file), frame->line);
		if (frame->function)
			text_printf(&line, " (%s)",
				    frame->is_inlined ? "inlined" : basename(frame->object));
		text_puts(out, "    ");
		put_plain(out, text_string(&line));
		text_putc(out, '\n');
	}
	text_puts(out, stack.is_incomplete ? "    (incomplete)\n" : "");
}

static void put_times(struct printer *printer, struct text *out, int64_t wall_time)
{
	uint64_t gap = printer->has_previous && wall_time > printer->previous ?
			       (uint64_t)wall_time - printer->previous :
			       0;
	printer->has_previous = true;
	printer->previous = wall_time;
	put_style(printer, out, "\033[2m");
	printer_put_time(printer, out, wall_time);
	if (gap < NS_PER_S)
		text_puts(out, " +0.");
	else
		text_printf(out, " +%" PRIu64 ".", gap / NS_PER_S);
	text_nanoseconds(out, gap % NS_PER_S);
	put_style(printer, out, "\033[m");
}

static void print_text(struct printer *printer, struct text *out, const struct event *event,
		       const struct trigger_hit *hit)
{
	put_times(printer, out, event->wall_time);
	if (!event->type) {
		put_style(printer, out, "\033[1;31m");
		text_printf(out, " " LOSS_EVENT " count=%" PRIu64 " cause=%s", event->lost,
			    loss_cause(event->loss_cause)->name);
		put_style(printer, out, "\033[m");
		text_putc(out, '\n');
		return;
	}

	const struct line_form *form = find_form(printer, event);
	put_origin(printer, out, event);
	put_label(out, &form->name);
	if (form->is_call) {
		// The arrow shows which way control went.
		put_code(printer, out, " ", event, CALL_CALLER_FIELD);
		put_code(printer, out, event->type->phase == PHASE_ENTRY ? " -> " : " <- ", event,
			 CALL_FUNCTION_FIELD);
	}
	if (!hit || !hit->capture_count)
		put_columns(out, form, event);
	for (size_t i = 0; hit && i < hit->capture_count; i++)
		put_capture(out, event->type, &hit->captures[i]);
	if (form->is_call && never_returned(printer, event))
		text_puts(out, printer->unreturned->may_have_returned ?
				       " (no return in this trace)" :
				       " (never returned)");
	text_putc(out, '\n');
	if (form->has_stacks) {
		put_stack(printer, out, event, STACK_KERNEL);
		put_stack(printer, out, event, STACK_USER);
	}
}

static void put_json_fields(struct document *document, bool are_contexts,
			    const struct field *fields, size_t count,
			    const struct field_value *values)
{
	document_open_object(document, are_contexts ? "context" : "fields");
	for (size_t i = 0; i < count; i++)
		if (!are_contexts || !context_stack_kind(&fields[i]))
			value_print(document_json_value(document, fields[i].name), &fields[i],
				    &values[i], true);
	document_close(document);
}

/* Moves a complete JSON object from `printer->object` to `out`, without its newline. */
static void take_object(struct printer *printer, struct text *out)
{
	text_add(out, printer->object.data, printer->object.length - 1);
	printer->object.length = 0;
}

static bool is_duration(const struct event_type *type, size_t index)
{
	return type->phase >= PHASE_EXIT && strcmp(type->fields[index].name, "duration") == 0 &&
	       index < event_type_exit_field_count(type);
}

void print_field_range(struct printer *printer, struct text *out, const struct event *event,
		       size_t first, size_t end)
{
	const struct field *fields = event->type->fields;
	if (printer->json) {
		struct document document = { &printer->object, .format = DOCUMENT_JSON };
		document_open_object(&document, NULL);
		for (size_t i = first; i < end; i++)
			if (!is_duration(event->type, i))
				value_print(document_json_value(&document, fields[i].name),
					    &fields[i], &event->values[i], true);
		document_close(&document);
		take_object(printer, out);
		return;
	}
	const struct line_form *form = find_form(printer, event);
	for (size_t i = 0; i < form->column_count && !form->columns[i].is_context; i++) {
		const struct column *column = &form->columns[i];
		size_t index = column->index;
		if (index < first || index >= end || is_duration(event->type, index))
			continue;
		put_label(out, &column->label);
		put_value(out, column->style, &fields[index], &event->values[index]);
	}
}

void print_contexts(struct printer *printer, struct text *out, const struct event *event)
{
	const struct field *fields = event->context->fields;
	if (printer->json) {
		struct document document = { &printer->object, .format = DOCUMENT_JSON };
		put_json_fields(&document, true, fields, event->context->field_count,
				event->context_values);
		take_object(printer, out);
		return;
	}
	const struct line_form *form = find_form(printer, event);
	for (size_t i = 0; i < form->column_count; i++) {
		const struct column *column = &form->columns[i];
		if (!column->is_context)
			continue;
		put_label(out, &column->label);
		put_value(out, column->style, &fields[column->index],
			  &event->context_values[column->index]);
	}
}

static void put_json_call(const struct printer *printer, struct document *document,
			  const struct event *event)
{
	scoped_free char *function = printer_name_code(printer, event, CALL_FUNCTION_FIELD);
	scoped_free char *caller = printer_name_code(printer, event, CALL_CALLER_FIELD);
	document_text(document, "function", function);
	document_text(document, "caller", caller);
	if (never_returned(printer, event))
		document_bool(document, "returned", false);
}

static void put_json_frames(struct document *document, const char *key,
			    const struct named_stack *stack)
{
	document_open_list(document, key);
	for (size_t i = 0; i < stack->count; i++) {
		const struct named_frame *frame = &stack->frames[i];
		document_open_object(document, NULL);
		text_printf(document_json_value(document, "address"), "\"0x%" PRIx64 "\"",
			    frame->address);
		document_text(document, "function", frame->function);
		document_text(document, "object", frame->object);
		document_text(document, "file", frame->file);
		document_optional(document, "line", frame->line, frame->line);
		document_optional(document, "offset",
				  frame->object && !frame->is_inlined && frame->offset <= INT64_MAX,
				  (int64_t)frame->offset);
		document_bool(document, "inlined", frame->is_inlined);
		document_close(document);
	}
	document_close(document);
}

static void put_json_stacks(struct printer *printer, struct document *document,
			    const struct event *event)
{
	const struct layout *context = event->context;
	bool has_stacks = false, is_incomplete = false;
	for (size_t i = 0; i < context->field_count; i++)
		has_stacks |= context_stack_kind(&context->fields[i]) != 0;
	if (!has_stacks)
		return;
	document_open_object(document, "stack");
	for (unsigned kind = STACK_USER; kind <= STACK_KERNEL; kind++) {
		struct named_stack stack;
		stack_read(&printer->stacks, event, kind, &stack);
		is_incomplete |= stack.is_incomplete;
		put_json_frames(document, kind == STACK_USER ? "user" : "kernel", &stack);
	}
	document_bool(document, "truncated", is_incomplete);
	document_close(document);
}

static void put_json_hit(struct document *document, const struct trigger_hit *hit)
{
	document_text(document, "trigger", hit->trigger);
	document_open_list(document, "captures");
	for (const struct capture *capture = hit->captures;
	     capture < hit->captures + hit->capture_count; capture++) {
		document_open_object(document, NULL);
		document_text(document, "expr", capture->expression);
		if (capture->state == CAPTURED)
			value_print(document_json_value(document, "value"), &capture->field,
				    &capture->value, true);
		else
			document_text(document, "value", NULL);
		if (capture->state == CAPTURE_TOO_LARGE)
			document_bool(document, "too_large", true);
		document_close(document);
	}
	document_close(document);
}

void print_loss_members(struct document *document, uint64_t count, uint64_t cause)
{
	document_text(document, "name", LOSS_EVENT);
	document_open_object(document, "fields");
	document_unsigned(document, "count", count);
	document_text(document, "cause", loss_cause(cause)->name);
	document_close(document);
}

static void put_json_event(struct printer *printer, struct document *document,
			   const struct event *event, const struct trigger_hit *hit)
{
	const struct thread_name *thread = reader_thread_name(printer->reader, event);
	document_text(document, "name", event->type->name);
	document_optional(document, "cpu", event->cpu >= 0, event->cpu);
	document_text(document, "process", thread ? thread->process : NULL);
	document_text(document, "thread", thread ? thread->thread : NULL);
	document_optional(document, "pid_ns", event->pid_ns, event->pid_ns);
	if (type_is_call(event->type))
		put_json_call(printer, document, event);
	put_json_fields(document, true, event->context->fields, event->context->field_count,
			event->context_values);
	if (!hit || !hit->capture_count)
		put_json_fields(document, false, event->type->fields, event->type->field_count,
				event->values);
	if (hit)
		put_json_hit(document, hit);
	put_json_stacks(printer, document, event);
}

static void print_json(struct printer *printer, struct text *out, const struct event *event,
		       const struct trigger_hit *hit)
{
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	document_unsigned(&document, "time_ns", event->time);
	text_putc(document_json_value(&document, "time"), '"');
	printer_put_time(printer, out, event->wall_time);
	text_puts(out, "Z\"");
	if (event->type)
		put_json_event(printer, &document, event, hit);
	else
		print_loss_members(&document, event->lost, event->loss_cause);
	document_close(&document);
}

void print_event(struct printer *printer, struct text *out, const struct event *event,
		 const struct trigger_hit *hit)
{
	if (printer->json)
		print_json(printer, out, event, hit);
	else
		print_text(printer, out, event, hit);
}
