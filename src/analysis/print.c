#include "analysis/print.h"

#include <inttypes.h>

#include "analysis/calls.h"
#include "analysis/syscall_values.h"
#include "analysis/value.h"
#include "base/escape.h"
#include "base/memory.h"
#include "base/units.h"
#include "event/loss.h"
#include "symbols/demangle.h"

static void put_time(struct printer *printer, struct text *out, int64_t wall_time)
{
	const int64_t second = NS_PER_S;
	int64_t fraction = (wall_time % second + second) % second;
	time_t whole = wall_time / second - (wall_time % second < 0);
	if (whole != printer->second || !*printer->stamp) {
		struct tm parts;
		if (printer->json)
			strftime(printer->stamp, sizeof(printer->stamp), "%Y-%m-%dT%H:%M:%S.",
				 gmtime_r(&whole, &parts));
		else
			strftime(printer->stamp, sizeof(printer->stamp), "%H:%M:%S.",
				 localtime_r(&whole, &parts));
		printer->second = whole;
	}
	text_puts(out, printer->stamp);
	text_unsigned(out, fraction, 9);
}

static void put_json_key(struct text *out, const char *key)
{
	if (out->data[out->length - 1] != '{')
		text_puts(out, ", ");
	escape_json(out, key, strlen(key));
	text_puts(out, ": ");
}

static void put_json_text(struct text *out, const char *key, const char *text)
{
	put_json_key(out, key);
	if (text)
		escape_json(out, text, strlen(text));
	else
		text_puts(out, "null");
}

/* A negative number is unavailable. */
static void put_json_number(struct text *out, const char *key, int64_t number)
{
	put_json_key(out, key);
	if (number >= 0)
		text_signed(out, number);
	else
		text_puts(out, "null");
}

static void put_json_fields(struct text *out, bool are_contexts, const struct field *fields,
			    size_t count, const struct value *values)
{
	put_json_key(out, are_contexts ? "context" : "fields");
	text_putc(out, '{');
	for (size_t i = 0; i < count; i++) {
		if (are_contexts && context_stack_half(&fields[i]))
			continue;
		put_json_key(out, fields[i].name);
		value_print(out, &fields[i], &values[i], true);
	}
	text_putc(out, '}');
}

/* "main+0x1d", or "libc.so.6+0x2724a" where the function is not known. NULL where nothing is. */
static char *name_code(const struct printer *printer, const struct event *event, int field)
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
	return event->type->half == HALF_ENTRY && printer->unreturned &&
	       map_get(printer->unreturned, call_key(event));
}

static void put_json_call(const struct printer *printer, struct text *out,
			  const struct event *event)
{
	scoped_free char *function = name_code(printer, event, CALL_FUNCTION_FIELD);
	scoped_free char *caller = name_code(printer, event, CALL_CALLER_FIELD);
	put_json_text(out, "function", function);
	put_json_text(out, "caller", caller);
	if (never_returned(printer, event))
		text_puts(out, ", \"returned\": false");
}

static void put_json_frames(struct text *out, const char *key, const struct named_stack *stack)
{
	put_json_key(out, key);
	text_putc(out, '[');
	for (size_t i = 0; i < stack->count; i++) {
		const struct named_frame *frame = &stack->frames[i];
		text_printf(out, "%s{\"address\": \"0x%" PRIx64 "\"", i ? ", " : "",
			    frame->address);
		put_json_text(out, "function", frame->function);
		put_json_text(out, "object", frame->object);
		put_json_text(out, "file", frame->file);
		put_json_number(out, "line", frame->line ? (int64_t)frame->line : -1);
		put_json_number(out, "offset",
				frame->object && !frame->is_inlined ? (int64_t)frame->offset : -1);
		text_puts(out,
			  frame->is_inlined ? ", \"inlined\": true}" : ", \"inlined\": false}");
	}
	text_putc(out, ']');
}

static void put_json_stacks(struct printer *printer, struct text *out, const struct event *event)
{
	size_t before = out->length;
	bool has_any = false, is_incomplete = false;
	text_puts(out, ", \"stack\": {");
	for (unsigned half = STACK_USER; half <= STACK_KERNEL; half++) {
		struct named_stack stack;
		has_any |= stack_read(&printer->stacks, event, half, &stack);
		is_incomplete |= stack.is_incomplete;
		put_json_frames(out, half == STACK_USER ? "user" : "kernel", &stack);
	}
	text_puts(out, is_incomplete ? ", \"truncated\": true}" : ", \"truncated\": false}");
	out->length = has_any ? out->length : before;
}

static void put_json_hit(struct text *out, const struct hit *hit)
{
	put_json_text(out, "trigger", hit->trigger);
	text_puts(out, ", \"captures\": [");
	for (const struct capture *capture = hit->captures;
	     capture < hit->captures + hit->capture_count; capture++) {
		text_puts(out, capture == hit->captures ? "{" : ", {");
		put_json_text(out, "expr", capture->expression);
		put_json_key(out, "value");
		if (capture->state == CAPTURED)
			value_print(out, &capture->field, &capture->value, true);
		else
			text_puts(out, capture->state == CAPTURE_TOO_LARGE ? "null, \"too_large\": "
									     "true" :
									     "null");
		text_putc(out, '}');
	}
	text_putc(out, ']');
}

static void print_json(struct printer *printer, struct text *out, const struct event *event,
		       const struct hit *hit, int64_t wall_time, const struct thread_name *thread)
{
	text_puts(out, "{\"time_ns\": ");
	text_unsigned(out, event->time, 0);
	text_puts(out, ", \"time\": \"");
	put_time(printer, out, wall_time);
	text_puts(out, "Z\"");
	put_json_text(out, "name", event->type ? event->type->name : LOSS_EVENT);
	if (!event->type) {
		text_puts(out, ", \"fields\": {\"count\": ");
		text_unsigned(out, event->lost, 0);
		put_json_text(out, "cause", loss_cause(event->loss_cause)->name);
		text_puts(out, "}}\n");
		return;
	}
	put_json_number(out, "cpu", event->cpu);
	put_json_text(out, "process", thread ? thread->process : NULL);
	put_json_text(out, "thread", thread ? thread->thread : NULL);
	put_json_number(out, "pid_ns", event->pid_ns ? (int64_t)event->pid_ns : -1);
	if (type_is_call(event->type))
		put_json_call(printer, out, event);
	put_json_fields(out, true, event->context->fields, event->context->field_count,
			event->context_values);
	if (!hit || !hit->capture_count)
		put_json_fields(out, false, event->type->fields, event->type->field_count,
				event->values);
	if (hit)
		put_json_hit(out, hit);
	put_json_stacks(printer, out, event);
	text_puts(out, "}\n");
}

static void put_plain(struct text *out, const char *text)
{
	escape_terminal(out, text, strlen(text));
}

static void put_style(const struct printer *printer, struct text *out, const char *code)
{
	if (printer->colour)
		text_puts(out, code);
}

/* "shop[1200]" or "worker[1200/1204]", with the namespace if that is not the machine's own. */
static void put_writer(struct text *out, const struct event *event,
		       const struct thread_name *thread)
{
	const uint32_t initial_pid_ns = 0xEFFFFFFC;
	int64_t pid = event->pid < 0 && thread ? thread->pid : event->pid;
	if (pid < 0 && event->tid < 0)
		return;
	text_putc(out, ' ');
	put_plain(out, thread ? thread->thread : "");
	text_putc(out, '[');
	if (pid >= 0)
		text_signed(out, pid);
	if (event->tid >= 0 && event->tid != pid) {
		text_putc(out, '/');
		text_signed(out, event->tid);
	}
	if (event->pid_ns && event->pid_ns != initial_pid_ns) {
		text_putc(out, '@');
		text_unsigned(out, event->pid_ns, 0);
	}
	text_putc(out, ']');
}

static void put_field(struct text *out, const char *prefix, const char *name,
		      const struct event_type *type, const struct field *field,
		      const struct value *value)
{
	text_puts(out, prefix);
	put_plain(out, name);
	text_putc(out, '=');
	if (!syscall_value_print(out, type, field, value))
		value_print(out, field, value, false);
}

static void put_capture(struct text *out, const struct event_type *type,
			const struct capture *capture)
{
	const char *mark = capture->state == CAPTURE_TOO_LARGE ? "(too large)" : "(unavailable)";
	bool is_captured = capture->state == CAPTURED;
	put_field(out, " ", capture->expression, type,
		  is_captured ? &capture->field : &(struct field){ .type.shape = SHAPE_MISSING },
		  is_captured ? &capture->value :
				&(struct value){ .count = strlen(mark), .data = mark });
}

static void put_code(const struct printer *printer, struct text *out, const char *before,
		     const struct event *event, int field)
{
	scoped_free char *name = name_code(printer, event, field);
	text_puts(out, before);
	if (name)
		put_plain(out, name);
	else
		value_print(out, &event->type->fields[field], &event->values[field], false);
}

static void put_stack(struct printer *printer, struct text *out, const struct event *event,
		      unsigned half)
{
	struct named_stack stack;
	stack_read(&printer->stacks, event, half, &stack);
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

static void print_text(struct printer *printer, struct text *out, const struct event *event,
		       const struct hit *hit, int64_t wall_time, const struct thread_name *thread)
{
	uint64_t gap = printer->has_previous && wall_time > printer->previous ?
			       (uint64_t)wall_time - printer->previous :
			       0;
	printer->has_previous = true;
	printer->previous = wall_time;
	put_style(printer, out, "\033[2m");
	put_time(printer, out, wall_time);
	text_puts(out, " +");
	text_unsigned(out, gap / NS_PER_S, 0);
	text_putc(out, '.');
	text_unsigned(out, gap % NS_PER_S, 9);
	put_style(printer, out, "\033[m");
	if (!event->type) {
		put_style(printer, out, "\033[1;31m");
		text_puts(out, " " LOSS_EVENT " count=");
		text_unsigned(out, event->lost, 0);
		text_printf(out, " cause=%s", loss_cause(event->loss_cause)->name);
		put_style(printer, out, "\033[m");
		text_putc(out, '\n');
		return;
	}

	if (event->cpu >= 0) {
		text_puts(out, " cpu");
		text_signed(out, event->cpu);
	}
	put_writer(out, event, thread);
	text_putc(out, ' ');
	put_style(printer, out, "\033[1;36m");
	put_plain(out, event->type->name);
	put_style(printer, out, "\033[m");
	size_t capture_count = hit ? hit->capture_count : 0;
	bool is_call = type_is_call(event->type);
	if (is_call) {
		// The arrow shows which way control went.
		put_code(printer, out, " ", event, CALL_CALLER_FIELD);
		put_code(printer, out, event->type->half == HALF_ENTRY ? " -> " : " <- ", event,
			 CALL_FUNCTION_FIELD);
	}
	for (size_t i = is_call ? CALL_CALLER_FIELD + 1 : 0;
	     i < event->type->field_count && !capture_count; i++)
		put_field(out, " ", event->type->fields[i].name, event->type,
			  &event->type->fields[i], &event->values[i]);
	for (size_t i = 0; i < capture_count; i++)
		put_capture(out, event->type, &hit->captures[i]);
	if (is_call && never_returned(printer, event))
		text_puts(out, " (never returned)");
	for (size_t i = 0; i < event->context->field_count && !capture_count; i++) {
		const struct field *field = &event->context->fields[i];
		if (strcmp(field->name, "vpid") != 0 && strcmp(field->name, "vtid") != 0 &&
		    !context_stack_half(field))
			put_field(out, " $ctx.", field->name, event->type, field,
				  &event->context_values[i]);
	}
	text_putc(out, '\n');
	put_stack(printer, out, event, STACK_KERNEL);
	put_stack(printer, out, event, STACK_USER);
}

void print_event(struct printer *printer, struct text *out, const struct event *event,
		 const struct hit *hit)
{
	(printer->json ? print_json : print_text)(printer, out, event, hit,
						  reader_wall_time(printer->reader),
						  reader_thread(printer->reader, event));
}
