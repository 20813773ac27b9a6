#include <inttypes.h>

#include "analysis/common/probed_calls.h"
#include "analysis/format/print_parts.h"
#include "analysis/format/print_value.h"
#include "event/loss.h"

static void put_fields(struct document *document, bool are_contexts, const struct field *fields,
		       size_t count, const struct value *values)
{
	document_open_object(document, are_contexts ? "context" : "fields");
	for (size_t i = 0; i < count; i++)
		if (!are_contexts || !context_stack_kind(&fields[i]))
			value_print(document_json_value(document, fields[i].name), &fields[i],
				    &values[i], true);
	document_close(document);
}

static void put_call(const struct printer *printer, struct document *document,
		     const struct event *event)
{
	scoped_free char *function = printer_name_code(printer, event, CALL_FUNCTION_FIELD);
	scoped_free char *caller = printer_name_code(printer, event, CALL_CALLER_FIELD);
	document_text(document, "function", function);
	document_text(document, "caller", caller);
	if (printer_never_returned(printer, event))
		document_bool(document, "returned", false);
}

static void put_frames(struct document *document, const char *key, const struct named_stack *stack)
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

static void put_stacks(struct printer *printer, struct document *document,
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
		put_frames(document, kind == STACK_USER ? "user" : "kernel", &stack);
	}
	document_bool(document, "truncated", is_incomplete);
	document_close(document);
}

static void put_hit(struct document *document, const struct hit *hit)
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

static void put_event(struct printer *printer, struct document *document, const struct event *event,
		      const struct hit *hit)
{
	const struct thread_name *thread = reader_thread(printer->reader, event);
	document_text(document, "name", event->type->name);
	document_optional(document, "cpu", event->cpu >= 0, event->cpu);
	document_text(document, "process", thread ? thread->process : NULL);
	document_text(document, "thread", thread ? thread->thread : NULL);
	document_optional(document, "pid_ns", event->pid_ns, event->pid_ns);
	if (type_is_call(event->type))
		put_call(printer, document, event);
	put_fields(document, true, event->context->fields, event->context->field_count,
		   event->context_values);
	if (!hit || !hit->capture_count)
		put_fields(document, false, event->type->fields, event->type->field_count,
			   event->values);
	if (hit)
		put_hit(document, hit);
	put_stacks(printer, document, event);
}

void print_json(struct printer *printer, struct text *out, const struct event *event,
		const struct hit *hit)
{
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	document_unsigned(&document, "time_ns", event->time);
	text_putc(document_json_value(&document, "time"), '"');
	printer_put_time(printer, out, event->wall_time);
	text_puts(out, "Z\"");
	if (event->type)
		put_event(printer, &document, event, hit);
	else
		print_loss_members(&document, event->lost, event->loss_cause);
	document_close(&document);
}
