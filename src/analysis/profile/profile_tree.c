#include "analysis/profile/profile_tree.h"

#include <stdlib.h>

#include "base/escape.h"

/* Weft records no deeper stack. The limit matters because the tree is walked by recursion. */
enum { FRAMES_MAX = STACK_DEPTH_MAX * SOURCE_LOCATIONS_MAX };

enum {
	NODES_PER_BLOCK = 4096,
	/* A node with more children than this gets a table of them. */
	CHILDREN_SCANNED_MAX = 8,
};

/* Returns the profile's one copy of `text`, after escaping. */
static const char *intern_name(struct profile_builder *builder, const char *text)
{
	builder->safe.length = 0;
	escape_terminal(&builder->safe, text, strlen(text));
	return string_map_enter(&builder->profile->names, string_key(text_string(&builder->safe)))
		->key;
}

static const char *frame_name(struct profile_builder *builder, const struct named_frame *frame)
{
	const char *name = map_get(&builder->function_names, (uintptr_t)frame->function);
	if (name)
		return name;
	builder->plain.length = 0;
	frame_describe(&builder->plain, frame);
	name = intern_name(builder, text_string(&builder->plain));
	if (frame->function)
		map_put(&builder->function_names, (uintptr_t)frame->function, (void *)name);
	return name;
}

static uint64_t child_key(const char *name, bool is_kernel)
{
	return 2 * (uintptr_t)name + is_kernel;
}

static struct profile_node *add_child(struct profile *profile, struct profile_node *parent,
				      const char *name, bool is_kernel)
{
	size_t index = profile->node_count++ % NODES_PER_BLOCK;
	if (!index)
		*array_push(profile->blocks, profile->block_count) =
			xrealloc(NULL, NODES_PER_BLOCK * sizeof(struct profile_node));
	struct profile_node *child = &profile->blocks[profile->block_count - 1][index];
	*child = (struct profile_node){ name, .next_sibling = parent->first_child,
					.is_kernel = is_kernel };
	return parent->first_child = child;
}

/* Returns the child with the interned `name`, adding it if it is new. */
static struct profile_node *find_child(struct profile_builder *builder, struct profile_node *parent,
				       const char *name, bool is_kernel)
{
	if (!parent->child_table) {
		size_t count = 0;
		profile_for_each_child (child, parent) {
			if (child->name == name && child->is_kernel == is_kernel)
				return child;
			count++;
		}
		if (count < CHILDREN_SCANNED_MAX)
			return add_child(builder->profile, parent, name, is_kernel);
		struct map *table = array_push(builder->child_tables, builder->child_table_count);
		parent->child_table = builder->child_table_count;
		profile_for_each_child (child, parent)
			map_put(table, child_key(child->name, child->is_kernel), child);
	}
	struct map *table = &builder->child_tables[parent->child_table - 1];
	struct profile_node *child = map_get(table, child_key(name, is_kernel));
	if (!child)
		map_put(table, child_key(name, is_kernel),
			child = add_child(builder->profile, parent, name, is_kernel));
	return child;
}

struct profile_node *profile_builder_child(struct profile_builder *builder,
					   struct profile_node *parent, const char *text,
					   bool is_kernel)
{
	return find_child(builder, parent, intern_name(builder, text), is_kernel);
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
		for (size_t i = stack.count > FRAMES_MAX ? FRAMES_MAX : stack.count; i-- > 0;)
			node = find_child(builder, node, frame_name(builder, &stack.frames[i]),
					  kind == STACK_KERNEL);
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

static int compare_nodes(const void *a, const void *b)
{
	const struct profile_node *x = *(void *const *)a, *y = *(void *const *)b;
	return x->is_kernel != y->is_kernel ? x->is_kernel - y->is_kernel :
					      strcmp(x->name, y->name);
}

static void sort_children(struct profile_node *node, struct text *scratch)
{
	scratch->length = 0;
	profile_for_each_child (child, node)
		text_add(scratch, &child, sizeof(void *));
	struct profile_node **children = (void *)scratch->data;
	size_t count = scratch->length / sizeof(void *);
	qsort(children, count, sizeof(void *), compare_nodes);
	for (node->first_child = NULL; count--; node->first_child = children[count])
		children[count]->next_sibling = node->first_child;
}

/* Sorts the children of `node`, whose totals must be known, and works out its own total. */
static void finish_node(struct profile_node *node, struct text *scratch)
{
	if (node->first_child && node->first_child->next_sibling)
		sort_children(node, scratch);
	node->total = node->self;
	profile_for_each_child (child, node)
		add_weight(&node->total, child->total);
}

void profile_builder_begin(struct profile_builder *builder, struct profile *profile,
			   const struct reader *reader, bool keeps_mangling)
{
	*profile = (struct profile){ .root.name = "all" };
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
	// A child comes after its parent in memory, which is far quicker to walk than the tree.
	struct profile *profile = builder->profile;
	for (size_t i = profile->node_count; i-- > 0;)
		finish_node(&profile->blocks[i / NODES_PER_BLOCK][i % NODES_PER_BLOCK],
			    &builder->plain);
	finish_node(&profile->root, &builder->plain);
	while (builder->child_table_count)
		map_destroy(&builder->child_tables[--builder->child_table_count], NULL);
	free(take_ptr(&builder->child_tables));
	map_destroy(&builder->function_names, NULL);
	stack_reader_destroy(&builder->stacks);
	string_map_destroy(&builder->entries, NULL);
	text_destroy(&builder->plain);
	text_destroy(&builder->safe);
}

void profile_destroy(struct profile *profile)
{
	for (size_t i = 0; i < profile->block_count; i++)
		free(profile->blocks[i]);
	free(profile->blocks);
	string_map_destroy(&profile->names, NULL);
}
