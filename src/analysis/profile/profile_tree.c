#include "analysis/profile/profile_tree.h"

#include <stdlib.h>

#include "base/escape.h"

/* Weft records no deeper stack. The limit matters because the tree is walked by recursion. */
enum { FRAMES_MAX = STACK_DEPTH_MAX * SOURCE_LOCATIONS_MAX };

struct profile_node *profile_builder_child(struct profile_builder *builder,
					   struct profile_node *parent, const char *text,
					   bool is_kernel)
{
	builder->safe.length = 0;
	escape_terminal(&builder->safe, text, strlen(text));
	const char *name = text_string(&builder->safe);
	size_t low = 0;
	for (size_t high = parent->child_count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct profile_node *child = parent->children[middle];
		int order = is_kernel != child->is_kernel ? is_kernel - child->is_kernel :
							    strcmp(name, child->name);
		if (!order)
			return child;
		low = order > 0 ? middle + 1 : low;
		high = order > 0 ? high : middle;
	}
	*array_push(parent->children, parent->child_count) = NULL;
	memmove(parent->children + low + 1, parent->children + low,
		(parent->child_count - 1 - low) * sizeof(struct profile_node *));
	struct profile_node *child = parent->children[low] = xcalloc(1, sizeof(*child));
	*child = (struct profile_node){ xstrdup(name), .is_kernel = is_kernel };
	return child;
}

static struct profile_node *process_node(struct profile_builder *builder, const struct event *event)
{
	const struct thread_name *thread = reader_thread_name(builder->stacks.reader, event);
	return profile_builder_child(builder, &builder->profile->root,
				     thread && *thread->process ? thread->process : "[unknown]",
				     false);
}

struct profile_node *profile_builder_find_stack(struct profile_builder *builder,
						const struct event *event)
{
	struct profile_node *node = NULL;
	for (unsigned kind = STACK_USER; kind <= STACK_KERNEL; kind++) {
		struct named_stack stack;
		stack_read(&builder->stacks, event, kind, &stack);
		if (!node && (stack.count || stack.is_incomplete))
			node = process_node(builder, event);
		if (stack.is_incomplete || stack.count > FRAMES_MAX)
			node = profile_builder_child(builder, node, INCOMPLETE_FRAME,
						     kind == STACK_KERNEL);
		for (size_t i = stack.count > FRAMES_MAX ? FRAMES_MAX : stack.count; i-- > 0;) {
			builder->plain.length = 0;
			frame_describe(&builder->plain, &stack.frames[i]);
			node = profile_builder_child(builder, node, text_string(&builder->plain),
						     kind == STACK_KERNEL);
		}
	}
	builder->profile->stacks += node != NULL;
	return node;
}

static void add_weight(uint64_t *sum, uint64_t weight)
{
	if (__builtin_add_overflow(*sum, weight, sum))
		*sum = UINT64_MAX;
}

void profile_add_weight(struct profile_node *node, uint64_t weight)
{
	add_weight(&node->self, weight);
}

bool profile_builder_repeats_entry(struct profile_builder *builder, const struct event_type *type)
{
	if (!type->phase)
		return false;
	scoped_free char *name = event_type_phase_name(type, PHASE_EXIT);
	if (type->phase == PHASE_ENTRY)
		string_map_put(&builder->entries, string_key(name), builder);
	return type->phase > PHASE_ENTRY &&
	       event_type_exit_field_count(type) == type->field_count &&
	       string_map_get(&builder->entries, string_key(name));
}

static uint64_t add_up(struct profile_node *node)
{
	node->total = node->self;
	for (size_t i = 0; i < node->child_count; i++)
		add_weight(&node->total, add_up(node->children[i]));
	return node->total;
}

void profile_builder_begin(struct profile_builder *builder, struct profile *profile,
			   const struct reader *reader, bool keeps_mangling)
{
	*profile = (struct profile){ .root.name = xstrdup("all") };
	*builder =
		(struct profile_builder){ profile,
					  .stacks = { reader, .keeps_mangling = keeps_mangling } };
}

void profile_builder_count(struct profile_builder *builder, const struct event *event)
{
	struct profile_node *node =
		event_has_stack(event) && !profile_builder_repeats_entry(builder, event->type) ?
			profile_builder_find_stack(builder, event) :
			NULL;
	if (node)
		node->self++;
}

struct profile_node *profile_builder_find(struct profile_builder *builder,
					  const struct event *event)
{
	struct profile_node *node = profile_builder_find_stack(builder, event);
	return node ? node :
		      profile_builder_child(builder, process_node(builder, event), "[no stack]",
					    false);
}

void profile_builder_end(struct profile_builder *builder)
{
	add_up(&builder->profile->root);
	stack_reader_destroy(&builder->stacks);
	string_map_destroy(&builder->entries, NULL);
	text_destroy(&builder->plain);
	text_destroy(&builder->safe);
}

static void node_destroy(struct profile_node *node)
{
	for (size_t i = 0; i < node->child_count; i++) {
		node_destroy(node->children[i]);
		free(node->children[i]);
	}
	free(node->children);
	free(node->name);
}

void profile_destroy(struct profile *profile)
{
	node_destroy(&profile->root);
}

static void fold(struct text *out, struct text *path, const struct profile_node *node)
{
	size_t before = path->length;
	text_puts(path, before ? ";" : "");
	for (const char *at = node->name; *at; at++)
		text_putc(path, *at == ';' ? ':' : *at);
	text_puts(path, node->is_kernel ? "_[k]" : "");
	if (node->self) {
		text_printf(out, "%s ", text_string(path));
		text_unsigned(out, node->self, 0);
		text_putc(out, '\n');
	}
	for (size_t i = 0; i < node->child_count; i++)
		fold(out, path, node->children[i]);
	path->length = before;
}

void profile_fold(struct text *out, const struct profile *profile)
{
	scoped_text struct text path = { 0 };
	for (size_t i = 0; i < profile->root.child_count; i++)
		fold(out, &path, profile->root.children[i]);
}
