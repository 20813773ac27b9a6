#include "analysis/profile/named_stacks.h"

#include <stdlib.h>

#include "binary/demangle.h"

void stack_reader_destroy(struct stack_reader *stacks)
{
	map_destroy(&stacks->demangled_names, free);
	text_destroy(&stacks->frames);
}

unsigned context_stack_kind(const struct field *context)
{
	if (context->type.shape != SHAPE_ARRAY)
		return 0;
	return strcmp(context->name, STACK_USER_CONTEXT) == 0	? STACK_USER :
	       strcmp(context->name, STACK_KERNEL_CONTEXT) == 0 ? STACK_KERNEL :
								  0;
}

bool event_has_stack(const struct event *event)
{
	for (size_t i = 0; i < event->context->field_count; i++)
		if (event->context_values[i].count &&
		    context_stack_kind(&event->context->fields[i]))
			return true;
	return false;
}

static const char *shown_name(struct stack_reader *stacks, const char *name)
{
	if (!*name || stacks->keeps_mangling || *name != '_')
		return *name ? name : NULL;
	char *plain = map_get(&stacks->demangled_names, (uintptr_t)name);
	if (plain)
		return plain;
	if (!(plain = demangle(name, false)))
		plain = xstrdup(name);
	map_put(&stacks->demangled_names, (uintptr_t)name, plain);
	return plain;
}

static void add_frames(struct stack_reader *stacks, const struct code_name *name, uint64_t address)
{
	size_t count = name && name->place_count ? name->place_count : 1;
	for (size_t i = 0; i < count; i++) {
		struct named_frame frame = { address, .is_inlined = i + 1 < count };
		const struct source_location *location =
			name && name->place_count ? &name->places[i] :
						    &(struct source_location){ "", "", 0 };
		// A symbol with a dot is a copy or a part of a function that the compiler has made,
		// so the name from the debug information is better.
		bool by_symbol =
			name && !frame.is_inlined &&
			(!*location->function || (*name->function && !strchr(name->function, '.')));
		frame.function =
			shown_name(stacks, by_symbol ? name->function : location->function);
		frame.offset = by_symbol ? name->offset : 0;
		frame.object = name ? name->object : NULL;
		frame.file = *location->file ? location->file : NULL;
		frame.line = location->line;
		text_add(&stacks->frames, &frame, sizeof(frame));
	}
}

bool stack_read(struct stack_reader *stacks, const struct event *event, unsigned kind,
		struct named_stack *ret)
{
	*ret = (struct named_stack){ 0 };
	size_t index = 0;
	while (index < event->context->field_count &&
	       context_stack_kind(&event->context->fields[index]) != kind)
		index++;
	if (index == event->context->field_count)
		return false;
	stacks->frames.length = 0;
	for (size_t i = 0; i < event->context_values[index].count && !ret->is_incomplete; i++) {
		uint64_t address = value_element(&event->context_values[index],
						 event->context->fields[index].type, i);
		ret->is_incomplete = address == STACK_INCOMPLETE;
		if (!ret->is_incomplete)
			add_frames(stacks, reader_code_name(stacks->reader, event, address),
				   address);
	}
	ret->frames = (const void *)stacks->frames.data;
	ret->count = stacks->frames.length / sizeof(*ret->frames);
	return true;
}

void frame_describe(struct text *out, const struct named_frame *frame)
{
	if (frame->function) {
		text_puts(out, frame->function);
		return;
	}
	text_puts(out, frame->object ? basename(frame->object) : "");
	text_puts(out, frame->object ? "+0x" : "0x");
	text_hex(out, frame->object ? frame->offset : frame->address, 0);
}

void stacks_describe(struct text *out, struct stack_reader *stacks, const struct event *event,
		     const char *separator)
{
	size_t start = out->length;
	for (unsigned kind = STACK_KERNEL; kind >= STACK_USER; kind--) {
		struct named_stack stack;
		stack_read(stacks, event, kind, &stack);
		for (size_t i = 0; i < stack.count + stack.is_incomplete; i++) {
			text_puts(out, out->length > start ? separator : "");
			frame_describe(
				out, i < stack.count ?
					     &stack.frames[i] :
					     &(struct named_frame){ .function = INCOMPLETE_FRAME });
		}
	}
}
