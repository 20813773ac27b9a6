#include <inttypes.h>

#include "analysis/common/probed_calls.h"
#include "analysis/format/print_parts.h"
#include "analysis/format/print_value.h"
#include "base/escape.h"
#include "event/loss.h"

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
		if (are_contexts && context_stack_kind(&fields[i]))
			continue;
		put_json_key(out, fields[i].name);
		value_print(out, &fields[i], &values[i], true);
	}
	text_putc(out, '}');
}

static void put_json_call(const struct printer *printer, struct text *out,
			  const struct event *event)
{
	scoped_free char *function = printer_name_code(printer, event, CALL_FUNCTION_FIELD);
	scoped_free char *caller = printer_name_code(printer, event, CALL_CALLER_FIELD);
	put_json_text(out, "function", function);
	put_json_text(out, "caller", caller);
	if (printer_never_returned(printer, event))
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
	for (unsigned phase = STACK_USER; phase <= STACK_KERNEL; phase++) {
		struct named_stack stack;
		has_any |= stack_read(&printer->stacks, event, phase, &stack);
		is_incomplete |= stack.is_incomplete;
		put_json_frames(out, phase == STACK_USER ? "user" : "kernel", &stack);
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

void print_json(struct printer *printer, struct text *out, const struct event *event,
		const struct hit *hit)
{
	const struct thread_name *thread = reader_thread(printer->reader, event);
	text_puts(out, "{\"time_ns\": ");
	text_unsigned(out, event->time, 0);
	text_puts(out, ", \"time\": \"");
	printer_put_time(printer, out, event->wall_time);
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
